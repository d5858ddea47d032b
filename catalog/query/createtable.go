package query

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	gmsplan "github.com/dolthub/go-mysql-server/sql/plan"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func createsTable(ddl *ast.DDL) bool {
	return ddl.Action == ast.CreateStr && (ddl.TableSpec != nil || ddl.OptSelect != nil || ddl.OptLike != nil)
}

func (r *statement) createTable(create *ast.DDL) error {
	name, err := r.fullName(create.Table)
	if err != nil {
		return err
	}
	if err := checkDefinition(create); err != nil {
		return err
	}
	for _, property := range slices.Sorted(maps.Keys(r.properties)) {
		if err := table.CheckProperty(property, r.properties[property]); err != nil {
			return err
		}
	}
	bound, _, err := r.bind(create)
	if err != nil {
		return err
	}
	schema, err := schemaOf(bound.(*gmsplan.CreateTable).PkSchema())
	if err != nil {
		return err
	}
	_, err = r.engine.catalog.CreateTable(r.ctx, catalog.Table{Database: name.Database, Name: name.Table}, schema, r.properties)
	return r.tolerate(withCodes(err, codeTableExists, codeUnknownDatabase, codeBadTableName), create.IfNotExists, codeTableExists)
}

func schemaOf(declared sql.PrimaryKeySchema) (*batch.Schema, error) {
	schema := &batch.Schema{Key: declared.PkOrdinals}
	for _, column := range declared.Schema {
		if text, ok := column.Type.(sql.StringType); ok && text.Collation() != sql.Collation_binary { // NVARCHAR brings its own
			if err := checkOption("collate", text.Collation().Name()); err != nil {
				return nil, err
			}
		}
		field, err := plan.FieldOf(column)
		if err != nil {
			return nil, newError(codeUnsupported, "%s", AsError(err))
		}
		field.NotNull = field.NotNull || column.PrimaryKey
		schema.Fields = append(schema.Fields, field)
	}
	return schema, nil
}

// checkDefinition refuses whatever a table would not honour. It removes the character
// sets that it allows, because the binder would give them a case-insensitive collation.
func checkDefinition(create *ast.DDL) error {
	spec := create.TableSpec
	switch {
	case create.Temporary:
		return unsupported("CREATE TEMPORARY TABLE", "")
	case create.OptSelect != nil:
		return unsupported("CREATE TABLE ... AS SELECT", "")
	case create.OptLike != nil:
		return unsupported("CREATE TABLE ... LIKE", "")
	case spec.PartitionOpt != nil:
		return unsupported("PARTITION BY", "")
	case len(spec.Columns) > batch.MaxColumns:
		return newError(codeUnknown, "A table can have at most %d columns", batch.MaxColumns)
	case len(spec.Constraints) > 0:
		if _, foreign := spec.Constraints[0].Details.(*ast.ForeignKeyDefinition); foreign {
			return unsupported("FOREIGN KEY", "")
		}
		return unsupported("CHECK", "")
	}
	for _, option := range spec.TableOpts {
		if err := checkOption(option.Name, option.Value); err != nil {
			return err
		}
	}
	spec.TableOpts = nil

	names, keys := map[string]bool{}, len(spec.Indexes)
	for _, column := range spec.Columns {
		if names[column.Name.Lowered()] {
			return newError(codeDuplicateColumn, "Duplicate column name '%s'", column.Name)
		}
		names[column.Name.Lowered()] = true
		if feature := ignoredFeature(column.Type); feature != "" {
			return unsupported(feature+" (column "+column.Name.String()+")", "")
		}
		if err := cmp.Or(checkOption("character set", column.Type.Charset), checkOption("collate", column.Type.Collate)); err != nil {
			return err
		}
		column.Type.Charset, column.Type.Collate, column.Type.BinaryCollate = "", "", false
		if keyOption(column.Type) != "" {
			keys++
		}
	}
	for _, index := range spec.Indexes {
		if err := checkKey(index, names); err != nil {
			return err
		}
	}
	if keys > 1 {
		return newError(codeManyPrimaryKeys, "Multiple primary key defined")
	}
	return nil
}

// keyOption returns a column's KEY, PRIMARY KEY or UNIQUE, whose constants the parser does not export.
func keyOption(column ast.ColumnType) string {
	return strings.ToUpper(strings.TrimSpace(ast.String(&ast.ColumnType{KeyOpt: column.KeyOpt})))
}

func ignoredFeature(column ast.ColumnType) string {
	_, defaultsToNull := column.Default.(*ast.NullVal)
	switch key := keyOption(column); {
	case bool(column.Autoincrement), strings.EqualFold(column.Type, "serial"):
		return "AUTO_INCREMENT"
	case key != "" && key != "KEY" && key != "PRIMARY KEY":
		return key
	case column.Default != nil && (!defaultsToNull || bool(column.NotNull)):
		return "DEFAULT"
	case column.OnUpdate != nil:
		return "ON UPDATE"
	case column.GeneratedExpr != nil:
		return "GENERATED ALWAYS AS"
	case column.ForeignKeyDef != nil:
		return "FOREIGN KEY"
	case column.Constraint != nil:
		return "CHECK"
	case column.Comment != nil:
		return "COMMENT"
	case bool(column.Zerofill):
		return "ZEROFILL"
	case len(column.EnumValues) > 0: // as text they would sort in another order
		return strings.ToUpper(column.Type)
	}
	return ""
}

func checkKey(index *ast.IndexDefinition, columns map[string]bool) error {
	switch {
	case index.Info.Unique && !index.Info.Primary:
		return unsupported("UNIQUE", "")
	case !index.Info.Primary:
		return unsupported("A secondary INDEX", "")
	case len(index.Options) > 0:
		return unsupported("An option of the PRIMARY KEY", "")
	}
	seen := map[string]bool{}
	for _, part := range index.Fields {
		switch name := part.Column.Lowered(); {
		case part.Expression != nil || part.Length != nil:
			return unsupported("A PRIMARY KEY on a prefix or an expression", "")
		case !columns[name]:
			return newError(codeUnknownKeyColumn, "Key column '%s' doesn't exist in table", part.Column)
		case seen[name]:
			return newError(codeDuplicateColumn, "Duplicate column name '%s'", part.Column)
		default:
			seen[name] = true
		}
	}
	return nil
}

// checkOption allows the options of a database, table or column that only say what is so anyway.
func checkOption(name, value string) error {
	allowed := map[string][]string{
		"engine":        {"innodb"}, // what SHOW CREATE TABLE prints for clients that parse it
		"character set": {"utf8mb4"},
		"charset":       {"utf8mb4"},
		"collate":       {"utf8mb4_0900_bin", "utf8mb4_bin"},
	}[strings.ToLower(name)]
	switch {
	case allowed == nil:
		return unsupported("Option "+strings.ToUpper(name), "")
	case value != "" && !slices.Contains(allowed, strings.ToLower(value)):
		return unsupported(strings.ToUpper(name)+" "+value, "use "+allowed[0])
	}
	return nil
}
