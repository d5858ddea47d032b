package landing

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tarn/catalog"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// Open takes the writers of the table that Find or Create found, and of its other layers, which it
// creates if need be. It commits where a crash left layers at different steps, or one is new.
func (t *Target) Open(ctx context.Context) (*Writer, error) {
	w := &Writer{target: t, rules: t.spec.Rules, main: &layer{name: t.spec.Name}}
	if err := w.attach(ctx, w.main, t.def); err != nil {
		return nil, err
	}
	for _, side := range w.rules.sides(t.spec.Name) {
		def, err := w.findSide(ctx, side)
		if err == nil {
			err = w.attach(ctx, side, def)
		}
		if err != nil {
			return nil, fmt.Errorf("its %s table %s: %w", side.role, side.name, err)
		}
	}
	if err := w.start(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Writer) findSide(ctx context.Context, side *layer) (catalog.Table, error) {
	t := w.target
	def, exists := t.lake.catalog.Table(side.name.Database, side.name.Table)
	switch {
	case !exists:
		return t.create(ctx, side.name, new(batch.Schema))
	case slices.ContainsFunc(w.layers, func(l *layer) bool { return l.id == def.ID }):
		return def, stopf("each layer needs a table of its own: give the option %s another name", side.role)
	}
	def, err := t.claim(ctx, def, func(def catalog.Table) bool {
		_, _, fed := t.lake.catalog.Feeder(def)
		return fed
	})
	if stop, clashes := err.(*StopError); clashes {
		stop.Cause = fmt.Errorf("%w; the option %s takes {database} and {table}", stop.Cause, side.role)
	}
	return def, err
}

func (w *Writer) attach(ctx context.Context, l *layer, def catalog.Table) (err error) {
	if l.table, err = w.target.lake.catalog.Open(ctx, def); err != nil {
		return err
	}
	if l.writer, err = l.table.Writer(ctx); err != nil {
		return err
	}
	stored := l.writer.Checkpoint()
	checkpoint, state, err := splitCheckpoint(stored)
	if err != nil {
		return err
	}
	if state.Role != l.role && stored != nil {
		return stopf("the table was written as another layer: drop it, or choose another name")
	}
	l.id, l.steps, l.layerState = def.ID, l.writer, state.layerState
	l.found.checkpoint, l.found.stream = checkpoint, state.streamState
	w.layers = append(w.layers, l)
	switch l.role {
	case bronzeRole:
		w.bronze = l
	case historyRole:
		w.history = l
	}
	return nil
}

func (w *Writer) start(ctx context.Context) error {
	source, err := w.storedSource()
	if err != nil {
		return err
	}
	moved := w.meet()
	w.noteRules()
	if w.direct = w.rules.plain() && len(w.main.Ahead) == 0; w.direct {
		return w.setProperties()
	}
	if len(source.Fields) > 0 {
		if err := w.adopt(ctx, source, nil); err != nil {
			return err
		}
	}
	if err := w.alignIfDue(ctx); err != nil || !moved {
		return err
	}
	// The target commits last, so a layer that it names has committed its first step.
	for _, l := range slices.Backward(w.layers) {
		if err := w.save(ctx, l, table.Change{}); err != nil {
			return err
		}
		if err := l.writer.Commit(ctx, table.StreamingOperation); err != nil {
			return err
		}
	}
	return nil
}

// meet takes every layer to the lowest step of any, and reports whether one has moved or joined.
// That must be committed before the next step, as the stream may come in another order this time.
func (w *Writer) meet() (moved bool) {
	main, members := w.main, []*layer{w.main}
	for _, side := range w.layers[1:] {
		if slices.Contains(main.Layers, side.id) {
			members = append(members, side)
		}
	}
	lowest := slices.MinFunc(members, func(a, b *layer) int { return cmp.Compare(a.found.stream.Step, b.found.stream.Step) }).found
	w.checkpoint, w.stream = lowest.checkpoint, lowest.stream
	moved = len(members) < len(w.layers) || len(members)-1 < len(main.Layers)
	main.Layers = nil
	for _, l := range w.layers {
		switch {
		case slices.Contains(members, l):
			moved = moved || l.found.stream.Step != w.stream.Step
			l.Ahead.raise(slices.DeleteFunc(slices.Clone(l.found.stream.Marks), w.stream.Marks.cover))
		case w.checkpoint == nil: // the target is new, and the stream is read again from its start
			l.Ahead.raise(l.found.stream.Marks)
			l.Unaligned = l.Unaligned || l.role == historyRole && main.table.Committed().Rows() > 0
		default:
			l.Ahead, l.Newest, l.Unaligned = slices.Clone(main.Ahead), main.Newest, l.role == historyRole
		}
		if l != main {
			main.Layers = append(main.Layers, l.id)
		}
	}
	return moved
}

// noteRules asks for a repair if the table's rows were shaped by other rules.
func (w *Writer) noteRules() {
	main, fingerprint := w.main, w.rules.transform.fingerprint()
	switch {
	case w.checkpoint == nil || main.table.Live().Rows() == 0:
	case main.Transform != fingerprint:
		w.repair = "the transform has changed, and older rows are as the earlier one left them"
	case main.Deletes != w.rules.Deletes && w.rules.Deletes != IgnoreDeletes && main.Deletes != ApplyDeletes:
		w.repair = "the option deletes has changed, and the table may hold rows that the source has deleted"
	}
	main.Transform, main.Deletes, main.Source = fingerprint, w.rules.Deletes, nil
}

// storedSource returns the source's columns as far as the table knows them.
func (w *Writer) storedSource() (*batch.Schema, error) {
	schema, source := w.main.schema(), new(batch.Schema)
	switch {
	case w.rules.transform != nil && w.main.Source != nil:
		if err := json.Unmarshal(w.main.Source, source); err != nil {
			return nil, stopf("its checkpoint cannot be read: %w", err)
		}
		return source, nil
	case w.rules.transform != nil && (w.main.found.checkpoint == nil || w.main.Transform != 0):
		return source, nil // the table's columns are the transform's
	case w.rules.Deletes != SoftDeletes:
		return schema, nil
	}
	source.Fields = slices.DeleteFunc(slices.Clone(schema.Fields), func(f batch.Field) bool {
		return strings.EqualFold(f.Name, deletedColumn) || strings.EqualFold(f.Name, deletedAtColumn)
	})
	return Columns{Fields: source.Fields, Key: schema.KeyNames()}.schema()
}
