package duckdb

import (
	"fmt"
	"slices"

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
	start   int      // the rows before it are not wanted, or have been read
}

// take returns the next rows that are live and within the bounds, in buffer. None means that the segment is
// used up. DuckDB pushes no filter into a table function, so a lookup would otherwise copy the whole tail.
func (s *segment) take(bounds []Bound, buffer []uint32) []uint32 {
	selected := buffer[:0]
	for len(selected) == 0 && s.start < s.rows.Len() {
		start, end := s.start, min(s.start+vectorRows, s.rows.Len())
		s.start = end
		if slices.ContainsFunc(bounds, func(b Bound) bool { return b.excludes(&s.rows.Columns[b.Column], start, end) }) {
			continue
		}
		selected = buffer[:end-start]
		for i := range selected {
			selected[i] = uint32(start + i)
		}
		for _, bound := range bounds {
			selected = bound.filter(&s.rows.Columns[bound.Column], selected)
		}
		if s.deleted != nil {
			selected = slices.DeleteFunc(selected, func(row uint32) bool { return isSet(s.deleted, int(row)) })
		}
	}
	return selected
}

// add leaves out the rows before the first that is wanted, so a tail with none costs the statement no branch.
func (s *rowSet) add(rows *batch.Batch, deleted []uint64) {
	added := segment{rows: rows, deleted: deleted}
	var buffer [vectorRows]uint32
	if first := added.take(s.scan.Bounds, buffer[:]); len(first) > 0 {
		added.start = int(first[0])
		s.segments = append(s.segments, added)
	}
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
		rows += segment.rows.Len() - segment.start
	}
	mapping.BindSetCardinality(info, mapping.IdxT(rows), false)
}

// rowCursor is one pass over a rowSet.
type rowCursor struct {
	bounds   []Bound
	outputs  []output
	segments []segment // what is left
	selected []uint32
}

// output is a column that DuckDB asked for.
type output struct {
	vector mapping.IdxT
	field  int
	buffer batch.Column
}

func (s *rowSet) open(info mapping.InitInfo) *rowCursor {
	cursor := &rowCursor{bounds: s.scan.Bounds, segments: slices.Clone(s.segments), selected: make([]uint32, vectorRows)}
	for i := range mapping.InitGetColumnCount(info) {
		if declared := mapping.InitGetColumnIndex(info, i); declared > 0 && declared <= mapping.IdxT(len(s.scan.Columns)) {
			field := s.scan.Columns[declared-1]
			cursor.outputs = append(cursor.outputs, output{i, field, batch.Column{Type: s.schema.Fields[field].Type}})
		}
	}
	return cursor
}

// next fills chunk with the next rows. An empty chunk ends the scan.
func (c *rowCursor) next(chunk mapping.DataChunk) {
	for ; len(c.segments) > 0; c.segments = c.segments[1:] {
		current := &c.segments[0]
		if selected := current.take(c.bounds, c.selected); len(selected) > 0 {
			for i := range c.outputs {
				c.outputs[i].write(chunk, current.rows, selected)
			}
			mapping.DataChunkSetSize(chunk, mapping.IdxT(len(selected)))
			return
		}
	}
	mapping.DataChunkSetSize(chunk, 0)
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
