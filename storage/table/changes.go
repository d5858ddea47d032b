package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

// The values of the column _change_type. Only a table with a key has updates.
const (
	Inserted      = "insert"
	Deleted       = "delete"
	UpdatedBefore = "update_preimage"
	UpdatedAfter  = "update_postimage"
)

// ErrColumnChanged means that one column cannot show all the values that it had in a range of versions.
var ErrColumnChanged = errors.New("ask for the versions before or after that")

// The columns that follow a table's own in its changes, under Delta's names.
const (
	changeType = iota
	changeVersion
	changeTime
)

var changeFields = []batch.Field{
	changeType:    {Name: "_change_type", Type: batch.Of(batch.String), NotNull: true},
	changeVersion: {Name: "_commit_version", Type: batch.Of(batch.Int64), NotNull: true},
	changeTime:    {Name: "_commit_timestamp", Type: batch.Of(batch.TimestampTZ), NotNull: true},
}

// Changes is what a range of commits did to a table's rows: for each commit, the live rows that it
// added less those that it removed. So a row that only moved, or was written again as it was, is no change.
type Changes struct {
	// Schema has the last version's columns, each of the widest type that it had in the range, and then
	// _change_type, _commit_version and _commit_timestamp. It has no key.
	Schema *batch.Schema

	table *Table
	// stored is Schema without the last three.
	stored *batch.Schema
	before *delta.State
	last   int64

	mu      sync.Mutex
	readers []*ChangeReader
}

// Changes returns the changes of the commits from one point to another, both included. A nil to is the newest
// version, and a time as from is the first commit at or after it. Vacuum keeps them until
// release is called, which also ends every pass over them.
func (t *Table) Changes(ctx context.Context, from Point, to *Point) (changes *Changes, release func(), err error) {
	first, last, err := t.resolveRange(ctx, from, to)
	if err != nil {
		return nil, nil, err
	}
	if !t.Attached() {
		first = max(first, 1) // version 0 has no rows
	}
	before, letGo, err := t.log.KeepFrom(ctx, first)
	if err != nil {
		return nil, nil, err
	}
	changes = &Changes{table: t, before: before, last: last}
	if err := changes.setSchema(ctx); err != nil {
		letGo()
		return nil, nil, err
	}
	return changes, func() {
		changes.mu.Lock()
		defer changes.mu.Unlock()
		for _, r := range changes.readers {
			r.close()
		}
		letGo()
	}, nil
}

func (t *Table) resolveRange(ctx context.Context, from Point, to *Point) (first, last int64, err error) {
	if from.Time.IsZero() {
		first, err = t.resolve(ctx, from)
	} else if first, err = t.log.VersionAt(ctx, from.Time.Add(-time.Nanosecond)); err == nil {
		first++
	} else if errors.Is(err, delta.ErrTooEarly) {
		first, err = 0, nil
	}
	if err != nil {
		return 0, 0, err
	}
	last = t.log.State().Version
	if to != nil {
		if last, err = t.resolve(ctx, *to); err != nil {
			return 0, 0, err
		}
		if err := t.log.CheckExists(last); err != nil {
			return 0, 0, err
		}
	}
	// A reader that has caught up asks for the version after the last, and two times can have no commit between them.
	mayBeEmpty := to == nil || !from.Time.IsZero() || !to.Time.IsZero()
	switch {
	case first == last+1 && mayBeEmpty:
	case first < 0 || to == nil:
		err = t.log.CheckExists(first)
	case first > last:
		err = fmt.Errorf("the first version, %d, is after the last, %d", first, last)
	}
	return first, last, err
}

func (c *Changes) setSchema(ctx context.Context) error {
	schemas, err := c.table.log.Schemas(ctx, c.before, c.last)
	if err != nil {
		return err
	}
	c.stored = &batch.Schema{}
	for _, field := range schemas[len(schemas)-1].Fields {
		for _, earlier := range schemas {
			at := earlier.IndexOfID(field.ID)
			if at < 0 && field.ID <= earlier.HighestID() && !c.table.Attached() {
				// Its values come back in files that no commit of the range need touch.
				return fmt.Errorf("column %q was dropped and then restored: %w", field.Name, ErrColumnChanged)
			}
			if at < 0 || earlier.Fields[at].Type.WidensTo(field.Type) {
				continue
			}
			if !field.Type.WidensTo(earlier.Fields[at].Type) {
				return fmt.Errorf("column %q changed its type from %s to %s: %w",
					field.Name, earlier.Fields[at].Type, field.Type, ErrColumnChanged)
			}
			field.Type, field.Declared = earlier.Fields[at].Type, earlier.Fields[at].Declared
		}
		field.NotNull = false // earlier rows may lack it
		c.stored.Fields = append(c.stored.Fields, field)
	}
	c.Schema = &batch.Schema{Fields: slices.Clone(c.stored.Fields)}
	for _, field := range changeFields {
		if c.stored.Index(field.Name) >= 0 {
			return fmt.Errorf("the table has a column %q of its own: rename it to read changes", field.Name)
		}
		field.ID = c.Schema.HighestID() + 1
		c.Schema.Fields = append(c.Schema.Fields, field)
	}
	return nil
}

