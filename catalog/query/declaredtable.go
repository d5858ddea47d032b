package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/query/lexer"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// DeclaredTable is a CREATE TABLE, read.
type DeclaredTable struct {
	Name       catalog.Name
	Schema     *batch.Schema
	Properties map[string]string
}

func (r *statement) declaredTable(create *ast.DDL) (d *DeclaredTable, err error) {
	d = &DeclaredTable{Properties: map[string]string{}}
	if d.Name, err = r.fullName(create.Table); err != nil {
		return nil, err
	}
	if create.Temporary || create.OptLike != nil || create.OptSelect != nil {
		return d, unsupported("Applying a CREATE TABLE with TEMPORARY, LIKE or AS SELECT", "list the columns, or declare a mart")
	}
	if d.Schema, err = r.schemaOf(create.TableSpec, nil, d.Properties); err != nil {
		return d, err
	}
	maps.Copy(d.Properties, r.properties)
	return d, table.CheckDefinition(d.Schema, d.Properties)
}

// TableChange is what it takes to make a table as it is declared.
type TableChange struct {
	// Lines show the difference, and are empty if there is none.
	Lines []string
	// Schema and Properties are the table's afterwards.
	Schema     *batch.Schema
	Properties map[string]string
	// required names the columns that become NOT NULL with no value for the rows that have none. An empty name is a new column.
	required []string
}

// Compare finds the change, or why it is not safe, and makes none. ctx is a Delegate's.
func (d *DeclaredTable) Compare(ctx context.Context, def catalog.Table) (TableChange, error) {
	r := statementOf(ctx)
	summary, err := r.engine.catalog.Summary(ctx, def)
	if err != nil {
		return TableChange{}, err
	}
	a := &alteration{statement: r, before: &table.Snapshot{Schema: summary.Schema, Properties: summary.Properties}, properties: map[string]string{}}
	change, err := a.become(d, def)
	if err != nil || len(change.Lines) == 0 {
		return change, err
	}
	return change, cmp.Or(a.checkPipeline(def), a.checkMarts(def))
}

// CheckRows fails if the rows that a table has now would refuse the change. ctx is a Delegate's, on the engine that has them.
func (c TableChange) CheckRows(ctx context.Context, def catalog.Table) error {
	for _, column := range c.required {
		text, fault := "SELECT 1 FROM "+lexer.QuoteName(def.Database)+"."+lexer.QuoteName(def.Name), "a new NOT NULL column needs a DEFAULT, as the table has rows"
		if column != "" {
			text, fault = text+" WHERE "+lexer.QuoteName(column)+" IS NULL", "column "+column+" holds NULL, so it cannot become NOT NULL: update those rows first"
		}
		found, err := statementOf(ctx).hasRows(text + " LIMIT 1")
		if err != nil {
			return err
		} else if found {
			return newError(codeNullInColumn, "%s", fault)
		}
	}
	return nil
}

func (r *statement) hasRows(text string) (bool, error) {
	result, err := r.session.Query(r.ctx, text)
	if err != nil {
		return false, err
	}
	defer result.Close()
	rows, err := result.Next()
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && rows.Len() > 0, err
}

// Alter makes the change in one commit. ctx is a Delegate's.
func (d *DeclaredTable) Alter(ctx context.Context, def catalog.Table) error {
	name := ast.TableName{DbQualifier: ast.NewTableIdent(def.Database), Name: ast.NewTableIdent(def.Name)}
	return statementOf(ctx).alter(name, func(a *alteration) error {
		_, err := a.become(d, def)
		return err
	})
}

// become edits the definition into the declared one, unless that could lose a value. What a pipeline
// has made of its table is no difference: further columns, wider types, their order, and its properties.
func (a *alteration) become(d *DeclaredTable, def catalog.Table) (change TableChange, err error) {
	old, fed := a.before.Schema, def.Pipeline != ""
	if !slices.EqualFunc(old.KeyNames(), d.Schema.KeyNames(), strings.EqualFold) && (!fed || len(d.Schema.Key) > 0) {
		return change, keyIsFixed()
	}
	a.fields = nil
	for _, was := range old.Fields {
		if fed {
			a.fields = append(a.fields, table.AlteredField{Field: was})
		} else if d.Schema.Index(was.Name) < 0 {
			return change, fmt.Errorf("the table has column %s, which is not declared, and apply never drops data: declare it, or use ALTER TABLE to drop or rename it", was.Name)
		}
	}
	var order []int
	for _, declared := range d.Schema.Fields {
		at := old.Index(declared.Name)
		field, err := a.becomeColumn(declared, at, fed, &change)
		switch {
		case err != nil:
			return change, err
		case at >= 0 && fed:
			a.fields[at] = field
			continue
		case at >= 0:
			order = append(order, at)
		}
		a.fields = append(a.fields, field)
	}
	if !slices.IsSorted(order) {
		change.Lines = append(change.Lines, "~ the order of the columns")
	}
	change.Schema = a.schema()
	for _, name := range old.KeyNames() {
		change.Schema.Key = append(change.Schema.Key, change.Schema.Index(name))
	}
	return change, a.becomeProperties(d, def, &change)
}

func (a *alteration) becomeColumn(declared batch.Field, at int, fed bool, change *TableChange) (field table.AlteredField, err error) {
	text := func(field batch.Field) string { return columnText(field, tableCollation(nil)) }
	if at < 0 {
		change.Lines = append(change.Lines, "+ "+text(declared))
		if field.Field = declared; declared.Default != "" {
			field.Initial, err = a.evaluateDefault(declared)
		} else if declared.NotNull {
			change.required = append(change.required, "")
		}
		return field, err
	}
	was := a.before.Schema.Fields[at]
	if declared.Name = was.Name; slices.Contains(a.before.Schema.Key, at) {
		declared.NotNull = was.NotNull
	}
	if fed {
		if _, notWider := retyped(declared, was); notWider == nil {
			declared.Type, declared.Declared = was.Type, was.Declared
		}
		declared.NotNull = declared.NotNull && was.NotNull
	}
	if text(declared) == text(was) {
		return table.AlteredField{Field: was}, nil
	}
	change.Lines = append(change.Lines, "- "+text(was), "+ "+text(declared))
	if declared.NotNull && !was.NotNull {
		change.required = append(change.required, was.Name)
	}
	field.Field, err = retyped(was, declared)
	return field, err
}

func (a *alteration) becomeProperties(d *DeclaredTable, def catalog.Table, change *TableChange) error {
	const storage = "storage"
	defaults := map[string]string{"retention": "7d", "delete_horizon": "1d", storage: "merge_on_read", table.CollationProperty: tableCollation(nil).Name()}
	feeder, _, _ := a.engine.catalog.Feeder(def)
	change.Properties = map[string]string{}
	maps.Copy(change.Properties, a.before.Properties)
	maps.Copy(change.Properties, d.Properties)
	for _, name := range slices.Sorted(maps.Keys(change.Properties)) {
		was, now := cmp.Or(a.before.Properties[name], defaults[name]), cmp.Or(d.Properties[name], defaults[name])
		_, declared := d.Properties[name]
		fromFeeder := feeder.Options[name] != "" || feeder.Tables[strings.ToLower(def.Name)].Options[name] != ""
		if was == now || !declared && fromFeeder || name == storage && strings.EqualFold(was, now) {
			continue
		}
		if name == storage {
			return fmt.Errorf("storage can be set only when a table is created, and this one has %s", was)
		}
		a.properties[name], change.Properties[name] = now, now
		change.Lines = append(change.Lines, "- "+name+" = "+quoteText(was), "+ "+name+" = "+quoteText(now))
	}
	return nil
}
