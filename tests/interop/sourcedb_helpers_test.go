//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/tests/harness"
)

func postgresSourceURL(pg *harness.Postgres) string { return pg.Conn.Config().ConnString() }

func mysqlSourceURL(server *harness.MySQLServer, database string) string {
	return "mysql://" + strings.NewReplacer("tcp(", "", ")", "").Replace(server.DSN(database))
}

func openSource(t testing.TB, kind string, options map[string]string) *sourcedb.DB {
	db, err := sourcedb.Open(kind, options)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return db
}

func openPostgresSource(t testing.TB, pg *harness.Postgres) *sourcedb.DB {
	return openSource(t, sourcedb.Postgres, map[string]string{"url": postgresSourceURL(pg)})
}

func describe(t testing.TB, db *sourcedb.DB, name string) *sourcedb.Table {
	table, err := db.Describe(t.Context(), sourcedb.ParseName(name))
	require.NoError(t, err)
	return table
}

// gathered is all that reads have delivered.
type gathered struct {
	rows     *batch.Batch
	failures []sourcedb.Failure
}

func (g *gathered) add(rows *sourcedb.Rows) error {
	appendBatch(g.rows, rows.Batch)
	g.failures = append(g.failures, rows.Failures...)
	return nil
}

func appendBatch(to, from *batch.Batch) *batch.Batch {
	for i := range to.Columns {
		to.Columns[i].AppendRange(&from.Columns[i], 0, from.Len())
	}
	return to
}

func readAll(t *testing.T, db *sourcedb.DB, table *sourcedb.Table, into *batch.Schema, options sourcedb.Options) (*batch.Batch, []sourcedb.Failure) {
	reader, err := db.Reader(table, into, options)
	require.NoError(t, err)
	all := gathered{rows: batch.New(into)}
	require.NoError(t, reader.Read(t.Context(), sourcedb.Range{}, all.add))
	return all.rows, all.failures
}

// cellsByKey returns each row's cells as they are stored: a word as its number, a wide decimal unscaled, and other bytes as they are.
func cellsByKey(rows *batch.Batch) map[string][]string {
	all := map[string][]string{}
	for row := range rows.Len() {
		cells := make([]string, len(rows.Columns))
		for i := range rows.Columns {
			switch column := &rows.Columns[i]; {
			case column.States[row] != batch.Present:
				cells[i] = "<null>"
			case column.Type.Kind.IsFloat():
				cells[i] = fmt.Sprint(column.Float(row))
			case column.Type.InWords() || column.Type.Kind == batch.Decimal:
				cells[i] = column.BigInt(row).String()
			default:
				cells[i] = string(column.Bytes(row))
			}
		}
		all[string(rows.AppendKey(nil, rows.Schema.Key, row))] = cells
	}
	return all
}
