package sqlfuncs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query"
	"tarn/ingest/mart"
	"tarn/storage/batch"
)

// martFuncs is the SQL of marts.
type martFuncs struct {
	catalog *catalog.Catalog
	marts   *mart.Manager
}

// RegisterMarts teaches an engine the statements on marts, CALL refresh, tarn.marts and tarn.lineage.
func RegisterMarts(engine *query.Engine, marts *mart.Manager) {
	f := &martFuncs{catalog: marts.Catalog, marts: marts}
	engine.RegisterStatements(func(text string) (query.Statement, string, error) {
		parsed, err := parseMart(text)
		if parsed == nil || err != nil {
			return nil, "", err
		}
		return boundMartStatement{parsed, f}, "", nil
	})
	engine.RegisterProcedure("refresh", 1, 2, f.refresh)
	engine.RegisterSystemTable("marts", newMartRows().Schema, func(ctx context.Context) (*batch.Batch, error) { return f.martRows(ctx, ""), nil })
	engine.RegisterSystemTable("lineage", newLineageRows().Schema, f.lineageRows)
}

type boundMartStatement struct {
	*martStatement
	funcs *martFuncs
}

func (b boundMartStatement) Redacted() string { return b.text }

// GuardsItself lets anyone run the statement, within their grants.
func (boundMartStatement) GuardsItself() {}

func (b boundMartStatement) Run(ctx context.Context, caller query.Caller) (*batch.Batch, error) {
	s, f := *b.martStatement, b.funcs
	if s.verb == martShowAll {
		return f.martRows(ctx, s.name.Database), nil
	}
	if s.name.Database = cmp.Or(s.name.Database, caller.Database); s.name.Database == "" {
		return nil, &query.Error{Code: 1046, State: "3D000", Message: "No database selected"}
	}
	switch s.verb {
	case martCreate:
		return nil, f.create(ctx, &s)
	case martExplain:
		return f.explain(ctx, &s)
	}
	needs := map[string]access.Privilege{martAlter: access.Alter, martDrop: access.Drop, martShowCreate: access.ShowView}[s.verb]
	def, err := f.find(ctx, s.name, needs)
	switch {
	case s.ifExists && errors.Is(err, catalog.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case s.verb == martAlter:
		return nil, f.alter(ctx, &s, def)
	case s.verb == martShowCreate:
		return newRows(text("Mart"), text("Create Mart")).add(def.Name, printMart(def)).Batch, nil
	}
	if err := query.RefuseIfRead(ctx, "drop", def.FullName()); err != nil {
		return nil, err
	}
	return nil, f.marts.Drop(ctx, def)
}

// mayOnMart fails unless the caller has privileges on a mart, or owns it and may still create it.
func mayOnMart(ctx context.Context, def catalog.Table, name catalog.Name, needs access.Privilege) error {
	if def.Mart != nil && def.Mart.Owner == query.AccountName(ctx) && query.Require(ctx, access.Create, name.Database, name.Table) == nil {
		return nil
	}
	return query.Require(ctx, needs, name.Database, name.Table)
}

func (f *martFuncs) find(ctx context.Context, name catalog.Name, needs access.Privilege) (catalog.Table, error) {
	def, exists := f.catalog.Table(name.Database, name.Table)
	if err := mayOnMart(ctx, def, name, needs); err != nil {
		return def, err
	}
	if _, isView := f.catalog.View(name.Database, name.Table); isView || exists && def.Mart == nil {
		return def, fmt.Errorf("%s is not a mart", name)
	} else if !exists {
		return def, fmt.Errorf("mart %q %w", name, catalog.ErrNotFound)
	}
	return def, nil
}

// applyTo edits a definition as the statement says. Whoever gives the query becomes the owner.
func (s *martStatement) applyTo(ctx context.Context, def *catalog.Mart) (err error) {
	def.Options = s.options.applyTo(def.Options)
	if s.refresh != "" {
		def.Refresh, def.Schedule = s.refresh, s.schedule
	}
	if s.paused != nil {
		def.Paused = *s.paused
	}
	if s.query != "" {
		def.Owner = query.AccountName(ctx)
		if def.Select, err = query.SelfContained(ctx, s.query); err != nil {
			return err
		}
	}
	timeout, err := mart.Timeout(*def)
	if _, setsTimeout := s.options.set["timeout"]; err == nil && timeout > mart.DefaultTimeout && (setsTimeout || s.query != "") && !isAdministrator(ctx) {
		return fmt.Errorf("only an administrator can give a mart a timeout above %s", mart.DefaultTimeout)
	}
	return err
}

func (f *martFuncs) create(ctx context.Context, s *martStatement) error {
	if err := query.Require(ctx, access.Create, s.name.Database, s.name.Table); err != nil {
		return err
	}
	def := catalog.Mart{Refresh: catalog.OnChange}
	if err := s.applyTo(ctx, &def); err != nil {
		return err
	}
	old, err := f.find(ctx, s.name, 0)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return f.marts.Create(ctx, s.name, def)
	case err == nil && s.ifNotExists:
		return nil
	case err == nil && s.orReplace:
		return f.replace(ctx, old, def)
	case s.orReplace:
		return err
	}
	return &query.Error{Code: 1050, State: "42S01", Message: fmt.Sprintf("%s already exists", s.name)}
}

