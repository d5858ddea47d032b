package query

import (
	"cmp"
	"errors"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
)

const codeNotATable = 1347

// withCodes gives the catalog's errors the codes that they have for one kind of object.
func withCodes(err error, exists, notFound, badName uint16) error {
	switch {
	case errors.Is(err, catalog.ErrExists):
		return newError(exists, "%s", err)
	case errors.Is(err, catalog.ErrNotFound):
		return newError(notFound, "%s", err)
	case errors.Is(err, catalog.ErrBadName):
		return newError(badName, "%s", err)
	}
	return err
}

// tolerate turns an expected error into a warning, for IF EXISTS and IF NOT EXISTS.
func (r *statement) tolerate(err error, allowed bool, code uint16) error {
	if failure, ok := errors.AsType[*Error](err); ok && allowed && failure.Code == code {
		r.ctx.Warn(int(code), "%s", failure.Message)
		return nil
	}
	return err
}

func (r *statement) checkDatabaseOptions(options []*ast.CharsetAndCollate) error {
	for _, option := range options {
		if err := checkOption(option.Type, option.Value); err != nil {
			return err
		}
		if storedCollation(option.Value) == foldedCollation { // as in a dump, whose tables all name their own
			r.ctx.Warn(codeUnsupported, "A database has no collation: name %s in each CREATE TABLE that is to have it", option.Value)
		}
	}
	return nil
}

// alterDatabase has nothing to store, as each option can have only the value that it has.
func (r *statement) alterDatabase(alter *ast.DBDDL) (*Result, error) {
	name := cmp.Or(alter.DBName, r.ctx.GetCurrentDatabase())
	if name == "" {
		return nil, newError(codeNoDatabase, "No database selected")
	}
	if err := r.require(access.Alter, name, ""); err != nil {
		return nil, err
	}
	if _, ok := r.engine.catalog.Database(name); !ok {
		return nil, newError(codeUnknownDatabase, "Unknown database '%s'", name)
	}
	return &Result{Affected: 1}, r.checkDatabaseOptions(alter.CharsetCollate)
}

func (r *statement) createDatabase(create *ast.DBDDL) (*Result, error) {
	if err := cmp.Or(r.require(access.Create, create.DBName, ""), r.checkDatabaseOptions(create.CharsetCollate)); err != nil {
		return nil, err
	}
	if create.IfNotExists && strings.EqualFold(create.DBName, accountsDatabase) { // as a dump of all databases starts
		r.ctx.Warn(codeDatabaseExists, "Can't create database '%s'; database exists", create.DBName)
		return &Result{}, nil
	}
	err := withCodes(r.engine.catalog.CreateDatabase(r.ctx, create.DBName), codeDatabaseExists, codeUnknown, codeBadDatabaseName)
	return &Result{Affected: 1}, r.tolerate(err, create.IfNotExists, codeDatabaseExists)
}

func (r *statement) dropDatabase(drop *ast.DBDDL) (*Result, error) {
	if err := r.require(access.Drop, drop.DBName, ""); err != nil {
		return nil, err
	}
	if err := catalog.CheckDatabaseName(drop.DBName); err != nil {
		return nil, newError(codeBadDatabaseName, "%s", err)
	}
	tables := r.engine.catalog.Tables(drop.DBName)
	for _, def := range tables {
		if err := r.refuseIfFed("drop", def); err != nil {
			return nil, err
		}
	}
	for _, pipeline := range r.engine.catalog.Pipelines() {
		if !pipeline.Paused && strings.EqualFold(pipeline.Into, drop.DBName) {
			return nil, fedError("drop database "+drop.DBName, pipeline.Name)
		}
	}
	if err := r.refuseIfDatabaseRead(drop.DBName); err != nil {
		return nil, err
	}
	err := withCodes(r.engine.catalog.DropDatabase(r.ctx, drop.DBName), codeUnknown, codeNoDatabaseToDrop, codeBadDatabaseName)
	if err == nil && strings.EqualFold(r.ctx.GetCurrentDatabase(), drop.DBName) {
		r.ctx.SetCurrentDatabase("")
	}
	return &Result{Affected: uint64(len(tables))}, r.tolerate(err, drop.IfExists, codeNoDatabaseToDrop)
}

