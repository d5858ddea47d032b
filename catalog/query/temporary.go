package query

import (
	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/storage/batch"
)

// findTable returns the table that a name means to a session, which may be one of its temporary tables.
//
// Neither kind hides the other. A session could otherwise choose what another account's view reads.
func findTable(ctx *sql.Context, in *catalog.Catalog, database, table string) (catalog.Table, bool, error) {
	name := catalog.Name{Database: database, Table: table}
	def, exists := in.Table(database, table)
	temporary, isTemporary := in.TemporaryTable(ctx.ID(), name)
	switch _, isView := in.View(database, table); {
	case !isTemporary:
		return def, exists, nil
	case exists || isView:
		return catalog.Table{}, false, newError(codeTableExists, "'%s' now names more than this session's temporary table: use DROP TEMPORARY TABLE", name)
	}
	return temporary, true, nil
}

// isTemporary reports whether a name means a table of the session's own, for which it needs no privilege.
func (r *statement) isTemporary(database, table string) bool {
	def, _, _ := findTable(r.ctx, r.engine.catalog, database, table) // a name that means two tables gives neither
	return def.Temporary
}

// usableName is allowedName for a caller that goes on to findTable.
func (r *statement) usableName(needs access.Privilege, table ast.TableName) (catalog.Name, error) {
	if name, err := r.fullName(table); err != nil || r.isTemporary(name.Database, name.Table) {
		return name, err
	}
	return r.allowedName(needs, table)
}

// creatableName completes the name of a new table. A temporary one needs its own privilege instead of the others.
func (r *statement) creatableName(needs access.Privilege, create *ast.DDL) (catalog.Name, error) {
	if name, err := r.fullName(create.Table); err == nil && create.Temporary {
		return name, r.require(access.CreateTemporary, name.Database, "")
	}
	return r.allowedName(needs, create.Table)
}

func (r *statement) createTemporary(name catalog.Name, schema *batch.Schema, properties map[string]string, fill catalog.Fill) error {
	lake := r.engine.catalog
	_, isTable := lake.Table(name.Database, name.Table)
	if _, isView := lake.View(name.Database, name.Table); isTable || isView {
		return unsupported("A temporary table that hides "+name.String(), "give it another name")
	}
	_, err := lake.CreateTemporaryTable(r.ctx, r.ctx.ID(), name, schema, properties, fill)
	return err
}
