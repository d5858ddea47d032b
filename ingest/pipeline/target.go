package pipeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"tarn/catalog"
	"tarn/ingest/format"
	"tarn/ingest/source"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// open starts reading from the table's checkpoint, or from the pipeline's start if it has none.
// It leaves a table that is not open so.
func (f *feed) open() error {
	r := f.runner
	if f.tableChanged() {
		f.forgetTable()
	}
	if err := f.findTable(); err != nil {
		return err
	}
	f.checkpoint = checkpoint{Version: checkpointVersion, Type: r.connection.Type, Stream: f.name}
	if len(f.stored) > 0 {
		var err error
		if f.checkpoint, err = parseCheckpoint(f.stored); err != nil {
			return stopFor(err)
		}
		if f.checkpoint.Type != r.connection.Type || f.checkpoint.Stream != f.name {
			return f.clash(f.def.Pipeline, f.checkpoint.Stream)
		}
	} else if f.settings.latest {
		var err error
		if f.checkpoint.Position, err = r.startOf(f.name, f.newStart); err != nil {
			return err
		}
	}
	stream, err := r.source.Open(source.Request{Name: f.name, Checkpoint: f.checkpoint.Position, Since: f.settings.since, Wake: f.wake})
	if err != nil {
		return stopFor(err)
	}
	f.stream, f.skipped, f.newStart, f.retryAt = stream, false, startKept, time.Time{}
	return nil
}

// findTable looks for the target, claims it, and reads its checkpoint.
func (f *feed) findTable() error {
	r := f.runner
	def, exists := r.catalog.Table(f.target.Database, f.target.Table)
	if f.stored = nil; !exists {
		return nil
	}
	if err := f.claim(def); err != nil {
		return err
	}
	if f.table == nil {
		summary, err := r.catalog.Summary(r.ctx, f.def)
		if err != nil {
			return err
		}
		if f.stored, f.version = summary.Checkpoint, summary.Version; f.hasProperties(summary.Properties) {
			return nil
		}
	}
	return f.attach()
}

// claim makes the table this feed's, unless it holds another stream or another pipeline feeds it.
func (f *feed) claim(def catalog.Table) error {
	r := f.runner
	if !strings.EqualFold(def.Pipeline, r.def.Name) || def.Source != f.name {
		// The check and the claim must be one step, as two feeds may want the same table.
		claiming := &r.manager.claiming[xxh3.HashString(def.ID)%uint64(len(r.manager.claiming))]
		claiming.Lock()
		defer claiming.Unlock()
		now, _ := r.catalog.Table(def.Database, def.Name)
		if now.ID != def.ID {
			return errReread
		}
		def = now
		if def.Source != "" && (def.Source != f.name || f.fedByAnother(def)) {
			return f.clash(def.Pipeline, def.Source)
		}
		if err := r.catalog.Claim(r.ctx, def.ID, r.def.Name, f.name); err != nil {
			return err
		}
	}
	f.def = def
	return nil
}

// fedByAnother reports whether the pipeline that last fed a table still would, or still does.
func (f *feed) fedByAnother(def catalog.Table) bool {
	other := f.runner.manager.current()[strings.ToLower(def.Pipeline)]
	if other == nil || strings.EqualFold(def.Pipeline, f.runner.def.Name) {
		return false
	}
	return other.routes == nil || other.routes.leads(def.Source, def.FullName())
}

func (f *feed) clash(pipeline, stream string) error {
	noun := f.runner.routes.driver.Noun
	return &stopError{clash: true, error: fmt.Errorf(
		"%s %s of pipeline %s would land in %s, which holds %s %s of pipeline %s; tell them apart with INTO or the option table, or exclude one",
		noun, f.name, f.runner.def.Name, f.target, noun, stream, pipeline)}
}

func (f *feed) hasProperties(properties map[string]string) bool {
	for name, value := range f.settings.properties {
		if properties[name] != value {
			return false
		}
	}
	return true
}

// attach opens the table and takes its writer, whose checkpoint is the last word.
func (f *feed) attach() error {
	r := f.runner
	opened, err := r.catalog.Open(r.ctx, f.def)
	if err != nil {
		return err
	}
	writer, err := opened.Writer(r.ctx)
	if err != nil {
		return err
	}
	committed := opened.Committed()
	f.table, f.writer, f.version = opened, writer, committed.Version
	f.setSchema(opened.Schema())
	readingFrom := f.stored
	if f.stored = writer.Checkpoint(); !bytes.Equal(f.stored, committed.Checkpoint) {
		f.commitWithin(f.settings.commitInterval)
	}
	if f.stream != nil && !bytes.Equal(readingFrom, f.stored) {
		return errReread
	}
	return f.setProperties()
}

