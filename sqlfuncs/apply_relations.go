package sqlfuncs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/catalog/query"
	"tarn/catalog/query/lexer"
	"tarn/ingest/alert"
	"tarn/ingest/mart"
	"tarn/sqlfuncs/manifest"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func quoteRelation(name catalog.Name) string {
	return lexer.QuoteName(name.Database) + "." + lexer.QuoteName(name.Table)
}

// newRelation returns a table, a view or a mart, whose match is called unless another kind has its name.
func (r *applyRun) newRelation(kind string, name catalog.Name, match func(context.Context) (manifest.Action, []string, error)) *applyObject {
	o := &applyObject{ref: relationRef(kind, name), uses: []applyRef{{kind: databaseKind, name: name.Database}}}
	o.match = func(ctx context.Context) (manifest.Action, []string, error) {
		if _, exists := r.catalog.Database(name.Database); !exists {
			return "", nil, fmt.Errorf("database %q %w: declare it with CREATE DATABASE", name.Database, catalog.ErrNotFound)
		}
		if found := r.kindOfRelation(name); found != "" && found != kind {
			return "", nil, fmt.Errorf("a %s has this name: drop or rename it first", found)
		}
		return match(ctx)
	}
	return o
}

func (r *applyRun) kindOfRelation(name catalog.Name) string {
	_, isView := r.catalog.View(name.Database, name.Table)
	switch def, isTable := r.catalog.Table(name.Database, name.Table); {
	case isView:
		return viewKind
	case def.Mart != nil:
		return martKind
	case isTable:
		return tableKind
	}
	return ""
}

func (r *applyRun) declareDatabase(name string) *applyObject {
	return &applyObject{ref: applyRef{kind: databaseKind, name: name}, match: func(ctx context.Context) (manifest.Action, []string, error) {
		if _, exists := r.catalog.Database(name); exists {
			return manifest.Unchanged, nil, nil
		}
		err := r.catalog.CreateDatabase(ctx, name)
		if errors.Is(err, catalog.ErrExists) { // a pipeline came first
			return manifest.Unchanged, nil, nil
		}
		return manifest.Created, nil, err
	}}
}

func (r *applyRun) declareTable(d *query.DeclaredTable) *applyObject {
	o := r.newRelation(tableKind, d.Name, func(ctx context.Context) (manifest.Action, []string, error) {
		def, exists := r.catalog.Table(d.Name.Database, d.Name.Table)
		if !exists {
			def = catalog.Table{Database: d.Name.Database, Name: d.Name.Table}
			if r.DryRun {
				return manifest.Created, nil, r.rehearsal.PlanTable(ctx, def, d.Schema, d.Properties)
			}
			_, err := r.catalog.CreateTable(ctx, def, d.Schema, d.Properties)
			return manifest.Created, nil, err
		}
		change, err := d.Compare(ctx, def)
		if err != nil || len(change.Lines) == 0 {
			return manifest.Unchanged, nil, err
		}
		if err := r.live.engine.Delegate(ctx, "", func(ctx context.Context) error { return change.CheckRows(ctx, def) }); err != nil {
			return "", nil, err
		}
		if r.DryRun {
			return manifest.Changed, change.Lines, r.rehearsal.PlanTable(ctx, def, change.Schema, change.Properties)
		}
		return manifest.Changed, change.Lines, d.Alter(ctx, def)
	})
	o.uses = append(o.uses, connectionsIn(d.Properties)...)
	return o
}

func (r *applyRun) declareView(d *query.DeclaredView) *applyObject {
	o := r.newRelation(viewKind, d.Name, func(ctx context.Context) (manifest.Action, []string, error) {
		old, exists := r.catalog.View(d.Name.Database, d.Name.Table)
		if !exists {
			return manifest.Created, nil, d.Put(ctx)
		}
		view, err := d.Bind(ctx, old)
		if err != nil || query.SameView(old, view) {
			return manifest.Unchanged, nil, err
		}
		lines := linesChanged(viewLines(old), viewLines(view))
		if len(lines) == 0 {
			lines = []string{"~ the order of its lines, or the types of its columns"}
		}
		return manifest.Changed, lines, d.Put(ctx)
	})
	o.reads, o.undo = r.sources.Named(d.Query), "DROP VIEW "+quoteRelation(d.Name)
	return o
}

