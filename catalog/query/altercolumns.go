package query

import (
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/storage/batch"
	"tarn/storage/table"
)

func (a *alteration) schema() *batch.Schema {
	schema := &batch.Schema{}
	for _, field := range a.fields {
		schema.Fields = append(schema.Fields, field.Field)
	}
	return schema
}

// find returns where the column that now has a name is.
func (a *alteration) find(name ast.ColIdent) (int, error) {
	at := slices.IndexFunc(a.fields, func(field table.AlteredField) bool { return strings.EqualFold(field.Name, name.String()) })
	if at < 0 {
		return at, unknownColumn(name)
	}
	return at, nil
}

// original returns where the column that had a name before the statement is, or -1. So columns can swap names.
func (a *alteration) original(name ast.ColIdent) int {
	was := a.before.Schema.Index(name.String())
	return slices.IndexFunc(a.fields, func(field table.AlteredField) bool { return was >= 0 && field.ID == a.before.Schema.Fields[was].ID })
}

func unknownColumn(name ast.ColIdent) error {
	return newError(codeUnknownColumn, "Unknown column '%s' in the table", name)
}

func (a *alteration) checkColumns() error {
	names := map[string]bool{}
	for _, field := range a.fields {
		if names[strings.ToLower(field.Name)] {
			return duplicateColumn(field.Name)
		}
		names[strings.ToLower(field.Name)] = true
	}
	if len(a.fields) == 0 && len(a.before.Schema.Fields) > 0 {
		return newError(codeNoColumnLeft, "You can't delete all columns with ALTER TABLE; use DROP TABLE instead")
	}
	return nil
}

func (a *alteration) isKey(field batch.Field) bool {
	return slices.Contains(a.before.Schema.Key, a.before.Schema.IndexOfID(field.ID))
}

// applyToColumn takes the column out, and unless it is dropped, puts it back as it is to be.
func (a *alteration) applyToColumn(part *ast.DDL) (err error) {
	var field table.AlteredField
	at := len(a.fields)
	if part.ColumnAction != ast.AddStr {
		if at = a.original(part.Column); at < 0 && part.ColumnAction == ast.DropStr {
			return newError(codeNoColumnToDrop, "Can't DROP '%s'; check that column/key exists", part.Column)
		} else if at < 0 {
			return unknownColumn(part.Column)
		}
		field = a.fields[at]
		a.fields = slices.Delete(a.fields, at, at+1)
	}
	switch part.ColumnAction {
	case ast.DropStr:
		if a.isKey(field.Field) {
			return keyIsFixed()
		}
		return nil
	case ast.RenameStr:
		field.Name = part.ToColumn.String()
	case ast.AddStr:
		field, err = a.added(part.TableSpec.Columns[0])
	default:
		field.Field, err = a.modified(field.Field, part.TableSpec.Columns[0])
	}
	if err != nil {
		return err
	}
	return a.place(field, at, part.ColumnOrder)
}

func (a *alteration) place(field table.AlteredField, at int, order *ast.ColumnOrder) error {
	switch {
	case len(a.fields) == batch.MaxColumns:
		return tooManyColumns()
	case order != nil && order.First:
		at = 0
	case order != nil:
		before, err := a.find(order.AfterColumn)
		if err != nil {
			return err
		}
		at = before + 1
	}
	a.fields = slices.Insert(a.fields, at, field)
	return nil
}

func (a *alteration) added(column *ast.ColumnDefinition) (field table.AlteredField, err error) {
	if field.Field, err = a.declaredField(column, a.collation); err != nil {
		return field, err
	}
	if keyOption(column.Type) != "" {
		return field, keyIsFixed()
	}
	if field.Default != "" {
		field.Initial, err = a.evaluateDefault(field.Field)
	}
	return field, err
}

func (a *alteration) modified(old batch.Field, column *ast.ColumnDefinition) (batch.Field, error) {
	field, err := a.declaredField(column, a.collation)
	switch {
	case err != nil:
		return field, err
	case keyOption(column.Type) != "":
		return field, keyIsFixed()
	case a.isKey(old):
		if err := checkKeyCollation(field); err != nil {
			return field, err
		}
		field.NotNull = old.NotNull
	}
	return retyped(old, field)
}
