package query

import (
	"maps"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	infoschema "github.com/dolthub/go-mysql-server/sql/information_schema"
	"github.com/dolthub/go-mysql-server/sql/types"
	"github.com/dolthub/vitess/go/sqltypes"

	"tarn/catalog/plan"
	"tarn/storage/batch"
)

const (
	accountsDatabase = "mysql"
	// catalogName is what MySQL calls its only catalog.
	catalogName  = "def"
	characterSet = "utf8mb4"
)

// describer returns the rows of a table that the caller may see. It may leave out those outside the scan's bounds.
type describer func(*statement, *plan.Scan) []sql.Row

// describingTable is a table of information_schema or mysql whose rows come from the catalog.
type describingTable struct {
	tableInfo
	rows describer
}

// newDescribingTable copies the columns, with text in the place of every enumeration.
func newDescribingTable(database, name string, columns sql.Schema, rows describer) *describingTable {
	columns = columns.Copy()
	for _, column := range columns {
		column.Source, column.DatabaseSource, column.Nullable, column.Default = name, database, true, nil
		if types.IsEnum(column.Type) {
			column.Type = nameType()
		}
	}
	return &describingTable{tableInfo{database: database, name: name, columns: columns}, rows}
}

func nameType() sql.Type { return types.MustCreateStringWithDefaults(sqltypes.VarChar, 255) }

func (t *describingTable) read(r *statement, scan *plan.Scan) (*batch.Batch, error) {
	rows := t.rows(r, scan)
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	return batchOf(r.ctx, t.columns, rows)
}

// informationSchema has go-mysql-server's tables and columns. It keeps their rows only where they are
// the same for everyone, since the rest would show what the caller has no grant on.
type informationSchema struct{ sql.Database }

func (i informationSchema) GetTableInsensitive(ctx *sql.Context, name string) (sql.Table, bool, error) {
	if own := scopeOf(ctx).own[name]; own != nil {
		return own, true, nil
	}
	stock, ok, err := i.Database.GetTableInsensitive(ctx, name)
	if !ok || err != nil {
		return nil, false, err
	}
	name = stock.Name()
	if rows := describerOf(name); rows != nil {
		return newDescribingTable(i.Name(), name, stock.Schema(ctx), rows), true, nil
	}
	private := &infoschema.InformationSchemaTable{TableName: name, TableSchema: stock.Schema(ctx).Copy()} // binding writes to the table
	for _, column := range private.TableSchema {
		if _, err := plan.FieldOf(column); err != nil {
			column.Type = types.LongText // a few tables, all empty, have types that tarn lacks
		}
	}
	switch name {
	case "character_sets", "collations", "collation_character_set_applicability", "engines", "keywords":
		private.Reader = stock.(*infoschema.InformationSchemaTable).Reader
	}
	return private, true, nil
}

func describerOf(table string) describer {
	switch table {
	case "schemata":
		return (*statement).schemataRows
	case "tables":
		return (*statement).tablesRows
	case "columns":
		return (*statement).columnsRows
	case "views":
		return (*statement).viewsRows
	case "statistics":
		return (*statement).statisticsRows
	case "key_column_usage":
		return (*statement).keyColumnRows
	case "table_constraints":
		return (*statement).constraintRows
	case "processlist":
		return (*statement).processRows
	case "user_privileges":
		return privilegeRows(0)
	case "schema_privileges":
		return privilegeRows(1)
	case "table_privileges":
		return privilegeRows(2)
	}
	return nil
}

// privilegeRows lists the grants on objects whose names have so many parts.
func privilegeRows(parts int) describer {
	return func(r *statement, _ *plan.Scan) (rows []sql.Row) {
		for _, account := range r.visibleAccounts() {
			grantee := "'" + account.Name.User + "'@'" + account.Name.Host + "'"
			for _, grant := range account.Grants {
				object := slices.DeleteFunc(sql.Row{grant.On.Database, grant.On.Name}, func(part any) bool { return part == "" })
				if len(object) != parts || grant.On.Procedure {
					continue
				}
				given := grant.Privileges & grant.On.Privileges()
				for _, name := range given.Names() {
					rows = append(rows, slices.Concat(sql.Row{grantee, catalogName}, object, sql.Row{name, yesOrNo(given != grant.Privileges)}))
				}
			}
		}
		return rows
	}
}

func yesOrNo(yes bool) string {
	if yes {
		return "YES"
	}
	return "NO"
}

// withAccounts adds the database mysql to a provider.
type withAccounts struct{ provider }

func (p withAccounts) Database(ctx *sql.Context, name string) (sql.Database, error) {
	if strings.EqualFold(name, accountsDatabase) {
		return accountTables{}, nil
	}
	return p.provider.Database(ctx, name)
}

func (p withAccounts) HasDatabase(ctx *sql.Context, name string) bool {
	return strings.EqualFold(name, accountsDatabase) || p.provider.HasDatabase(ctx, name)
}

// accountTables lists the accounts, without their hashes.
type accountTables struct{ noRoutines }

func (accountTables) Name() string { return accountsDatabase }

func (accountTables) tables() map[string]*describingTable {
	table := func(name, columns string, rows describer) *describingTable {
		var schema sql.Schema
		for column := range strings.FieldsSeq(columns) {
			schema = append(schema, &sql.Column{Name: column, Type: nameType()})
		}
		return newDescribingTable(accountsDatabase, name, schema, rows)
	}
	return map[string]*describingTable{
		"user":       table("user", "Host User plugin account_locked ssl_type is_role", (*statement).userRows),
		"role_edges": table("role_edges", "FROM_HOST FROM_USER TO_HOST TO_USER WITH_ADMIN_OPTION", (*statement).roleEdgeRows),
	}
}

func (a accountTables) GetTableNames(*sql.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(a.tables())), nil
}

func (a accountTables) GetTableInsensitive(_ *sql.Context, name string) (sql.Table, bool, error) {
	if table, ok := a.tables()[strings.ToLower(name)]; ok {
		return table, true, nil
	}
	return nil, false, nil
}

func (r *statement) userRows(*plan.Scan) (rows []sql.Row) {
	for _, account := range r.engine.accounts.Current().All {
		var plugin, tls string
		if !account.IsRole() {
			plugin = account.Password.Plugin
		}
		if account.NeedsTLS {
			tls = "ANY"
		}
		rows = append(rows, sql.Row{account.Name.Host, account.Name.User, plugin, yesOrNo(!account.CanLogIn())[:1], tls, yesOrNo(account.IsRole())[:1]})
	}
	return rows
}

func (r *statement) roleEdgeRows(*plan.Scan) (rows []sql.Row) {
	for _, account := range r.engine.accounts.Current().All {
		for _, role := range account.Roles {
			rows = append(rows, sql.Row{role.Host, role.User, account.Name.Host, account.Name.User, "N"})
		}
	}
	return rows
}
