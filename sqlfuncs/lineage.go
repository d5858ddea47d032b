package sqlfuncs

import (
	"context"

	"tarn/catalog"
	"tarn/storage/batch"
)

func newLineageRows() rows {
	return newRows(text("from_kind"), text("from_schema"), text("from_name"), text("to_kind"), text("to_schema"), text("to_name"), text("pipeline"))
}

// lineageRows lists the edges whose two ends the caller may read. A source is its connection, and its topic or table.
func (f *martFuncs) lineageRows(ctx context.Context) (*batch.Batch, error) {
	result := newLineageRows()
	addReads := func(kind string, reader catalog.Name, text string) {
		for _, name := range f.marts.Sources().Named(text) {
			if from, fromKind := f.objectNamed(name); mayRead(ctx, from.Database, from.Table) {
				result.add(fromKind, from.Database, from.Table, kind, reader.Database, reader.Table, nil)
			}
		}
	}
	for _, def := range f.catalog.AllTables() {
		if !mayRead(ctx, def.Database, def.Name) {
			continue
		}
		if def.Mart != nil {
			addReads("mart", def.FullName(), def.Mart.Select)
		} else if feeder, _, fed := f.catalog.Feeder(def); fed {
			result.add(f.sourceKind(feeder), feeder.Connection, def.Source, "table", def.Database, def.Name, feeder.Name)
		}
	}
	for _, database := range f.catalog.Databases() {
		for _, view := range f.catalog.Views(database) {
			if mayRead(ctx, view.Database, view.Name) {
				addReads("view", view.FullName(), view.Select)
			}
		}
	}
	return result.Batch, ctx.Err()
}

func (f *martFuncs) sourceKind(feeder catalog.Pipeline) string {
	if connection, _ := f.catalog.Connection(feeder.Connection); connection.Type == "kafka" { // without the key, it is just a source
		return "topic"
	}
	return "source"
}

// objectNamed returns what a name stands for, as that spells it.
func (f *martFuncs) objectNamed(name catalog.Name) (spelled catalog.Name, kind string) {
	if view, ok := f.catalog.View(name.Database, name.Table); ok {
		return view.FullName(), "view"
	}
	switch def, ok := f.catalog.Table(name.Database, name.Table); {
	case def.Mart != nil:
		return def.FullName(), "mart"
	case ok:
		return def.FullName(), "table"
	case catalog.CheckDatabaseName(name.Database) != nil:
		return name, "system table"
	}
	return name, "missing"
}
