// Package coerce turns values into the cells of a table's column, as MySQL's strict mode does:
// what does not fit is an error, and under IGNORE the nearest value that does, with a warning.
package coerce

import (
	"fmt"
	"slices"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/vitess/go/mysql"

	"tarn/catalog/plan"
	"tarn/storage/batch"
)

// Rules are what the columns of one statement share.
type Rules struct {
	// Zone is the session's, in which a TIMESTAMP is written.
	Zone *time.Location
	// Warn is set under IGNORE, and takes each error that the statement goes on after.
	Warn func(error)
}

// Column stores values in one field.
type Column struct {
	Rules
	field    batch.Field
	declared sql.Type
	numbers  numberRange
	length   lengthLimit
	// unit is the microseconds that a time is rounded to.
	unit int64
}

// Column returns the column for a field.
func (r Rules) Column(field batch.Field) *Column {
	declared := plan.SQLType(field)
	return &Column{
		Rules: r, field: field, declared: declared,
		numbers: rangeOf(field.Type, declared), length: lengthOf(declared), unit: pow10(maxFraction - fractionOf(declared)),
	}
}

// fault is why a value does not fit.
type fault uint8

const (
	fits fault = iota
	isNull
	outOfRange
	truncated
	tooLong
	incorrect
	// These are errors like incorrect, and warnings like truncated and outOfRange.
	partlyRead
	clamped
	notJSON
	untyped
)

// asWarning returns the fault that MySQL reports under IGNORE.
func (f fault) asWarning() fault {
	switch f {
	case tooLong, partlyRead:
		return truncated
	case clamped:
		return outOfRange
	}
	return f
}

// Append adds a value to out, which has the field's type. The row is for messages, and counts from 1.
func (c *Column) Append(out *batch.Column, value Value, row int64) error {
	before := out.Len()
	found := c.append(out, value)
	if found == fits {
		return nil
	}
	if c.Warn == nil || out.Len() == before {
		return c.describe(found, value, row)
	}
	c.Warn(c.describe(found.asWarning(), value, row))
	return nil
}

// append adds the value, or with a fault, the nearest that the column can hold if there is one.
func (c *Column) append(out *batch.Column, value Value) fault {
	kind := c.field.Type.Kind
	switch {
	case value.Kind == Null && c.field.NotNull:
		if zero, ok := c.Zero(); ok {
			c.append(out, zero)
		}
		return isNull
	case value.Kind == Null:
		out.AppendNull()
		return fits
	}
	switch kind {
	case batch.Unknown:
		return untyped
	case batch.Float32, batch.Float64:
		return c.appendFloat(out, value.scalar())
	case batch.Date, batch.Timestamp, batch.TimestampTZ:
		return c.appendMoment(out, value.scalar())
	case batch.Time:
		return c.appendTime(out, value.scalar())
	case batch.String:
		return c.appendText(out, value.shown())
	case batch.Binary:
		return c.appendBinary(out, value.shown())
	case batch.JSON:
		return appendJSON(out, value)
	case batch.UUID:
		return appendUUID(out, value)
	}
	return c.appendExact(out, value.scalar())
}

// Zero returns the text that stands in for a missing value under IGNORE. It reports
// false for a type that has none, such as a date: tarn holds no 0000-00-00.
func (c *Column) Zero() (Value, bool) {
	switch c.field.Type.Kind {
	case batch.Unknown, batch.Date, batch.Timestamp, batch.TimestampTZ, batch.UUID:
		return Value{}, false
	case batch.String, batch.Binary:
		return Value{Kind: Text}, true
	case batch.JSON:
		return Value{Kind: Text, Text: "null"}, true
	}
	return Value{Kind: Text, Text: "0000"}, true // a YEAR would take "0" for 2000
}

// Show writes out a stored cell for a message.
func (c *Column) Show(cells *batch.Column, row int) string {
	return printable(SourceOf(cells, cells.Type.Kind, fractionOf(c.declared)).Value(row, c.Zone).shown())
}

func (c *Column) describe(found fault, value Value, row int64) error {
	const shownMax = 128
	place := fmt.Sprintf("column '%s' at row %d", c.field.Name, row)
	kind := c.field.Type.Kind
	switch found {
	case isNull:
		return mysql.NewSQLError(1048, "23000", "Column '%s' cannot be null", c.field.Name)
	case outOfRange:
		return mysql.NewSQLError(1264, "22003", "Out of range value for %s", place)
	case truncated:
		return mysql.NewSQLError(1265, "01000", "Data truncated for %s", place)
	case tooLong:
		return mysql.NewSQLError(1406, "22001", "Data too long for %s", place)
	case notJSON:
		if value.Kind == Binary || value.Kind == Hex {
			return mysql.NewSQLError(3144, "22032", "Cannot create a JSON value from a binary string for %s", place)
		}
		return mysql.NewSQLError(3140, "22032", "Invalid JSON text for %s", place)
	case untyped:
		return mysql.NewSQLError(1366, "HY000", "No value can be stored in %s: its source has not yet given it a type", place)
	}
	code, state, name := 1366, "HY000", kind.String()
	switch kind {
	case batch.Bool, batch.Int8, batch.Int16, batch.Int32, batch.Int64:
		name = "integer"
	case batch.Timestamp, batch.TimestampTZ:
		code, state, name = 1292, "22007", "datetime"
	case batch.Date, batch.Time:
		code, state = 1292, "22007"
	}
	return mysql.NewSQLError(code, state, "Incorrect %s value: '%s' for %s", name, printable(value.Text[:min(len(value.Text), shownMax)]), place)
}

// Convert returns a result's column in the field's type. It may share the source's buffers.
// The first cell is that of the given row.
func (c *Column) Convert(cells *batch.Column, form Form, row int64) (batch.Column, error) {
	from := Source{cells, form}
	if !c.field.NotNull || !slices.Contains(from.States, batch.Null) {
		if converted, ok := c.convertWhole(from); ok {
			return converted, nil
		}
	}
	out := batch.Column{Type: c.field.Type}
	out.Reserve(from.Len(), len(from.Data))
	for i := range from.Len() {
		if err := c.Append(&out, from.Value(i, c.Zone), row+int64(i)); err != nil {
			return out, err
		}
	}
	return out, nil
}

// convertWhole handles the common pairs of types a column at a time, provided that every value fits.
func (c *Column) convertWhole(from Source) (batch.Column, bool) {
	same := *from.Column
	same.Type = c.field.Type
	switch kind := c.field.Type.Kind; {
	case from.Kind == Exact && kind.IsFloat(), from.Kind == Float && kind.IsFloat(), from.Kind == Double && kind.IsFloat():
		return c.convertFloats(from)
	case from.Kind == Exact:
		return c.convertExact(from)
	case from.Kind == Text && kind == batch.String, (from.Kind == Binary || from.Kind == Hex) && kind == batch.Binary:
		return same, c.length.admits(from.Column)
	case from.Kind == JSON && kind == batch.JSON, from.Kind == Date && kind == batch.Date:
		return same, true
	case from.Kind == Datetime:
		return c.convertMoments(from)
	}
	return same, false
}
