package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

const hiddenPrefix = "_tarn_"

func firstSchema(given *batch.Schema) (*batch.Schema, error) {
	schema := &batch.Schema{Key: slices.Clone(given.Key)}
	for _, field := range given.Fields {
		if err := checkColumnName(schema, field.Name); err != nil {
			return nil, err
		}
		if err := addField(schema, field); err != nil {
			return nil, err
		}
	}
	return schema, nil
}

// checkColumnName reports why a schema cannot take one more column of this name.
func checkColumnName(schema *batch.Schema, name string) error {
	switch at := schema.Index(name); {
	case name == "":
		return errors.New("a column needs a name")
	case strings.HasPrefix(strings.ToLower(name), hiddenPrefix):
		return fmt.Errorf("column %q: names that start with %s are reserved", name, hiddenPrefix)
	case at >= 0:
		return fmt.Errorf("columns %q and %q have the same name", schema.Fields[at].Name, name)
	}
	return nil
}

// addField appends a field, with an id and a name in files that no other has ever had.
func addField(schema *batch.Schema, field batch.Field) error {
	if len(schema.Fields) == batch.MaxColumns {
		return fmt.Errorf("a table can have at most %d columns", batch.MaxColumns)
	}
	field.ID = schema.HighestID() + 1
	schema.Fields = append(schema.Fields, delta.WithUnusedPhysicalName(field, schema))
	return nil
}

// droppedID returns the DroppedID of a schema that follows an earlier one.
func droppedID(earlier, later *batch.Schema) int32 {
	highest := max(earlier.DroppedID, later.DroppedID)
	for _, field := range earlier.Fields {
		if field.ID > highest && later.IndexOfID(field.ID) < 0 {
			highest = field.ID
		}
	}
	return highest
}

func lossyChange(field batch.Field, to batch.Type) error {
	return fmt.Errorf("column %q cannot change from %s to %s without loss", field.Name, field.Type, to)
}

// Evolve adds the fields that the table lacks and widens those that are wider, matching by
// name. A key can be set only while the table is empty; nil keeps it. Files of a widened
// column are rewritten by the next commit, so readers need no type-widening feature.
func (w *Writer) Evolve(ctx context.Context, fields []batch.Field, key []string) (schema *batch.Schema, err error) {
	err = w.unheld(ctx, func() error {
		schema, err = w.evolve(ctx, fields, key)
		return err
	})
	return schema, err
}

func (w *Writer) evolve(ctx context.Context, fields []batch.Field, key []string) (*batch.Schema, error) {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	next, err := Evolved(w.schema, fields, key)
	if err != nil {
		return nil, err
	}
	sameKey := slices.Equal(next.Key, w.schema.Key)
	if sameKey && slices.Equal(next.Fields, w.schema.Fields) {
		return w.schema, nil
	}
	if !sameKey && w.view().Rows() > 0 {
		return nil, fmt.Errorf("the key cannot change from (%s) to (%s) while the table has rows",
			strings.Join(w.schema.KeyNames(), ", "), strings.Join(next.KeyNames(), ", "))
	}
	if sameKey {
		if err := w.rekeyLedgers(ctx, next); err != nil {
			return nil, w.abortLocked(err)
		}
	}
	if !sameKey || keyTypesDiffer(w.schema, next) {
		w.dropKeys()
		w.overtakeWatches()
	}
	if !sameKey {
		w.stageBuffer() // its rows, all deleted, may have no value for the new key
	}
	if w.buffer != nil {
		w.buffer.rows = w.buffer.rows.Conform(next)
	}
	w.schema = next
	w.table.schema.Store(next)
	w.step++
	return next, nil
}

// Evolved returns a schema as Evolve would leave it.
func Evolved(schema *batch.Schema, fields []batch.Field, key []string) (*batch.Schema, error) {
	next := &batch.Schema{Fields: slices.Clone(schema.Fields), Key: schema.Key, DroppedID: schema.DroppedID}
	for _, field := range fields {
		at := next.Index(field.Name)
		if at < 0 {
			field.NotNull = false // earlier rows have no value
			if err := cmp.Or(checkColumnName(next, field.Name), addField(next, field)); err != nil {
				return nil, err
			}
			continue
		}
		switch held := &next.Fields[at]; {
		case field.Type.WidensTo(held.Type):
		case held.Type.WidensTo(field.Type):
			held.Type, held.Declared = field.Type, field.Declared
		default:
			return nil, lossyChange(*held, field.Type)
		}
	}
	if key != nil {
		next.Key = nil
		for _, name := range key {
			at := next.Index(name)
			if at < 0 {
				return nil, fmt.Errorf("the key names %q, which is not a column of the table", name)
			}
			next.Key = append(next.Key, at)
		}
	}
	return next, nil
}

// widened reports whether files of an earlier schema no longer fit a later one: it has widened
// a column that they can hold, or made NOT NULL one in which their deleted rows may hold NULL.
func widened(earlier, later *batch.Schema) bool {
	if earlier == later {
		return false
	}
	for at, field := range earlier.Fields {
		if at >= len(later.Fields) || later.Fields[at].ID != field.ID {
			if at = later.IndexOfID(field.ID); at < 0 {
				continue
			}
		}
		now := later.Fields[at]
		if (field.Type.Kind != batch.Unknown && field.Type != now.Type) || (now.NotNull && !field.NotNull) {
			return true
		}
	}
	return false
}

func keyTypesDiffer(earlier, later *batch.Schema) bool {
	return slices.ContainsFunc(earlier.Key, func(at int) bool { return earlier.Fields[at].Type != later.Fields[at].Type })
}