func (f *martFuncs) replace(ctx context.Context, old catalog.Table, def catalog.Mart) error {
	if err := mayOnMart(ctx, old, old.FullName(), access.Create|access.Drop); err != nil {
		return err
	}
	return f.marts.Replace(ctx, old, def, func(before, after []batch.Field) error {
		return query.RefuseIfColumnsRead(ctx, old, before, after)
	})
}

func (f *martFuncs) alter(ctx context.Context, s *martStatement, old catalog.Table) error {
	if s.query == "" {
		return f.marts.Alter(ctx, old, func(def *catalog.Mart) error { return s.applyTo(ctx, def) })
	}
	def := *old.Mart
	if err := s.applyTo(ctx, &def); err != nil {
		return err
	}
	return f.replace(ctx, old, def)
}

func (f *martFuncs) explain(ctx context.Context, s *martStatement) (*batch.Batch, error) {
	def := catalog.Table{Database: s.name.Database, Name: s.name.Table, Mart: &catalog.Mart{Refresh: catalog.OnChange}}
	var err error
	if s.query == "" {
		def, err = f.find(ctx, s.name, access.ShowView)
	} else {
		err = s.applyTo(ctx, def.Mart)
	}
	if err != nil {
		return nil, err
	}
	forecasts, err := f.marts.Explain(ctx, def)
	result := newRows(text("input"), text("method"), text("reason"))
	for _, forecast := range forecasts {
		input := forecast.Input.String()
		if forecast.Input == (catalog.Name{}) {
			input = "the clock"
		} else if !mayRead(ctx, forecast.Input.Database, forecast.Input.Table) {
			input = "a hidden table"
		}
		result.add(input, forecast.Method, forecast.Reason)
	}
	return result.Batch, err
}

func seconds(name string) batch.Field { return batch.Field{Name: name, Type: batch.DecimalOf(12, 3)} }

func (f *martFuncs) refresh(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	full := len(args) > 1
	if full && !strings.EqualFold(args[1], string(mart.Full)) {
		return nil, fmt.Errorf("the second argument of refresh can only be 'full', not %.40q", args[1])
	}
	name, err := parseTableName(args[0], caller.Database)
	if err != nil {
		return nil, err
	}
	def, err := f.find(ctx, name, access.Alter)
	if err != nil {
		return nil, err
	}
	results, err := f.marts.Refresh(ctx, def, full, func(under catalog.Table) bool {
		return mayOnMart(ctx, under, under.FullName(), access.Alter) == nil
	})
	rows := newRows(text("mart"), text("method"), number("rows_changed"), seconds("seconds"), text("reason"))
	for i, r := range results {
		if i == len(results)-1 || mayRead(ctx, r.Mart.Database, r.Mart.Table) {
			rows.add(r.Mart, r.Method, r.RowsChanged, r.Took.Milliseconds(), r.Reason)
		}
	}
	return rows.Batch, err
}

func newMartRows() rows {
	return newRows(text("table_schema"), text("table_name"), text("refresh"), text("state"), text("owner"), moment("refreshed_at"),
		moment("behind_since"), moment("due_at"), text("method"), number("rows_changed"), seconds("seconds"), text("reason"), text("error"))
}

// martRows lists the marts that the caller may read, of one database or of all.
func (f *martFuncs) martRows(ctx context.Context, database string) *batch.Batch {
	result := newMartRows()
	for _, s := range f.marts.Statuses() {
		def := s.Table
		if database != "" && !strings.EqualFold(database, def.Database) || !mayRead(ctx, def.Database, def.Name) {
			continue
		}
		var changed, took any
		if s.Last.Method != "" {
			changed, took = s.Last.RowsChanged, int64(s.Last.Took/time.Millisecond)
		}
		result.add(def.Database, def.Name, printPolicy(def.Mart), martState(s), def.Mart.Owner, s.Checked,
			s.Behind, s.Due, s.Last.Method, changed, took, s.Last.Reason, s.Failure)
	}
	return result.Batch
}

func martState(s mart.Status) string {
	switch {
	case s.Table.Mart.Paused:
		return "paused"
	case s.Failure != nil:
		return "failed"
	case !s.Behind.IsZero():
		return "behind"
	}
	return "current"
}
