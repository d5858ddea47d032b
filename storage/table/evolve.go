package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
)

const hiddenPrefix = "_tarn_"

func firstSchema(given *batch.Schema) (*batch.Schema, error) {
	schema := &batch.Schema{Key: slices.Clone(given.Key)}
	for _, field := range given.Fields {
		if at := schema.Index(field.Name); at >= 0 {
			return nil, fmt.Errorf("columns %q and %q have the same name", schema.Fields[at].Name, field.Name)
		}
		if err := addField(schema, field); err != nil {
			return nil, err
		}
	}
	return schema, nil
}

func addField(schema *batch.Schema, field batch.Field) error {
	switch {
	case field.Name == "":
		return errors.New("a column needs a name")
	case strings.HasPrefix(strings.ToLower(field.Name), hiddenPrefix):
		return fmt.Errorf("column %q: names that start with %s are reserved", field.Name, hiddenPrefix)
	case len(schema.Fields) == batch.MaxColumns:
		return fmt.Errorf("a table can have at most %d columns", batch.MaxColumns)
	}
	field.ID = 1
	if count := len(schema.Fields); count > 0 {
		field.ID = schema.Fields[count-1].ID + 1
	}
	schema.Fields = append(schema.Fields, field)
	return nil
}

// Evolve adds the fields that the table lacks and widens those that are wider, matching by
// name. A key can be set only while the table is empty; nil keeps it. Files of a widened
// column are rewritten by the next commit, so readers need no type-widening feature.
func (w *Writer) Evolve(_ context.Context, fields []batch.Field, key []string) (*batch.Schema, error) {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	next, err := evolved(w.schema, fields, key)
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

func evolved(schema *batch.Schema, fields []batch.Field, key []string) (*batch.Schema, error) {
	next := &batch.Schema{Fields: slices.Clone(schema.Fields), Key: schema.Key}
	for _, field := range fields {
		at := next.Index(field.Name)
		if at < 0 {
			field.NotNull = false // earlier rows have no value
			if err := addField(next, field); err != nil {
				return nil, err
			}
			continue
		}
		switch held := &next.Fields[at]; {
		case field.Type.WidensTo(held.Type):
		case held.Type.WidensTo(field.Type):
			held.Type, held.Declared = field.Type, field.Declared
		default:
			return nil, fmt.Errorf("column %q cannot change from %s to %s without loss", held.Name, held.Type, field.Type)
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

// widened reports whether a later schema has widened a column that files can hold.
func widened(earlier, later *batch.Schema) bool {
	if earlier == later {
		return false
	}
	for at, field := range earlier.Fields {
		if field.Type.Kind != batch.Unknown && field.Type != later.Fields[at].Type {
			return true
		}
	}
	return false
}

func keyTypesDiffer(earlier, later *batch.Schema) bool {
	return slices.ContainsFunc(earlier.Key, func(at int) bool { return earlier.Fields[at].Type != later.Fields[at].Type })
}
