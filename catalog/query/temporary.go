package query

import (
	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog"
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

func (r *statement) createTemporary(name catalog.Name, schema *batch.Schema, properties map[string]string, fill catalog.Fill) error {
	lake := r.engine.catalog
	_, isTable := lake.Table(name.Database, name.Table)
	if _, isView := lake.View(name.Database, name.Table); isTable || isView {
		return unsupported("A temporary table that hides "+name.String(), "give it another name")
	}
	_, err := lake.CreateTemporaryTable(r.ctx, r.ctx.ID(), name, schema, properties, fill)
	return err
}
