//go:build linux

package tpc

import (
	"fmt"
	"regexp"
	"strings"

	"tarn/tests/harness"
)

// Query is one query in both dialects.
type Query struct {
	Name, DuckDB, MySQL string
	// compounds says that it computes on with a quotient or an average that MySQL has rounded.
	compounds bool
}

// MySQL cannot say where NULL sorts, so both sides do without, and DuckDB is set to MySQL's order.
var nullOrder = regexp.MustCompile(`(?i)\s+NULLS\s+(FIRST|LAST)`)

// Queries returns the suite's queries.
func (d *Data) Queries(t harness.T) []Query {
	var queries []Query
	for _, row := range Rows(t, d.DuckDB, fmt.Sprintf("SELECT query_nr, query FROM %s_queries() ORDER BY 1", d.suite)) {
		text := nullOrder.ReplaceAllString(row[1].(string), "")
		name := fmt.Sprintf("q%02d", row[0])
		queries = append(queries, Query{Name: name, DuckDB: text, MySQL: inMySQL(text), compounds: d.suite == DS && (name == "q39" || name == "q83")})
	}
	return queries
}

// inMySQL respells what MySQL's grammar lacks.
func inMySQL(text string) string {
	for _, rewrite := range [][2]string{
		{`GROUP BY\s+ROLLUP\s*\(([^)]*)\)`, "GROUP BY $1 WITH ROLLUP"},
		{`,\s+\*\s+FROM (\w+)`, ", $1.* FROM $1"},
		{`\bAS INT\)`, "AS SIGNED)"},
	} {
		text = regexp.MustCompile("(?i)"+rewrite[0]).ReplaceAllString(text, rewrite[1])
	}
	return strings.ReplaceAll(text, `"`, "`")
}
