package duckdb

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tarn/storage/batch"
)

// placeColumn says which row of which file a copy's row is: see copiedFile.
const placeColumn = "tarn_place"

// tableCopy holds some columns of the live rows of a table's files, in a database of DuckDB's own. Files never change
// but for their deleted rows, so a copy serves any snapshot for the files that the two share.
type tableCopy struct {
	// name is that of the attached database, and of its folder.
	name    string
	columns map[int32]batch.Type // by field id
	// unpacked says that its numbers and times are not compressed. Scans are then a sixth quicker, and it is thrice the size.
	unpacked bool
	// users counts the queries that read it, and one more until it is dropped.
	users   atomic.Int64
	damaged atomic.Bool

	// mu makes content what a transaction sees that starts while it is held.
	mu      sync.RWMutex
	content copyContent
	// lastHidden is how many of its rows the table had lost when it was last written.
	lastHidden int64
}

func copyColumn(field batch.Field) string { return fmt.Sprint("f", uint32(field.ID)) }

func (c *tableCopy) table() string { return c.name + ".main.copied" }

func (c *tableCopy) holds(schema *batch.Schema, columns []int) bool {
	return !slices.ContainsFunc(columns, func(at int) bool {
		held, ok := c.columns[schema.Fields[at].ID]
		return !ok || held != schema.Fields[at].Type
	})
}

// source returns a FROM clause with the rows for which live, unless empty, holds, under the scan's inner names.
func (c *tableCopy) source(schema *batch.Schema, scan Scan, live string, narrowed bool) string {
	var list []string
	for _, at := range scan.Columns {
		list = append(list, copyColumn(schema.Fields[at])+" AS "+scan.innerName(at))
	}
	from := c.table()
	if scan.number == 0 { // one source with the parameter is enough
		from = fmt.Sprintf("query_table(substring(%s, 1 + %s))", quoteText(from), lateZero)
	}
	return liveRows(list, from, live, narrowed)
}

// unpackedRowBytes estimates what a row takes in an unpacked copy, where text is still compressed.
func unpackedRowBytes(schema *batch.Schema, columns []int) int64 {
	const placeBytes, textBytes = 4, 8
	bytes := placeBytes
	for _, at := range columns {
		bytes += min(cellBytes(schema.Fields[at].Type), textBytes)
	}
	return int64(bytes)
}

func positionsOf(schema *batch.Schema, ids []int32) (columns []int) {
	for at, field := range schema.Fields {
		if slices.Contains(ids, field.ID) {
			columns = append(columns, at)
		}
	}
	return columns
}

func (c *tableCopy) definition(schema *batch.Schema, columns []int) string {
	var list []string
	for _, at := range columns {
		_, typeName := naturalType(schema.Fields[at].Type)
		if c.unpacked && schema.Fields[at].Type.InWords() {
			typeName += " USING COMPRESSION uncompressed"
		}
		list = append(list, copyColumn(schema.Fields[at])+" "+typeName)
	}
	list = append(list, placeColumn+" UINTEGER NOT NULL USING COMPRESSION uncompressed") // unpacking it would cost more than the sieve
	return "CREATE TABLE " + c.table() + " (" + strings.Join(list, ", ") + ")"
}
