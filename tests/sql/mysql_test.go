package sql_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	_ "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/query/querytest"
	wire "tarn/server/mysql"
	"tarn/storage/batch"
)

// mysqlCase is a query and what MySQL answered. See testdata/mysql/README.md.
type mysqlCase struct {
	Topic, Query string
	Session      string
	Labels       []string
	Types        []string
	Rows         [][]*string
	Error        string
}

func TestAnswersAreMySQLs(t *testing.T) {
	address := serveMySQLCases(t)
	for _, file := range []string{"queries.json", "edges.json", "typed.json", "added.json", "refusals.json"} {
		var cases []mysqlCase
		require.NoError(t, json.Unmarshal(readMySQLFile(t, file), &cases))
		require.NotEmpty(t, cases)
		for i, c := range cases {
			t.Run(fmt.Sprintf("%s/%s/%d", file, c.Topic, i), func(t *testing.T) { c.check(t, address) })
		}
	}
}

func (c mysqlCase) check(t *testing.T, address string) {
	db := openMySQLCases(t, address)
	if c.Session != "" {
		_, err := db.ExecContext(t.Context(), "SET "+c.Session)
		require.NoError(t, err)
	}
	got, err := answer(t, db, c.Query)
	if c.Error != "" {
		require.ErrorContains(t, err, c.Error, c.Query)
		return
	}
	require.NoError(t, err, c.Query)
	require.Equal(t, c.Rows, got.Rows, c.Query)
	if c.Labels != nil {
		require.Equal(t, c.Labels, got.Labels, c.Query)
		require.Equal(t, c.Types, got.Types, c.Query)
	}
}

func answer(t *testing.T, db *sql.DB, query string, args ...any) (mysqlCase, error) {
	got := mysqlCase{Rows: [][]*string{}}
	rows, err := db.QueryContext(t.Context(), query, args...)
	if err != nil {
		return got, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.ColumnTypes()
	require.NoError(t, err)
	targets := make([]any, len(columns))
	for i, column := range columns {
		got.Labels, got.Types = append(got.Labels, column.Name()), append(got.Types, typeFamily(column.DatabaseTypeName()))
		targets[i] = new(any)
	}
	for rows.Next() {
		require.NoError(t, rows.Scan(targets...))
		row := make([]*string, len(targets))
		for i, target := range targets {
			switch value := (*target.(*any)).(type) {
			case nil:
			case []byte:
				row[i] = new(string(value))
			case float64: // the driver has parsed the text
				row[i] = new(string(scalar.AppendDouble(nil, value, 64)))
			default:
				row[i] = new(fmt.Sprint(value))
			}
		}
		got.Rows = append(got.Rows, row)
	}
	return got, rows.Err()
}

// typeFamily leaves out the width of integers and strings.
func typeFamily(name string) string {
	switch {
	case strings.HasSuffix(name, "INT"):
		return "INT"
	case strings.HasSuffix(name, "CHAR"), strings.HasSuffix(name, "TEXT"):
		return "TEXT"
	case strings.HasSuffix(name, "BINARY"), strings.HasSuffix(name, "BLOB"):
		return "BINARY"
	}
	return name
}

func readMySQLFile(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "mysql", name))
	require.NoError(t, err)
	return data
}

func openMySQLCases(t *testing.T, address string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("root:%s@tcp(%s)/%s", querytest.Password, address, laketest.Database))
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// serveMySQLCases serves the cases' tables, each with some of its rows in a file and the rest in the live tail.
func serveMySQLCases(t *testing.T) string {
	lake := laketest.OnDisk(t, t.TempDir())
	server, err := wire.Listen(wire.Config{Address: "127.0.0.1:0", Engine: querytest.NewEngine(t, lake, io.Discard), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve() }()
	t.Cleanup(func() {
		require.NoError(t, server.Close())
		require.NoError(t, <-served)
	})
	address := fmt.Sprint(server.Addr())
	db, inserts := openMySQLCases(t, address), map[string][]ast.ValTuple{}
	for line := range strings.Lines(string(readMySQLFile(t, "schema.sql")) + string(readMySQLFile(t, "edges.sql")) + string(readMySQLFile(t, "typed.sql"))) {
		statement, err := ast.Parse(line)
		require.NoError(t, err, line)
		if insert, ok := statement.(*ast.Insert); ok {
			name := insert.Table.Name.String()
			inserts[name] = append(inserts[name], insert.Rows.(*ast.AliasedValues).Values...)
			continue
		}
		_, err = db.ExecContext(t.Context(), line)
		require.NoError(t, err, line)
	}
	for name, tuples := range inserts {
		table := lake.Table(name)
		rows := make([]laketest.Row, len(tuples))
		for i, tuple := range tuples {
			for j, value := range tuple {
				rows[i] = append(rows[i], storedValue(t, value, table.Schema().Fields[j].Type))
			}
		}
		table.Upsert(rows[:len(rows)/2]...).Commit().Upsert(rows[len(rows)/2:]...)
	}
	return address
}

// storedValue reads a literal of an INSERT as a batch holds it.
func storedValue(t *testing.T, value ast.Expr, column batch.Type) any {
	text := strings.NewReplacer("true", "1", "false", "0").Replace(ast.String(value))
	switch value := value.(type) {
	case *ast.NullVal:
		return nil
	case *ast.SQLVal:
		text = string(value.Val)
	}
	switch kind := column.Kind; {
	case kind == batch.Bool || kind.IsInteger() || kind == batch.Decimal:
		return scalar.Unscaled(text, int(column.Scale))
	case kind.IsFloat():
		var number float64
		require.NoError(t, json.Unmarshal([]byte(text), &number))
		return number
	case kind == batch.Time:
		moment, ok := scalar.ParseTime(text)
		require.True(t, ok, text)
		return int(moment.Micros)
	case kind == batch.Date:
		day, err := time.Parse(time.DateOnly, text)
		require.NoError(t, err)
		return int(day.UnixMicro() / scalar.Day)
	case kind == batch.Timestamp || kind == batch.TimestampTZ:
		moment, err := time.Parse(time.DateTime, text)
		require.NoError(t, err)
		return int(moment.UnixMicro())
	}
	return text
}

func TestParametersAreValues(t *testing.T) {
	const query = "SELECT id, CONCAT(status, ?), stake * ? FROM bets WHERE placed_at >= ? AND legs IN (?, ?) AND id < ? ORDER BY id LIMIT ?, ?"
	db := openMySQLCases(t, serveMySQLCases(t))
	bound, err := answer(t, db, query, `'); --\`, 2, "2023-01-02", 1, "2", uint64(1)<<63, 1, 3)
	require.NoError(t, err)
	written, err := answer(t, db, fmt.Sprintf(strings.ReplaceAll(query, "?", "%v"), `'''); --\\'`, 2, "'2023-01-02'", 1, "'2'", uint64(1)<<63, 1, 3))
	require.NoError(t, err)
	require.Len(t, written.Rows, 3)
	require.Equal(t, written.Rows, bound.Rows)
}
