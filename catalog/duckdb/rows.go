package duckdb

import (
	"fmt"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

const rowsFunction = "tarn_rows"

// rowSet is rows in memory, as one use of the table function sees them.
type rowSet struct {
	scan     Scan
	schema   *batch.Schema
	segments []segment
}

type segment struct {
	rows    *batch.Batch
	deleted []uint64 // nil if none
}

// Rows returns a parenthesised SELECT of the scan's columns of rows, which must not change until Close.
func (q *Query) Rows(rows *batch.Batch, scan Scan) string {
	return scan.relation(rows.Schema, []string{q.rowSource(&rowSet{scan, rows.Schema, []segment{{rows: rows}}})})
}

func (q *Query) rowSource(set *rowSet) string {
	return fmt.Sprintf("%s(%d)", rowsFunction, q.handle(set))
}

// bind declares the scan's columns after a blank one, which DuckDB reads if it only counts rows.
func (s *rowSet) bind(info mapping.BindInfo) {
	add := func(name string, t batch.Type) {
		withLogicalType(t, func(logical mapping.LogicalType) { mapping.BindAddResultColumn(info, name, logical) })
	}
	add("blank", batch.Of(batch.Bool))
	for _, at := range s.scan.Columns {
		add(innerName(at), s.schema.Fields[at].Type)
	}
	rows := 0
	for _, segment := range s.segments {
		rows += segment.rows.Len()
	}
	mapping.BindSetCardinality(info, mapping.IdxT(rows), false)
}

// rowCursor is one pass over a rowSet.
type rowCursor struct {
	bounds   []Bound
	outputs  []output
	segments []segment // what is left; the first is read from row on
	row      int
	selected []uint32
}

// output is a column that DuckDB asked for.
type output struct {
	vector mapping.IdxT
	field  int
	buffer batch.Column
}

func (s *rowSet) open(info mapping.InitInfo) *rowCursor {
	cursor := &rowCursor{bounds: s.scan.Bounds, segments: s.segments, selected: make([]uint32, vectorRows)}
	for i := range mapping.InitGetColumnCount(info) {
		if declared := mapping.InitGetColumnIndex(info, i); declared > 0 && declared <= mapping.IdxT(len(s.scan.Columns)) {
			field := s.scan.Columns[declared-1]
			cursor.outputs = append(cursor.outputs, output{i, field, batch.Column{Type: s.schema.Fields[field].Type}})
		}
	}
	return cursor
}

// next fills chunk with the next rows that are live and within the bounds. An empty chunk ends the scan.
func (c *rowCursor) next(chunk mapping.DataChunk) {
	for len(c.segments) > 0 {
		current := c.segments[0]
		start, end := c.row, min(c.row+vectorRows, current.rows.Len())
		if c.row = end; end == current.rows.Len() {
			c.segments, c.row = c.segments[1:], 0
		}
		if selected := c.selectRows(current, start, end); len(selected) > 0 {
			for i := range c.outputs {
				c.outputs[i].write(chunk, current.rows, selected)
			}
			mapping.DataChunkSetSize(chunk, mapping.IdxT(len(selected)))
			return
		}
	}
	mapping.DataChunkSetSize(chunk, 0)
}

// selectRows applies the bounds here because DuckDB pushes no filter into a table function,
// and a lookup would otherwise copy every row of the tail.
func (c *rowCursor) selectRows(from segment, start, end int) []uint32 {
	selected := c.selected[:end-start]
	for i := range selected {
		selected[i] = uint32(start + i)
	}
	for _, bound := range c.bounds {
		selected = bound.filter(&from.rows.Columns[bound.Column], selected)
	}
	if from.deleted == nil {
		return selected
	}
	live := selected[:0]
	for _, row := range selected {
		if !isSet(from.deleted, int(row)) {
			live = append(live, row)
		}
	}
	return live
}

func (o *output) write(chunk mapping.DataChunk, rows *batch.Batch, selected []uint32) {
	o.buffer.Truncate(0)
	if first, last := int(selected[0]), int(selected[len(selected)-1]); last-first+1 == len(selected) {
		o.buffer.AppendRange(&rows.Columns[o.field], first, last+1)
	} else {
		o.buffer.AppendRows(&rows.Columns[o.field], selected)
	}
	writeVector(mapping.DataChunkGetVector(chunk, o.vector), &o.buffer)
}
