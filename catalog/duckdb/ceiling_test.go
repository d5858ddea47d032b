package duckdb_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
)

// padding makes a megabyte of each row but those that are NULL, and stops after every third.
func padding(parses bool) duckdb.Function {
	text := batch.Of(batch.String)
	return duckdb.Function{Name: "padded", Args: []batch.Type{text}, Result: text, Parses: parses,
		Eval: func(args []batch.Column, out *batch.Column) error {
			for i, state := range args[0].States[:min(3, args[0].Len())] {
				if state == batch.Null {
					out.AppendNull()
				} else {
					out.AppendString(string(args[0].Bytes(i)) + strings.Repeat(" ", 1<<20))
				}
			}
			return nil
		}}
}

func TestHugeValuesInEveryRowFailOnlyTheirQuery(t *testing.T) {
	db := open(t, laketest.InMemory(t), padding(false))
	const joined = " FROM range(10000) t(i), (SELECT max(repeat('abcd', 1000000 + j)) v FROM range(1) u(j))"
	for _, statement := range []string{
		"SELECT max(md5(v || i))" + joined,
		"SELECT v, i" + joined,
		"SELECT max(length(replace(v, 'a', v)))" + joined,
		"SELECT max(length(padded(i::VARCHAR)))" + joined,
	} {
		_, err := drain(db.NewQuery(t.Context()), statement)
		var failure *duckdb.Error
		require.ErrorAs(t, err, &failure, statement)
		require.Equal(t, duckdb.OutOfMemory, failure.Class, "%s: %s", statement, failure)

		rows, err := drain(db.NewQuery(t.Context()), "SELECT max(length(repeat('x', 1000000 + i))) FROM range(100) t(i)")
		require.NoError(t, err, "all that it held is free again")
		require.Equal(t, [][]string{{"1000099"}}, rows)
	}
}

func TestAFunctionThatStopsEarlyGetsTheRemainingRows(t *testing.T) {
	rows, err := drain(open(t, laketest.InMemory(t), padding(false)).NewQuery(t.Context()),
		"SELECT count(*) FROM (SELECT nullif(i % 7, 4)::VARCHAR v FROM range(70) t(i)) WHERE trim(padded(v)) IS NOT DISTINCT FROM v")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"70"}}, rows)
}

func TestTextTooLongToParseIsRefused(t *testing.T) {
	db := open(t, laketest.InMemory(t), padding(true))
	_, err := drain(db.NewQuery(t.Context()), "SELECT length(padded(repeat('x', 4 << 20)))")
	require.NoError(t, err)
	_, err = drain(db.NewQuery(t.Context()), "SELECT length(padded(repeat('x', 5 << 20)))")
	require.ErrorContains(t, err, "can take 4096 KiB in a row, and one has 5120")
}