// ChangeReader is one pass over Changes, in the order of the commits. Within one, removed rows come first.
type ChangeReader struct {
	changes *Changes
	columns []int
	// stored are those of the columns that files have.
	stored []int

	// files starts with the first call of Next. file is the one that reading reads.
	files   *ahead[changedFile]
	file    changedFile
	reading rowPicker
	// wide has all the columns of the changes, and result those that were asked for.
	wide, result *batch.Batch
}

// changedFile is what one commit did to one file.
type changedFile struct {
	changedRows
	version int64
	time    time.Time
}

// Read starts a pass that gives the columns at some positions of Schema, at least one.
func (c *Changes) Read(columns []int) *ChangeReader {
	r := &ChangeReader{changes: c, columns: columns, wide: batch.New(c.Schema)}
	schema := &batch.Schema{}
	for _, at := range columns {
		if schema.Fields = append(schema.Fields, c.Schema.Fields[at]); at < len(c.stored.Fields) {
			r.stored = append(r.stored, at)
		}
	}
	r.result = batch.New(schema)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readers = append(c.readers, r)
	return r
}

// Next returns the next rows, which are valid until the next call, or io.EOF after the last.
// Later commits and files are prepared meanwhile, under the first call's ctx.
func (r *ChangeReader) Next(ctx context.Context) (*batch.Batch, error) {
	for {
		if r.reading == nil {
			if err := r.openNext(ctx); err != nil {
				return nil, err
			}
		}
		rows, err := r.reading.next(ctx, r.wide)
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 {
			return r.describe(rows), nil
		}
		r.closeFile()
	}
}

func (r *ChangeReader) openNext(ctx context.Context) (err error) {
	if r.files == nil {
		r.files = runAhead(ctx, r.planFiles)
	}
	if r.file, err = r.files.next(); err == nil {
		r.reading, err = r.changes.table.pickRows(ctx, r.file.changedRows, r.changes.stored, r.stored)
	}
	return err
}

func (r *ChangeReader) planFiles(ctx context.Context, start func(func() (changedFile, error)) error) error {
	c := r.changes
	commits := runAhead(ctx, c.planCommits)
	defer commits.stop()
	for {
		files, err := commits.next()
		if err == nil {
			err = prepareEach(start, files, func(f changedFile) { c.table.fetchColumns(ctx, f.changedRows, c.stored, r.stored) })
		}
		if err != nil {
			return err
		}
	}
}

func (c *Changes) planCommits(ctx context.Context, start func(func() ([]changedFile, error)) error) error {
	return c.table.log.Walk(ctx, c.before, c.last, func(before, after *delta.State, dataChange bool) error {
		if !dataChange {
			return nil
		}
		return start(func() (files []changedFile, err error) {
			changed, err := c.table.changedBy(ctx, before, after, c.stored)
			for _, rows := range changed {
				files = append(files, changedFile{rows, after.Version, after.Time})
			}
			return files, err
		})
	})
}

// describe adds to the rows that were read what happened to them, and when.
func (r *ChangeReader) describe(rows []uint32) *batch.Batch {
	added := r.wide.Columns[len(r.changes.stored.Fields):]
	for _, row := range rows {
		added[changeType].AppendString(r.file.typeOf(row))
		added[changeVersion].AppendWord(r.file.version)
		added[changeTime].AppendWord(r.file.time.UnixMicro())
	}
	for i, at := range r.columns {
		r.result.Columns[i] = r.wide.Columns[at]
	}
	return r.result
}

func (r *ChangeReader) closeFile() {
	if r.reading != nil {
		r.reading.close()
		r.reading = nil
	}
}

func (r *ChangeReader) close() {
	if r.closeFile(); r.files != nil {
		r.files.stop()
	}
}
