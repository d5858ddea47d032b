package duckdb

// #include "live.h"
import "C"

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
	"tarn/storage/parquet"
)

const liveFunction = "tarn_live"

// registerLiveFilter adds the function that tells whether a row of a file is not deleted. Its arguments are the
// address, in words, of a pointer to the file's bitmap, and the row's position. It is in C because it runs for every
// chunk that is read, and entering Go from DuckDB's threads costs more than the work.
func registerLiveFilter(connection mapping.Connection) error {
	function := newFilter(C.tarnLive, mapping.TypeUBigInt, mapping.TypeBigInt)
	defer mapping.DestroyScalarFunction(&function)
	return addScalar(connection, function, liveFunction, batch.Of(batch.Int8))
}

func newFilter(body unsafe.Pointer, arguments ...mapping.Type) mapping.ScalarFunction {
	function := mapping.CreateScalarFunction()
	for _, id := range arguments {
		logical := mapping.CreateLogicalType(id)
		mapping.ScalarFunctionAddParameter(function, logical)
		mapping.DestroyLogicalType(&logical)
	}
	mapping.ScalarFunctionSetFunction(function, body)
	return function
}

// liveTest returns an expression over read_parquet of the files that is 1 for the rows that are not deleted, or "" if none is.
func (q *Query) liveTest(files []file) string {
	if !slices.ContainsFunc(files, func(f file) bool { return f.DeletedRows() > 0 }) {
		return ""
	}
	pinner, bitmaps := q.pinner(), make([]*uint64, len(files))
	pinner.Pin(&bitmaps[0])
	for i, file := range files {
		if bitmap := file.Deleted(); len(bitmap) > 0 {
			bitmaps[i] = &bitmap[0]
			pinner.Pin(bitmaps[i])
		}
	}
	return q.liveAmong(bitmaps, "file_index", "file_row_number")
}

// pinner keeps what it pins for DuckDB until the query is closed.
func (q *Query) pinner() *runtime.Pinner {
	pinner := new(runtime.Pinner)
	q.onClose(pinner.Unpin)
	return pinner
}

// liveAmong calls the filter on pinned bitmaps, with expressions for which of them to take and for the bit.
func (q *Query) liveAmong(bitmaps []*uint64, which, bit string) string {
	// DuckDB spells a constant argument out for each row, and adds two constants once for a chunk.
	return fmt.Sprintf("%s(%s::UBIGINT + %s, %s)", liveFunction, q.parameter(uintptr(unsafe.Pointer(&bitmaps[0]))/unsafe.Sizeof(bitmaps[0])), which, bit)
}

// liveRows returns a parenthesised SELECT that starts with a list, over the rows for which live, unless empty, is 1.
func liveRows(list []string, from, live string, narrowed bool) string {
	selection := func(list []string) string {
		return "(SELECT " + cmp.Or(strings.Join(list, ", "), "1") + " FROM " + from
	}
	switch {
	case live == "":
		return selection(list) + ")"
	case narrowed:
		return selection(list) + " WHERE " + live + " > 0)"
	}
	// The planner takes a condition on a scan to keep one row in five, and so every join to be selective.
	// It makes no such guess above a select list, where a cast that could fail keeps the condition.
	// A volatile function would too, but it keeps the planner from turning subqueries into joins.
	return "(FROM " + selection(append(list, live+" AS "+liveFunction)) + ") WHERE " + liveFunction + "::UTINYINT > 0)"
}

// isNarrowedDimension reports whether a scan picks some rows of a small table beside subqueries. There the planner's guess
// helps: it counts deleted rows, and would otherwise join such a table after subqueries that cost far more.
func isNarrowedDimension(scan Scan, rows int64) bool {
	return scan.BesideSubqueries && len(scan.Bounds) > 0 && rows <= parquet.GroupRows
}

func rowsOf(files []file) (rows int64) {
	for _, f := range files {
		rows += int64(f.Rows())
	}
	return rows
}
