package query

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/types"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan"
	"tarn/storage/batch"
)

const (
	codeCommentTooLong = 1629

	// commentLengthMax is MySQL's limit for a column, in characters.
	commentLengthMax = 1024
)

// fieldsOf returns the fields that hold a result's columns.
func fieldsOf(results []Column) ([]batch.Field, error) {
	if len(results) > batch.MaxColumns {
		return nil, tooManyColumns()
	}
	fields, names := make([]batch.Field, len(results)), map[string]bool{}
	for i, result := range results {
		if names[strings.ToLower(result.Name)] {
			return nil, duplicateColumn(result.Name)
		}
		names[strings.ToLower(result.Name)] = true
		// The length and nullability that a computed column reports are for display, and bind no value.
		computed := result.OriginalName == ""
		column := &sql.Column{Name: result.Name, Type: result.Type, Nullable: result.Nullable || computed}
		switch {
		case computed && types.IsBinaryType(result.Type) && !types.IsJSON(result.Type):
			column.Type = types.LongBlob
		case computed && types.IsTextOnly(result.Type), result.Type == types.Null:
			column.Type = types.CreateLongText(collationOf(result.Type))
		}
		var err error
		if fields[i], err = plan.FieldOf(column); err != nil {
			return nil, newError(codeUnsupported, "%s", AsError(err))
		}
	}
	return fields, nil
}

// declaredField returns the field that a column's definition describes, or refuses what that would not honour.
func (r *statement) declaredField(column *ast.ColumnDefinition, collation sql.CollationID) (field batch.Field, err error) {
	name, definition := column.Name.String(), column.Type
	if feature := ignoredFeature(definition); feature != "" {
		return field, unsupported(feature+" (column "+name+")", "")
	}
	declared, err := declaredType(definition, collation)
	if err != nil {
		return field, err
	}
	if field, err = plan.FieldOf(&sql.Column{Name: name, Type: declared, Nullable: !bool(definition.NotNull)}); err != nil {
		return field, newError(codeUnsupported, "%s", AsError(err))
	}
	if definition.Comment != nil {
		if field.Comment = string(definition.Comment.Val); utf8.RuneCountInString(field.Comment) > commentLengthMax {
			return field, newError(codeCommentTooLong, "Comment for field '%s' is too long (max = %d)", name, commentLengthMax)
		}
	}
	field.Default, err = defaultText(field, definition.Default)
	return field, err
}

// declaredType gives text the table's collation unless it names its own.
func declaredType(definition ast.ColumnType, collation sql.CollationID) (sql.Type, error) {
	if err := cmp.Or(checkOption("character set", definition.Charset), checkOption("collate", definition.Collate)); err != nil {
		return nil, err
	}
	if definition.Collate != "" || definition.BinaryCollate {
		collation = storedCollation(definition.Collate)
	}
	// Left in, the allowed character sets would bring a case-insensitive collation.
	definition.Charset, definition.Collate, definition.BinaryCollate = "", "", false
	declared, err := plan.DeclaredType(&definition)
	if err != nil || !types.IsTextOnly(declared) {
		return declared, err
	}
	if own := declared.(sql.StringType).Collation(); own != sql.Collation_Unspecified { // NVARCHAR brings its own
		return declared, checkOption("collate", own.Name())
	}
	definition.Collate = collation.Name()
	return types.ColumnTypeToType(&definition)
}

// keyOption returns a column's KEY, PRIMARY KEY or UNIQUE, whose constants the parser does not export.
func keyOption(column ast.ColumnType) string {
	return strings.ToUpper(strings.TrimSpace(ast.String(&ast.ColumnType{KeyOpt: column.KeyOpt})))
}

func ignoredFeature(column ast.ColumnType) string {
	switch key := keyOption(column); {
	case bool(column.Autoincrement), strings.EqualFold(column.Type, "serial"):
		return "AUTO_INCREMENT"
	case key != "" && key != "KEY" && key != "PRIMARY KEY":
		return key
	case column.OnUpdate != nil:
		return "ON UPDATE"
	case column.GeneratedExpr != nil:
		return "GENERATED ALWAYS AS"
	case column.ForeignKeyDef != nil:
		return "FOREIGN KEY"
	case column.Constraint != nil:
		return "CHECK"
	case bool(column.Zerofill):
		return "ZEROFILL"
	case len(column.EnumValues) > 0: // as text they would sort in another order
		return strings.ToUpper(column.Type)
	}
	return ""
}

func duplicateColumn(name string) error {
	return newError(codeDuplicateColumn, "Duplicate column name '%s'", name)
}

func tooManyColumns() error {
	return newError(codeUnknown, "A table can have at most %d columns", batch.MaxColumns)
}
