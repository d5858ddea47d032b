package landing

import (
	"context"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// Columns are what a source's rows need.
type Columns struct {
	Fields []batch.Field
	// Key names the key's columns where the table is new or has no key yet. Nil keeps the key.
	Key []string
	// Initial holds, by name, one cell for a new column: its value in the rows that are there already.
	Initial map[string]*batch.Column
}

func (c Columns) schema() (*batch.Schema, error) {
	schema := &batch.Schema{Fields: c.Fields}
	for _, name := range c.Key {
		at := schema.Index(name)
		if at < 0 {
			return nil, stopf("the key names %q, which is not a column of the source", name)
		}
		schema.Key = append(schema.Key, at)
	}
	return schema, nil
}

// Place is where a change is in its stream. Within a lane places never fall, a change has the same
// one each time it is read, and changes that share one come in the same call of Apply.
type Place struct {
	Lane          uint16
	Offset, Index int64
}

// Change is a table.Change whose rows have the Writer's Schema, and whose checkpoint is a JSON object.
type Change struct {
	table.Change
	// Place gives a row's place, and RejectPlace that of one of Rejects. By them a layer that a crash left ahead of the
	// others skips what it has. They are nil for rows that are never read again in the same order, such as a first copy's.
	Place, RejectPlace func(i int) Place
}

// Writer lands a stream's changes in its tables. Like a table.Writer it is ended by any failure
// but a StopError. Commit may run beside the other methods, which are for one goroutine at a time.
type Writer struct {
	target *Target
	table  *table.Table
	writer *table.Writer
	repair string
}

// Open takes the writers of the table that Find or Create found, and of its other layers.
func (t *Target) Open(ctx context.Context) (*Writer, error) {
	opened, err := t.lake.catalog.Open(ctx, t.def)
	if err != nil {
		return nil, err
	}
	w := &Writer{target: t, table: opened}
	if w.writer, err = opened.Writer(ctx); err != nil {
		return nil, err
	}
	return w, w.setProperties()
}

func (w *Writer) setProperties() error {
	if w.Schema() == nil {
		return nil
	}
	return stopUnlessRolledBack(w.writer.SetProperties(w.target.spec.Properties))
}

// Schema returns the source's columns, which rows are decoded for, or nil while there are none.
// It is the same pointer until Evolve changes it.
func (w *Writer) Schema() *batch.Schema {
	if schema := w.table.Schema(); len(schema.Fields) > 0 {
		return schema
	}
	return nil
}

// Table returns the target itself.
func (w *Writer) Table() *table.Table { return w.table }

// Tables returns the tables of all layers, and Writers their writers, for a caller that publishes and
// commits several streams in step. The target is first. They may be committed in any order, at any time.
func (w *Writer) Tables() []*table.Table { return []*table.Table{w.table} }

// Writers is described at Tables.
func (w *Writer) Writers() []*table.Writer { return []*table.Writer{w.writer} }

// Checkpoint returns where the source must resume, or nil if it has no checkpoint yet.
func (w *Writer) Checkpoint() []byte { return w.writer.Checkpoint() }

// Uncommitted reports whether Commit has anything to do.
func (w *Writer) Uncommitted() bool { return w.writer.Uncommitted() }

// UncommittedBytes returns the size of the changes since the last commit began.
func (w *Writer) UncommittedBytes() int64 { return w.writer.UncommittedBytes() }

// Evolve adds and widens columns in every layer, and returns the new Schema.
func (w *Writer) Evolve(ctx context.Context, columns Columns) (*batch.Schema, error) {
	if _, err := w.writer.Evolve(ctx, columns.Fields, columns.Key); err != nil {
		return nil, stopUnlessRolledBack(err)
	}
	return w.Schema(), w.setProperties()
}

// Apply lands a change in every layer.
func (w *Writer) Apply(ctx context.Context, change Change) error {
	return w.writer.Apply(ctx, change.Change)
}

// TakeRepair returns, once, why stored rows may no longer be what the source and the rules would give, or "".
func (w *Writer) TakeRepair() (reason string) {
	reason, w.repair = w.repair, ""
	return reason
}

// MovedOut reports whether the MoveOut of a key, at the position of order, has been applied.
func (w *Writer) MovedOut(ctx context.Context, oldKey []byte, order batch.Order) (bool, error) {
	return w.writer.MovedOut(ctx, oldKey, order)
}

// Publish makes all applied changes visible.
func (w *Writer) Publish() { w.writer.Publish() }

// Commit publishes and commits all changes applied so far.
func (w *Writer) Commit(ctx context.Context, operation string) error {
	return w.writer.Commit(ctx, operation)
}

// Rollback drops all that is uncommitted and ends the writer.
func (w *Writer) Rollback() { w.writer.Rollback() }
