package sourcedb

import (
	"context"
	"errors"
	"slices"
	"strings"

	"tarn/storage/batch"
)

var (
	// ErrNoTable is wrapped by the error for a table that the database lacks.
	ErrNoTable = errors.New("the source has no such table")
	// ErrChanged is wrapped by the error of a read whose table was altered since Describe, or
	// rewritten since its snapshot. Describe the table again.
	ErrChanged = errors.New("the source's table has changed")
)

// Name is the name of a table. For MySQL, Schema is the database.
type Name struct{ Schema, Table string }

func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// ParseName is the inverse of Name.String, for a schema with no dot in its name.
func ParseName(text string) Name {
	if schema, table, qualified := strings.Cut(text, "."); qualified {
		return Name{schema, table}
	}
	return Name{Table: text}
}

func nameFields(name *Name) []any { return []any{&name.Schema, &name.Table} }

// Table describes a table of the source.
type Table struct {
	Name
	OID     uint32
	Columns []Column
	// Key names the primary key's columns in its order. It is empty if there is none.
	Key         []string
	Partitioned bool
	// Rows is the source's estimate, which may be far off.
	Rows int64
}

// Column describes a column of the source.
type Column struct {
	Name string
	// Type is that of the column that tarn creates for it, and SourceType the source's name for its own, under any domains.
	Type                           batch.Type
	SourceType                     string
	NotNull, Generated, HasDefault bool
	// Number is the column's position from 1. In Postgres it survives a rename and is never reused.
	Number int16
	// OID and Modifier are the Postgres type, as a Relation message gives it.
	OID      uint32
	Modifier int32
	// Missing is the text of the constant that rows older than the column have, where Postgres still knows it.
	Missing *string
	// Form is all that a Decoder needs to know besides NotNull.
	Form *Form
}

// Tables lists the database's tables, without the system's and without partitions.
func (db *DB) Tables(ctx context.Context) (names []Name, err error) {
	err = db.read(ctx, nil, "", func(s *session) error {
		names, err = db.dialect.tables(s.ctx, s.conn)
		return err
	})
	return names, err
}

// Describe describes a table. Without a schema it is the one that the database would take.
func (db *DB) Describe(ctx context.Context, name Name) (table *Table, err error) {
	err = db.read(ctx, nil, "", func(s *session) error {
		table, err = db.dialect.describe(s.ctx, s.conn, name)
		return err
	})
	return table, err
}

// Column returns the named column, in any letter case if no name is equal, or nil.
func (t *Table) Column(name string) *Column {
	at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if at < 0 {
		at = slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	}
	if at < 0 {
		return nil
	}
	return &t.Columns[at]
}

// Schema returns the schema of a mirror of the table. Only its key is NOT NULL.
func (t *Table) Schema() *batch.Schema {
	schema := &batch.Schema{Fields: make([]batch.Field, len(t.Columns))}
	for i, column := range t.Columns {
		schema.Fields[i] = batch.Field{ID: int32(i + 1), Name: column.Name, Type: column.Type, NotNull: slices.Contains(t.Key, column.Name)}
	}
	for _, name := range t.Key {
		schema.Key = append(schema.Key, slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }))
	}
	return schema
}