func viewLines(view catalog.View) []string {
	var columns []string
	for _, column := range view.Columns {
		columns = append(columns, printName(column.Name))
	}
	security := "SQL SECURITY DEFINER"
	if view.Invoker {
		security = "SQL SECURITY INVOKER"
	}
	return append(strings.Split(view.Select, "\n"), "columns: "+strings.Join(columns, ", "), "DEFINER = "+view.Definer, security)
}

func (r *applyRun) declareMart(ctx context.Context, s *martStatement) (*applyObject, error) {
	declared := catalog.Mart{Refresh: catalog.OnChange}
	o := r.newRelation(martKind, s.name, func(ctx context.Context) (manifest.Action, []string, error) {
		return r.matchMart(ctx, s.name, declared)
	})
	if s.name.Database == "" {
		return o, errors.New("no database selected: write the mart's name as database.name, or USE one")
	}
	err := s.applyTo(ctx, &declared)
	o.reads, o.uses, o.undo = r.sources.Named(declared.Select), append(o.uses, connectionsIn(declared.Options)...), "DROP MART "+quoteRelation(s.name)
	return o, err
}

// matchMart uses ALTER MART, which keeps a pause, and rebuilds only for another query.
func (r *applyRun) matchMart(ctx context.Context, name catalog.Name, declared catalog.Mart) (manifest.Action, []string, error) {
	def, exists := r.catalog.Table(name.Database, name.Table)
	if !exists {
		def = catalog.Table{Database: name.Database, Name: name.Table, Mart: &declared}
		if r.DryRun {
			return manifest.Created, nil, r.rehearseMart(ctx, def)
		}
		return manifest.Created, nil, query.Execute(ctx, printMart(def))
	}
	old, sameQuery := *def.Mart, query.SameQuery(def.Mart.Select, declared.Select)
	if sameQuery {
		declared.Select, declared.Owner = old.Select, old.Owner
	}
	def.Mart = &declared
	lines := linesChanged(martLines(old), martLines(declared))
	if len(lines) == 0 && sameQuery {
		// What it reads may have changed under it.
		bound, err := r.engine.BindMart(ctx, old, time.Now(), nil)
		if err == nil {
			bound.Close()
		}
		return manifest.Unchanged, nil, err
	}
	if r.DryRun {
		return manifest.Changed, lines, r.rehearseMart(ctx, def)
	}
	changes, statement := optionChanges{set: declared.Options}, "ALTER MART "+quoteRelation(name)
	for option := range old.Options {
		if _, stays := declared.Options[option]; !stays {
			changes.reset = append(changes.reset, option)
		}
	}
	if !maps.Equal(old.Options, declared.Options) {
		statement += " SET (" + changes.print(hideNone) + ")"
	}
	if statement += " REFRESH " + printPolicy(&declared); !sameQuery {
		statement += " AS " + declared.Select
	}
	return manifest.Changed, lines, query.Execute(ctx, statement)
}

func martLines(def catalog.Mart) []string {
	return append(append(optionLines("", def.Options), "REFRESH "+printPolicy(&def)), strings.Split(def.Select, "\n")...)
}

// rehearseMart checks all that does not depend on rows, and gives the rehearsal the mart's columns.
func (r *applyRun) rehearseMart(ctx context.Context, def catalog.Table) error {
	checks, properties, recipients, err := mart.Needs(*def.Mart)
	if err != nil {
		return err
	}
	if err := alert.CheckRecipients(r.catalog, recipients); err != nil {
		return err
	}
	bound, err := r.engine.BindMart(ctx, *def.Mart, time.Now(), nil)
	if err != nil {
		return err
	}
	defer bound.Close()
	schema := &batch.Schema{Fields: bound.Fields}
	if err := table.CheckDefinition(schema, properties); err != nil {
		return err
	}
	if def.ID != "" {
		summary, err := r.catalog.Summary(ctx, def)
		if err != nil {
			return err
		}
		if err := query.RefuseIfColumnsRead(ctx, def, summary.Schema.Fields, schema.Fields); err != nil {
			return err
		}
	}
	if err := r.rehearsal.PlanTable(ctx, def, schema, properties); err != nil {
		return err
	}
	for _, check := range checks {
		own := quoteRelation(def.FullName())
		if err := query.Check(ctx, "WITH mart AS (SELECT * FROM "+own+") SELECT ("+check+"\n) FROM mart"); err != nil {
			return fmt.Errorf("option expect: %w", err)
		}
	}
	return nil
}
