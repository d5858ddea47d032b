package parquet

import (
	"fmt"
	"sort"

	pq "github.com/parquet-go/parquet-go"

	"tarn/storage/batch"
)

// cursor reads one column and holds one decoded page of it.
type cursor struct {
	file   *File
	field  batch.Field
	target int // position in the destination, or -1 for its orders
	column int // position in the file, or -1 if absent

	group      int
	chunk      pq.ColumnChunk
	pages      pq.Pages
	dictionary batch.Column

	decoded    batch.Column // in the file's type
	page       batch.Column // in the field's type
	start, end int          // the page's rows in the file
	dense      batch.Column
	rows       []uint32
}

func newCursor(file *File, field batch.Field, target int) cursor {
	c := cursor{file: file, field: field, target: target, column: -1, group: -1}
	if at, found := file.columns[field.ID]; found {
		stored := batch.Column{Type: storedType(file.element(at), field.Type)}
		c.column, c.dictionary, c.decoded, c.dense = at, stored, stored, stored
	}
	return c
}

func (c *cursor) appendRange(dst *batch.Batch, start, end int) error {
	out := &dst.Orders
	if c.target >= 0 {
		out = &dst.Columns[c.target]
	}
	if c.column < 0 {
		out.AppendNulls(end - start)
		return nil
	}
	for start < end {
		if start < c.start || start >= c.end {
			if err := c.load(start); err != nil {
				return fmt.Errorf("column %q at row %d: %w", c.field.Name, start, err)
			}
		}
		stop := min(end, c.end)
		out.AppendRange(&c.page, start-c.start, stop-c.start)
		start = stop
	}
	return nil
}

// load decodes the page that holds a row.
func (c *cursor) load(row int) error {
	group := sort.SearchInts(c.file.starts, row+1) - 1
	if group >= c.file.Groups() {
		return fmt.Errorf("the file has only %d rows", c.file.Rows())
	}
	first := c.file.starts[group]
	if group != c.group {
		c.closeChunk()
		c.chunk = c.file.file.RowGroups()[group].ColumnChunks()[c.column]
		c.group, c.pages, c.end = group, c.chunk.Pages(), first
		c.dictionary.Truncate(0)
	}
	if row != c.end {
		offsets, err := c.chunk.OffsetIndex()
		if err != nil {
			return err
		}
		page := sort.Search(offsets.NumPages(), func(i int) bool { return offsets.FirstRowIndex(i) > int64(row-first) }) - 1
		if err := c.pages.SeekToRow(offsets.FirstRowIndex(page)); err != nil {
			return err
		}
		c.end = first + int(offsets.FirstRowIndex(page))
	}
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	defer pq.Release(page)
	c.decode(page)
	c.page = c.decoded.Widen(c.field.Type)
	c.start, c.end = c.end, c.end+int(page.NumRows())
	return nil
}

// decode fills c.decoded. A page holds only the values that are not NULL, either themselves
// or as dictionary codes, and both cases are a gather from a column that ends in one NULL.
func (c *cursor) decode(page pq.Page) {
	c.decoded.Truncate(0)
	count, nulls := int(page.NumValues()), int(page.NumNulls())
	source, codes := &c.dense, []int32(nil)
	switch dictionary := page.Dictionary(); {
	case dictionary != nil:
		if c.dictionary.Len() == 0 {
			appendValues(&c.dictionary, dictionary.Page(), dictionary.Len())
			c.dictionary.AppendNull()
		}
		values := page.Data()
		source, codes = &c.dictionary, values.Int32()
	case nulls == 0:
		appendValues(&c.decoded, page, count)
		return
	default:
		c.dense.Truncate(0)
		appendValues(&c.dense, page, count-nulls)
		c.dense.AppendNull()
	}
	levels, next, null := page.DefinitionLevels(), 0, uint32(source.Len()-1)
	c.rows = c.rows[:0]
	for i := range count {
		switch {
		case nulls > 0 && levels[i] == 0:
			c.rows = append(c.rows, null)
			continue
		case source == &c.dictionary:
			c.rows = append(c.rows, uint32(codes[next]))
		default:
			c.rows = append(c.rows, uint32(next))
		}
		next++
	}
	c.decoded.AppendRows(source, c.rows)
}

func (c *cursor) closeChunk() {
	if c.pages != nil {
		_ = c.pages.Close() // only returns buffers to their pools
		c.pages, c.group = nil, -1
	}
}