// setProperties gives the table the pipeline's properties, once it has the columns that they may name.
func (f *feed) setProperties() error {
	if f.schema == nil || f.hasProperties(f.table.Committed().Properties) {
		return nil
	}
	if err := f.writer.SetProperties(f.settings.properties); err != nil {
		return stopUnlessRolledBack(err)
	}
	f.commitWithin(0)
	return nil
}

// stopUnlessRolledBack classes an error of the writer's that may be a refusal of what it was asked.
func stopUnlessRolledBack(err error) error {
	if errors.Is(err, table.ErrRolledBack) {
		return err
	}
	return stopFor(err)
}

func (f *feed) setSchema(schema *batch.Schema) {
	if f.schema = schema; len(schema.Fields) == 0 {
		f.schema = nil
	}
}

// create makes the table that a first record needs. One with no columns holds early rejects.
func (f *feed) create(need *format.Evolution) error {
	r := f.runner
	schema := new(batch.Schema)
	if need != nil {
		schema.Fields = need.Fields
		for _, name := range need.Key {
			schema.Key = append(schema.Key, schema.Index(name))
		}
	}
	var err error
	if _, exists := r.catalog.Database(f.target.Database); !exists {
		err = r.catalog.CreateDatabase(r.ctx, f.target.Database)
	}
	if err == nil || errors.Is(err, catalog.ErrExists) {
		def := catalog.Table{Database: f.target.Database, Name: f.target.Table, Pipeline: r.def.Name, Source: f.name}
		properties := maps.Clone(f.settings.properties)
		delete(properties, "cluster_by") // it may name no column, which must stop the table and not be retried
		f.def, err = r.catalog.CreateTable(r.ctx, def, schema, properties)
	}
	switch {
	case errors.Is(err, catalog.ErrExists):
		if _, isView := r.catalog.View(f.target.Database, f.target.Table); isView {
			return stopFor(errors.New("a view has its name: drop or rename the view, and resume the table"))
		}
		return errReread
	case errors.Is(err, catalog.ErrBadName):
		return stopFor(err)
	case err != nil:
		return err
	case f.skipped:
		// Those deletes and truncates found no row, but older rows may yet come from another lane.
		return errReread
	}
	if err := f.attach(); err != nil {
		return err
	}
	return f.commitStart()
}

// commitStart commits where reading starts, before any row, so that a crash cannot move it.
func (f *feed) commitStart() error {
	f.checkpoint.Lanes = f.stream.Status().Lanes
	if err := f.save(table.Change{}); err != nil {
		return err
	}
	if err := f.writer.Commit(f.runner.ctx, table.StreamingOperation); err != nil {
		return err
	}
	f.version = f.table.Committed().Version
	return nil
}

// save applies a change with the stream's present checkpoint.
func (f *feed) save(change table.Change) error {
	if to := f.checkpoint.RejectedTo; to != nil && len(f.holds.lanes) == 0 && f.stream.Reached(to) {
		f.checkpoint.RejectedTo = nil
	}
	return f.saveAt(f.stream.Checkpoint(), change)
}

func (f *feed) saveAt(position []byte, change table.Change) (err error) {
	f.checkpoint.Position = position
	if change.Checkpoint, err = json.Marshal(&f.checkpoint); err != nil {
		return err
	}
	if err := f.writer.Apply(f.runner.ctx, change); err != nil {
		return err
	}
	f.stored = change.Checkpoint
	return nil
}

// tableChanged reports whether someone else has dropped or created the target.
func (f *feed) tableChanged() bool {
	def, _ := f.runner.catalog.Table(f.target.Database, f.target.Table)
	return def.ID != f.def.ID && (f.def.ID != "" || f.stream != nil)
}

// forgetTable starts the feed afresh.
func (f *feed) forgetTable() {
	f.rollBack()
	if f.def.ID != "" {
		f.newStart = startAtEnd
	}
	f.def, f.table, f.schema, f.barrier = catalog.Table{}, nil, nil, nil
	f.stop, f.fault, f.failures, f.retryAt = nil, nil, 0, time.Now()
}