// dropTables checks every table before it drops the first.
func (r *statement) dropTables(drop *ast.DDL) error {
	lake := r.engine.catalog
	var defs []catalog.Table
	for _, table := range drop.FromTables {
		name, err := r.fullName(table)
		if err != nil {
			return err
		}
		def, ok := lake.TemporaryTable(r.ctx.ID(), name)
		if !ok && !drop.Temporary {
			if err := r.require(access.Drop, name.Database, name.Table); err != nil {
				return err
			}
			def, ok = lake.Table(name.Database, name.Table)
		}
		if ok {
			defs, err = append(defs, def), r.refuseIfFed("drop", def)
		} else {
			err = r.tolerate(newError(codeNoTableToDrop, "Unknown table '%s'", name), drop.IfExists, codeNoTableToDrop)
		}
		if err != nil {
			return err
		}
	}
	if err := r.refuseIfTablesRead(defs); err != nil {
		return err
	}
	for _, def := range defs {
		if def.Temporary {
			lake.DropTemporaryTable(r.ctx, def)
			continue
		}
		err := withCodes(lake.DropTable(r.ctx, def.Database, def.Name), codeUnknown, codeNoTableToDrop, codeUnknown)
		if err := r.tolerate(err, drop.IfExists, codeNoTableToDrop); err != nil {
			return err
		}
	}
	return nil
}

// undropTable needs SELECT, as the rows that come back may be from before the caller had any grant.
func (r *statement) undropTable(text string) error {
	table, err := r.parseTableName(text)
	if err != nil {
		return err
	}
	name, err := r.allowedName(access.Create|access.Select, table)
	if err != nil {
		return err
	}
	if _, ok := r.engine.catalog.Database(name.Database); !ok {
		if err := r.require(access.Create, name.Database, ""); err != nil {
			return err
		}
	}
	switch err := r.engine.catalog.UndropTable(r.ctx, name); {
	case errors.Is(err, catalog.ErrExists):
		return newError(codeTableExists, "%s: rename it first", err)
	case errors.Is(err, catalog.ErrNotFound):
		return newError(codeUnknownTable, "No table '%s' was dropped within its retention", name)
	default:
		return err
	}
}

// renameTables serves RENAME TABLE and ALTER TABLE ... RENAME, for views too.
func (r *statement) renameTables(rename *ast.DDL) error {
	lake := r.engine.catalog
	var renamings []catalog.Renaming
	var fed []catalog.Table
	for i, table := range rename.FromTables {
		from, fromErr := r.allowedName(access.Alter|access.Drop, table)
		to, toErr := r.allowedName(access.Create|access.Insert, rename.ToTables[i])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		for _, name := range []catalog.Name{from, to} {
			if _, ok := lake.TemporaryTable(r.ctx.ID(), name); ok {
				return unsupported("Renaming from or to the temporary table "+name.String(), "")
			}
		}
		if _, ok := lake.Database(to.Database); !ok {
			return newError(codeUnknownDatabase, "Unknown database '%s'", to.Database)
		}
		def, _ := lake.Table(from.Database, from.Table)
		if err := r.refuseIfFed("rename", def); err != nil {
			return err
		}
		if _, _, isFed := lake.Feeder(def); isFed {
			fed = append(fed, def)
		}
		renamings = append(renamings, catalog.Renaming{From: from, To: to})
	}
	if err := r.refuseIfRenamedAway(renamings); err != nil {
		return err
	}
	if err := lake.Rename(r.ctx, renamings...); err != nil {
		return withCodes(err, codeTableExists, codeUnknownTable, codeBadTableName)
	}
	for _, def := range fed {
		r.ctx.Warn(codeInUse, "Pipeline %s finds its tables by name: when resumed it feeds %s, creating that if need be, and not the renamed table",
			def.Pipeline, def.FullName())
	}
	return nil
}

