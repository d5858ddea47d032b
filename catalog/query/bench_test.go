package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
	"tarn/catalog/query/querytest"
)

// BenchmarkColumnsOfOneTable times what a client asks when it browses, among 3,500 tables of 20 columns and 10,000 views.
func BenchmarkColumnsOfOneTable(b *testing.B) {
	session := querytest.NewEngine(b, laketest.InMemory(b), b.Output()).NewSession(query.Identity{User: "root"})
	defer session.Close()
	run := func(text string) []string {
		result, err := session.Query(b.Context(), text)
		require.NoError(b, err)
		lines, err := drain(result)
		require.NoError(b, err)
		return lines
	}
	columns := make([]string, 20)
	for i := range columns {
		columns[i] = fmt.Sprintf("c%d VARCHAR(20)", i)
	}
	for i := range 3500 {
		run(fmt.Sprintf("CREATE TABLE shop.t%d (%s)", i, strings.Join(columns, ", ")))
	}
	for i := range 10_000 {
		run(fmt.Sprintf("CREATE VIEW shop.v%d AS SELECT c0 FROM shop.t0", i))
	}
	for name, text := range map[string]string{
		"equal":    "SELECT * FROM information_schema.columns WHERE table_schema = 'shop' AND table_name = 't2999'",
		"like":     "SELECT * FROM information_schema.columns WHERE table_schema LIKE 'shop' AND table_name LIKE 't2999'",
		"lower":    "SELECT * FROM information_schema.columns WHERE LOWER(table_name) = 't2999'",
		"upper":    "SELECT * FROM information_schema.columns WHERE UPPER(table_name) = 'T2999'",
		"describe": "DESCRIBE shop.t2999",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.Len(b, run(text), 20)
			}
		})
	}
}
