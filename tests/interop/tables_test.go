//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"strings"
)

// A column of a table in Postgres, and how docs/debezium.md says that it is mirrored.
type column struct {
	name, postgres string
	declared       string   // its type in tarn
	expect         string   // Postgres's expression, over $, for the mirrored value; empty for the value itself
	values         []string // in Postgres's input form
}

// A sourceTable's key is its first keyWidth columns.
type sourceTable struct {
	name     string
	keyWidth int
	columns  []column
}

func (s sourceTable) columnNames() (names []string) {
	for _, c := range s.columns {
		names = append(names, c.name)
	}
	return names
}

func (s sourceTable) create(name string, typeOf func(column) string) string {
	var definitions []string
	for _, c := range s.columns {
		definitions = append(definitions, c.name+" "+typeOf(c))
	}
	if s.keyWidth > 0 {
		definitions = append(definitions, fmt.Sprintf("PRIMARY KEY (%s)", strings.Join(s.columnNames()[:s.keyWidth], ", ")))
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)", name, strings.Join(definitions, ", "))
}

// expectation is the query with which Postgres computes what the mirror must hold.
func (s sourceTable) expectation() string {
	var values []string
	for _, c := range s.columns {
		values = append(values, fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN %s END AS %[1]s", c.name, strings.ReplaceAll(cmp.Or(c.expect, "$"), "$", c.name)))
	}
	return fmt.Sprintf("SELECT %s FROM %s", strings.Join(values, ", "), s.name)
}

const (
	asHex  = "'0x' || upper(encode($, 'hex'))"
	asJSON = "to_jsonb($)"
)

func integer(name string) column { return column{name: name, postgres: "integer", declared: "INT"} }
func text(name string) column    { return column{name: name, postgres: "text", declared: "TEXT"} }

func documents() sourceTable {
	return sourceTable{"documents", 1, []column{
		integer("id"), integer("revision"), text("body"),
		{"scan", "bytea", "BLOB", asHex, nil},
		{"meta", "jsonb", "JSON", "", nil},
		{"tags", "text[]", "JSON", asJSON, nil},
		{"counts", "integer[]", "JSON", asJSON, nil},
		{"labels", "hstore", "JSON", asJSON, nil},
	}}
}

func ledger() sourceTable {
	return sourceTable{"ledger", 3, []column{
		{"book", "text", "VARCHAR(10)", "", nil},
		{"account", "text", "VARCHAR(10)", "", nil},
		{"booked", "date", "DATE", "", nil},
		{"amount", "numeric(12,2)", "DECIMAL(12,2)", "", nil},
	}}
}

// tallies has no key, many equal rows, and REPLICA IDENTITY FULL.
func tallies() sourceTable { return sourceTable{"tallies", 0, []column{integer("n"), text("label")}} }

// initialTables are the tables as they are before any column is added.
func initialTables() []sourceTable {
	return []sourceTable{
		documents(), everyType(), ledger(), tallies(),
		{"pgbench_accounts", 1, []column{integer("aid"), integer("bid"), integer("abalance"), text("filler")}},
		{"pgbench_branches", 1, []column{integer("bid"), integer("bbalance"), text("filler")}},
		{"pgbench_tellers", 1, []column{integer("tid"), integer("bid"), integer("tbalance"), text("filler")}},
		{"pgbench_history", 0, []column{integer("tid"), integer("bid"), integer("aid"), integer("delta"),
			{"mtime", "timestamp", "DATETIME(6)", "", nil}, text("filler")}},
	}
}

func finalTables() []sourceTable {
	tables := initialTables()
	tables[0].columns = append(tables[0].columns, text("reviewer"), column{name: "pages", declared: "BIGINT"})
	return tables
}
