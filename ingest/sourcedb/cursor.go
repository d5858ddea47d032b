package sourcedb

import (
	"context"
	"fmt"
	"time"
)

// Cursor reads a table by a column whose value grows with each change. Values, of it and of
// cells, are in the text form that a Decoder reads. An empty value is below all others.
type Cursor struct {
	*Reader
	column *Column
	name   string
}

// ByCursor returns the reader's rows by the named column.
func (r *Reader) ByCursor(name string) (*Cursor, error) {
	column := r.table.Column(name)
	if column == nil {
		return nil, fmt.Errorf("%s has no column %s to be its cursor", r.table.Name, name)
	}
	switch column.Form.Class {
	case classInteger, classDecimal, classNumeric, classDate, classTimestamp, classTimestampTZ:
		return &Cursor{Reader: r, column: column, name: r.db.dialect.quote(column.Name)}, nil
	}
	return nil, fmt.Errorf("the cursor %s of %s is %s, and must be an integer, a decimal, a date or a timestamp", column.Name, r.table.Name, column.SourceType)
}

// Columns returns the columns of the cells that reads give. The key's come first.
func (c *Cursor) Columns() []*Column { return c.columns }

// IsTimestamp reports whether the column is a timestamp.
func (c *Cursor) IsTimestamp() bool {
	return c.column.Form.Class == classTimestamp || c.column.Form.Class == classTimestampTZ
}

// Highest returns the column's highest value, less a margin if it is a timestamp. Times in the future do not
// count, or one such row would hide all later changes. A time without a zone may be a day ahead of UTC.
func (c *Cursor) Highest(ctx context.Context, margin time.Duration) (highest string, err error) {
	interval := func(span time.Duration) string { return fmt.Sprintf("INTERVAL '%.0f' SECOND", span.Seconds()) }
	value, condition := "MAX("+c.name+")", "true"
	if class := c.column.Form.Class; class.isTemporal() {
		if condition = c.name + " <= CURRENT_TIMESTAMP(6)"; class != classTimestampTZ {
			condition += " + " + interval(24*time.Hour)
		}
		if c.IsTimestamp() {
			value += " - " + interval(margin)
		}
	}
	query := fmt.Sprintf("SELECT %s FROM (%s) AS highest", c.db.dialect.asText(c.column), c.query([]string{value + " AS " + c.name}, condition))
	err = c.scan(ctx, query, []*Column{c.column}, func(cells [][]byte) error {
		if highest = string(cells[0]); c.column.Form.Class.isTemporal() && isZeroDate(cells[0]) {
			highest = ""
		}
		return nil
	})
	return highest, err
}

// ReadBelow reads the rows of a range whose value is below a floor, which is not empty. A nil cell is NULL.
func (c *Cursor) ReadBelow(ctx context.Context, within Range, floor string, row func(cells [][]byte) error) error {
	condition, err := c.condition(within)
	if err != nil {
		return err
	}
	condition += fmt.Sprintf(" AND %s < %s", c.name, c.db.dialect.literal(c.column, []byte(floor)))
	return c.scan(ctx, c.query(c.asText(c.columns), condition), c.columns, row)
}

// ReadRest reads the rows that are not below a floor, which includes those with no value.
func (c *Cursor) ReadRest(ctx context.Context, floor string, row func(cells [][]byte) error) error {
	condition := "true"
	if floor != "" {
		if condition = c.name + " >= " + c.db.dialect.literal(c.column, []byte(floor)); !c.column.NotNull {
			condition += " OR " + c.name + " IS NULL"
		}
	}
	return c.scan(ctx, c.query(c.asText(c.columns), condition), c.columns, row)
}

func (c *Cursor) scan(ctx context.Context, query string, columns []*Column, row func([][]byte) error) error {
	return c.db.read(ctx, c.table, "", func(s *session) error {
		return c.db.dialect.scan(s.ctx, s.conn, query, columns, func(cells [][]byte) error {
			return s.untimed(func() error { return row(cells) })
		})
	})
}
