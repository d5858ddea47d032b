//go:build interop

package interop

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tarn/tests/harness"
)

// workload makes random changes in Postgres, beside pgbench's. Its keys are few, so that each is deleted, reused
// and changed many times.
type workload struct {
	pg     *harness.Postgres
	random *rand.Rand
	added  bool // whether addColumns has run
}

const workloadKeys = 40

//go:embed expected.sql
var expectedFunctions string

func (w *workload) create(t *testing.T) {
	harness.Output(t, w.pg.Pgbench("--initialize", "--quiet"))
	w.pg.Exec(t, `CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
		CREATE TYPE mood AS ENUM ('sad', 'so, so', 'happy'); CREATE DOMAIN positive AS integer CHECK (VALUE > 0)`)
	w.pg.Exec(t, expectedFunctions)
	for _, table := range []sourceTable{everyType(), documents(), ledger(), tallies()} {
		w.pg.Exec(t, table.create(table.name, func(c column) string { return c.postgres }))
	}
	for _, c := range documents().columns[2:] {
		w.pg.Exec(t, fmt.Sprintf("ALTER TABLE documents ALTER %s SET STORAGE EXTERNAL", c.name))
	}
	w.pg.Exec(t, "ALTER TABLE tallies REPLICA IDENTITY FULL")
	w.insertEdgeValues(t, 1000)
	w.change(t, 30)
}

// insertEdgeValues adds rows that hold every listed value, and one of NULLs, under keys that never change.
func (w *workload) insertEdgeValues(t *testing.T, firstID int) {
	columns := everyType().columns[1:]
	rows := 0
	for _, c := range columns {
		rows = max(rows, len(c.values))
	}
	for i := range rows {
		values := []string{fmt.Sprint(firstID + i)}
		for _, c := range columns {
			values = append(values, quote(c.values[i%len(c.values)]))
		}
		w.pg.Exec(t, fmt.Sprintf("INSERT INTO every_type VALUES (%s)", strings.Join(values, ", ")))
	}
	w.pg.Exec(t, fmt.Sprintf("INSERT INTO every_type (id) VALUES (%d)", firstID+rows))
}

func (w *workload) addColumns(t *testing.T) {
	w.pg.Exec(t, "ALTER TABLE documents ADD reviewer text, ADD pages bigint")
	w.added = true
}

// change runs n transactions, each of a few statements on every table.
func (w *workload) change(t *testing.T, n int) {
	for range n {
		var statements []string
		for range 1 + w.random.IntN(3) {
			statements = append(statements, w.changeEveryType(), w.changeDocuments(), w.changeLedger(), w.changeTallies())
		}
		w.pg.Exec(t, strings.Join(statements, ";\n"))
	}
}

func (w *workload) key() int { return w.random.IntN(workloadKeys) }

func (w *workload) anyValue(c column) string {
	if w.random.IntN(6) == 0 {
		return "NULL"
	}
	return quote(c.values[w.random.IntN(len(c.values))])
}

func (w *workload) changeKey(table string) string {
	return fmt.Sprintf("UPDATE %[1]s SET id = %[2]d WHERE id = %[3]d AND NOT EXISTS (SELECT FROM %[1]s WHERE id = %[2]d)", table, w.key(), w.key())
}

func (w *workload) changeEveryType() string {
	columns := everyType().columns[1:]
	switch w.random.IntN(6) {
	case 0:
		return fmt.Sprintf("DELETE FROM every_type WHERE id = %d", w.key())
	case 1:
		return w.changeKey("every_type")
	case 2, 3:
		c := columns[w.random.IntN(len(columns))]
		return fmt.Sprintf("UPDATE every_type SET %s = %s WHERE id = %d", c.name, w.anyValue(c), w.key())
	}
	values := []string{fmt.Sprint(w.key())}
	for _, c := range columns {
		values = append(values, w.anyValue(c))
	}
	return fmt.Sprintf("INSERT INTO every_type VALUES (%s) ON CONFLICT DO NOTHING", strings.Join(values, ", "))
}

// changeDocuments mostly leaves the large values alone, so that Debezium sends placeholders for them.
func (w *workload) changeDocuments() string {
	mark := w.random.Int32()
	large := fmt.Sprintf("repeat(md5('%d'), 70)", mark)
	switch w.random.IntN(10) {
	case 0:
		return fmt.Sprintf("DELETE FROM documents WHERE id = %d", w.key())
	case 1, 2:
		return w.changeKey("documents")
	case 3:
		return fmt.Sprintf("UPDATE documents SET body = %s, scan = NULL WHERE id = %d", large, w.key())
	case 4, 5:
		return fmt.Sprintf("UPDATE documents SET revision = revision + 1 WHERE id %% 10 = %d", w.random.IntN(10))
	case 6:
		if w.added {
			return fmt.Sprintf("UPDATE documents SET reviewer = 'r%d', pages = %[1]d WHERE id = %d", mark, w.key())
		}
	}
	return fmt.Sprintf(`INSERT INTO documents VALUES (%d, 0, %[2]s, %[2]s::bytea, jsonb_build_object('k', %[2]s), ARRAY[%[2]s],
		array_fill(%d, ARRAY[560]), hstore('k', %[2]s)) ON CONFLICT DO NOTHING`, w.key(), large, mark)
}

// changeLedger uses key parts that run together, or differ only by case or a trailing space.
func (w *workload) changeLedger() string {
	parts := []string{"", "a", "A", "a ", "a,b", "b", ",b"}
	part := func() string { return quote(parts[w.random.IntN(len(parts))]) }
	switch w.random.IntN(6) {
	case 0:
		return fmt.Sprintf("DELETE FROM ledger WHERE book = %s AND account = %s", part(), part())
	case 1:
		return fmt.Sprintf(`UPDATE ledger old SET account = %[1]s WHERE account = %[2]s AND book = %[3]s
			AND NOT EXISTS (SELECT FROM ledger WHERE (book, account, booked) = (old.book, %[1]s, old.booked))`, part(), part(), part())
	}
	return fmt.Sprintf(`INSERT INTO ledger VALUES (%s, %s, date '1969-12-31' + %d, %d * 0.01)
		ON CONFLICT (book, account, booked) DO UPDATE SET amount = ledger.amount + excluded.amount`, part(), part(), w.random.IntN(3), w.random.IntN(20001)-10000)
}

func (w *workload) changeTallies() string {
	one := fmt.Sprintf("ctid = (SELECT min(ctid) FROM tallies WHERE n = %d)", w.random.IntN(5))
	switch w.random.IntN(4) {
	case 0:
		return "DELETE FROM tallies WHERE " + one
	case 1:
		return "UPDATE tallies SET n = (n + 1) % 5 WHERE " + one
	}
	return fmt.Sprintf("INSERT INTO tallies VALUES (%d, %s)", w.random.IntN(5), w.anyValue(column{values: []string{"", "a"}}))
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
