package sourcedb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
)

// Options narrows a Reader.
type Options struct {
	// Where is a user's condition in the source's dialect. It may use no subquery and only common functions.
	// A column's name may be in backquotes for Postgres too. The time zone is UTC.
	Where string
	// Snapshot is the name of a snapshot that a Postgres session has exported.
	Snapshot string
	// Debezium says that the table is fed by Debezium, so that intervals are rounded as it does.
	Debezium bool
	// Schemaless says that Debezium's messages have no schemas. A column that does not take its source's
	// type (cell.TakesSourceType) then holds dates, decimals and bytes as Debezium sends them.
	Schemaless bool
}

// Rows is some rows of the source, in no order. It is valid only in the call that it is passed to.
type Rows struct {
	Batch    *batch.Batch
	Failures []Failure
}

// Failure is a row that is not in the batch, because a column cannot hold one of its values.
type Failure struct {
	// Key is the row's encoded key (batch.AppendKey), if it could be read. Row is the key as text.
	Key        []byte
	Row, Cause string
}

// Reader reads one table into one schema. It is safe for concurrent use.
type Reader struct {
	db      *DB
	table   *Table
	into    *batch.Schema
	options Options
	// fields holds the positions in into of the fields that the source has, the key's first, and columns their sources.
	fields  []int
	columns []*Column
	// absent holds the positions of the others.
	absent []int
}

// Reader returns a reader of a table's columns into the fields of the same names. Any other field is NULL.
func (db *DB) Reader(table *Table, into *batch.Schema, options Options) (*Reader, error) {
	var err error
	options.Where, err = parseCondition(db.Kind(), strings.TrimSpace(options.Where), func(name string) string {
		if column := table.Column(name); column != nil {
			name = column.Name
		}
		return db.dialect.quote(name)
	})
	if err != nil {
		return nil, fmt.Errorf("the condition must be one read-only expression, but %w", err)
	}
	if options.Snapshot != "" && db.Kind() != Postgres {
		return nil, errors.New("only Postgres exports snapshots")
	}
	r := &Reader{db: db, table: table, into: into, options: options}
	order := slices.Clone(into.Key)
	for at := range into.Fields {
		if !slices.Contains(into.Key, at) {
			order = append(order, at)
		}
	}
	for i, at := range order {
		switch column := table.Column(into.Fields[at].Name); {
		case column != nil:
			r.fields, r.columns = append(r.fields, at), append(r.columns, column)
		case i < len(into.Key):
			return nil, fmt.Errorf("the source's table %s lacks the key's column %s", table.Name, into.Fields[at].Name)
		default:
			r.absent = append(r.absent, at)
		}
	}
	if len(r.columns) == 0 {
		return nil, fmt.Errorf("the source's table %s has none of the table's columns", table.Name)
	}
	return r, nil
}

// Read reads the rows of a range that meet the condition, in one transaction. It holds
// a connection while it calls deliver, so deliver must not wait for another.
func (r *Reader) Read(ctx context.Context, within Range, deliver func(*Rows) error) error {
	inRange, err := r.condition(within)
	if err != nil {
		return err
	}
	return r.readEach(ctx, []string{r.filtered(inRange)}, deliver)
}

// filtered adds the user's condition to another.
func (r *Reader) filtered(condition string) string {
	if r.options.Where == "" {
		return condition
	}
	return condition + " AND (" + r.options.Where + ")"
}

// readEach reads the rows that meet each condition in turn, under one snapshot.
func (r *Reader) readEach(ctx context.Context, conditions []string, deliver func(*Rows) error) error {
	return r.db.read(ctx, r.table, r.options.Snapshot, func(s *session) error {
		sink := r.newSink(func(rows *Rows) error { return s.untimed(func() error { return deliver(rows) }) })
		selected := make([]string, len(r.columns))
		for i, column := range r.columns {
			if selected[i] = r.db.dialect.asText(column); sink.decoders[i].binary != nil {
				selected[i] = r.db.dialect.quote(column.Name)
			}
		}
		for _, condition := range conditions {
			if err := r.db.dialect.scan(s.ctx, s.conn, r.query(selected, condition), r.columns, sink.add); err != nil {
				return err
			}
		}
		return sink.flush()
	})
}

func (r *Reader) query(selected []string, condition string) string {
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(selected, ", "), r.db.dialect.from(r.table), condition)
}

func (r *Reader) asText(columns []*Column) []string {
	selected := make([]string, len(columns))
	for i, column := range columns {
		selected[i] = r.db.dialect.asText(column)
	}
	return selected
}
