package query

import (
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	infoschema "github.com/dolthub/go-mysql-server/sql/information_schema"
	"github.com/dolthub/go-mysql-server/sql/types"

	"tarn/catalog/plan"
)

// informationSchema is go-mysql-server's, made safe for concurrent queries and linear in the number of tables.
type informationSchema struct{ sql.Database }

func (i informationSchema) GetTableInsensitive(ctx *sql.Context, name string) (sql.Table, bool, error) {
	found, ok, err := i.Database.GetTableInsensitive(ctx, name)
	switch stock := found.(type) {
	case *infoschema.ColumnsTable:
		return &infoschema.InformationSchemaTable{TableName: stock.TableName, TableSchema: stock.TableSchema, Reader: columnsReader(stock)}, true, nil
	case *infoschema.InformationSchemaTable:
		private := *stock // binding writes to the table
		private.TableSchema = stock.TableSchema.Copy()
		for _, column := range private.TableSchema {
			if _, err := plan.FieldOf(column); err != nil {
				column.Type = types.LongText // a few tables, all empty, have types that tarn lacks
			}
		}
		return &private, true, nil
	}
	return found, ok, err
}

// columnsReader shows the stock reader one table at a time. Given all, it searches every column for each table.
func columnsReader(stock *infoschema.ColumnsTable) func(*sql.Context, sql.Catalog) (sql.RowIter, error) {
	return func(ctx *sql.Context, catalog sql.Catalog) (sql.RowIter, error) {
		var all []sql.Row
		for _, database := range catalog.AllDatabases(ctx) {
			err := sql.DBTableIter(ctx, database, func(table sql.Table) (bool, error) {
				columns := table.Schema(ctx).Copy()
				for _, column := range columns {
					column.Source, column.DatabaseSource = table.Name(), database.Name()
				}
				iter, err := stock.RowIter(ctx, narrowCatalog{catalog, narrowDatabase{database, table}}, columns)
				if err != nil {
					return false, err
				}
				rows, err := sql.RowIterToRows(ctx, iter)
				all = append(all, rows...)
				return err == nil, err
			})
			if err != nil {
				return nil, err
			}
		}
		return sql.RowsToRowIter(all...), nil
	}
}

type narrowCatalog struct {
	sql.Catalog
	only sql.Database
}

func (c narrowCatalog) AllDatabases(*sql.Context) []sql.Database { return []sql.Database{c.only} }

type narrowDatabase struct {
	sql.Database
	only sql.Table
}

func (d narrowDatabase) GetTableNames(*sql.Context) ([]string, error) {
	return []string{d.only.Name()}, nil
}

func (d narrowDatabase) GetTableInsensitive(*sql.Context, string) (sql.Table, bool, error) {
	return d.only, true, nil
}

// describesTables reports whether reading a table of information_schema visits every table of the lake.
func describesTables(name string) bool {
	return slices.Contains([]string{
		"check_constraints", "column_statistics", "columns", "columns_extensions", "key_column_usage", "referential_constraints",
		"st_geometry_columns", "statistics", "table_constraints", "table_constraints_extensions", "tables", "tables_extensions",
	}, strings.ToLower(name))
}

// listTables fixes the set of tables for the rest of the statement and fetches their summaries together.
// So neither a concurrent drop nor one unreadable table fails a listing of the others.
func (r *statement) listTables() {
	if r.tables.listed != nil {
		return
	}
	r.tables.listed = map[string]map[string]*lakeTable{}
	defs := r.engine.catalog.AllTables()
	summaries, faults := r.engine.catalog.Summaries(r.ctx, defs)
	for i, def := range defs {
		if faults[i] != nil {
			r.ctx.Warn(codeUnknown, "Table %s is left out: %v", def.FullName(), faults[i])
			continue
		}
		if r.tables.listed[def.Database] == nil {
			r.tables.listed[def.Database] = map[string]*lakeTable{}
		}
		r.tables.listed[def.Database][strings.ToLower(def.Name)] = newLakeTable(def, summaries[i])
	}
}