// parseTableName reads a name that is part of a statement which the grammar lacks.
func (r *statement) parseTableName(text string) (ast.TableName, error) {
	tree, _ := ast.ParseWithOptions(r.ctx, "TRUNCATE TABLE "+text, sql.LoadSqlMode(r.ctx).ParserOptions()) // a failure is reported below
	if ddl, ok := tree.(*ast.DDL); ok {
		return ddl.Table, nil
	}
	return ast.TableName{}, syntaxErrorf("one table's name must follow TABLE")
}

// allowedName completes a table's name, and checks that the caller has privileges on it.
func (r *statement) allowedName(needs access.Privilege, table ast.TableName) (catalog.Name, error) {
	name, err := r.fullName(table)
	if err != nil {
		return name, err
	}
	return name, r.require(needs, name.Database, name.Table)
}

// existingTable finds a table, or says that there is none or that it is a view.
func (r *statement) existingTable(name catalog.Name) (catalog.Table, error) {
	def, ok, err := findTable(r.ctx, r.engine.catalog, name.Database, name.Table)
	if ok || err != nil {
		return def, err
	}
	if _, isView := r.engine.catalog.View(name.Database, name.Table); isView {
		return def, newError(codeNotATable, "'%s' is not BASE TABLE", name)
	}
	return def, newError(codeUnknownTable, "Table '%s' doesn't exist", name)
}

func (r *statement) describeTable(name catalog.Name) (catalog.Table, catalog.Summary, error) {
	def, err := r.existingTable(name)
	if err != nil {
		return def, catalog.Summary{}, err
	}
	summary, err := r.engine.catalog.Summary(r.ctx, def)
	return def, summary, withCodes(err, codeUnknown, codeUnknownTable, codeUnknown)
}

// fullName completes the name of a table that is to be created or dropped.
func (r *statement) fullName(table ast.TableName) (catalog.Name, error) {
	name := catalog.Name{Database: cmp.Or(table.DbQualifier.String(), r.ctx.GetCurrentDatabase()), Table: table.Name.String()}
	if name.Database == "" {
		return name, newError(codeNoDatabase, "No database selected")
	}
	if err := catalog.CheckDatabaseName(name.Database); err != nil {
		return name, newError(codeBadDatabaseName, "%s", err)
	}
	return name, nil
}

// refuseIfFed protects a table that a running pipeline would at once put back as it was, or create again.
func (r *statement) refuseIfFed(verb string, def catalog.Table) error {
	if feeder, paused, fed := r.engine.catalog.Feeder(def); fed && !paused {
		return fedError(verb+" table "+def.FullName().String(), feeder.Name)
	}
	return nil
}

func fedError(action, pipeline string) error {
	return newError(codeInUse, "Cannot %s while pipeline %s feeds it: pause or drop the pipeline first", action, pipeline)
}

// recognizeDefinition finds the statements on tables that are tarn's own.
func recognizeDefinition(text string) (handler, error) {
	if tokens := leadingTokens(text, 2); startsWith(tokens, "UNDROP", "TABLE") {
		return withoutResult(func(r *statement) error { return r.undropTable(text[tokens[1].End():]) }), nil
	}
	return recognizeSetProperties(text)
}

func schemaHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.DBDDL:
		switch tree.Action {
		case ast.CreateStr:
			return func(r *statement) (*Result, error) { return r.createDatabase(tree) }
		case ast.AlterStr:
			return func(r *statement) (*Result, error) { return r.alterDatabase(tree) }
		case ast.DropStr:
			return func(r *statement) (*Result, error) { return r.dropDatabase(tree) }
		}
	case *ast.DDL:
		switch {
		case createsTable(tree):
			return withoutResult(func(r *statement) error { return r.createTableFrom(tree, nil, nil) })
		case tree.Action == ast.DropStr && len(tree.FromTables) > 0:
			return withoutResult(func(r *statement) error { return r.dropTables(tree) })
		case tree.Action == ast.RenameStr:
			return withoutResult(func(r *statement) error { return r.renameTables(tree) })
		}
	case *ast.AlterTable:
		return withoutResult(func(r *statement) error { return r.alterTable(tree) })
	}
	return nil
}
