package query

import (
	"cmp"
	"errors"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
)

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

func (r *statement) createDatabase(create *ast.DBDDL) (*Result, error) {
	if err := r.authorize(create.Auth); err != nil {
		return nil, err
	}
	for _, option := range create.CharsetCollate {
		if err := checkOption(option.Type, option.Value); err != nil {
			return nil, err
		}
	}
	err := withCodes(r.engine.catalog.CreateDatabase(r.ctx, create.DBName), codeDatabaseExists, codeUnknown, codeBadDatabaseName)
	return &Result{Affected: 1}, r.tolerate(err, create.IfNotExists, codeDatabaseExists)
}

func (r *statement) dropDatabase(drop *ast.DBDDL) (*Result, error) {
	if err := r.authorize(drop.Auth); err != nil {
		return nil, err
	}
	if err := catalog.CheckDatabaseName(drop.DBName); err != nil {
		return nil, newError(codeBadDatabaseName, "%s", err)
	}
	tables := r.engine.catalog.Tables(drop.DBName)
	for _, def := range tables {
		if err := r.refuseIfFed(def); err != nil {
			return nil, err
		}
	}
	for _, pipeline := range r.engine.catalog.Pipelines() {
		if !pipeline.Paused && strings.EqualFold(pipeline.Into, drop.DBName) {
			return nil, fedError("database "+drop.DBName, pipeline.Name)
		}
	}
	err := withCodes(r.engine.catalog.DropDatabase(r.ctx, drop.DBName), codeUnknown, codeNoDatabaseToDrop, codeBadDatabaseName)
	if err == nil && strings.EqualFold(r.ctx.GetCurrentDatabase(), drop.DBName) {
		r.ctx.SetCurrentDatabase("")
	}
	return &Result{Affected: uint64(len(tables))}, r.tolerate(err, drop.IfExists, codeNoDatabaseToDrop)
}

func dropsTables(ddl *ast.DDL) bool {
	return ddl.Action == ast.DropStr && len(ddl.FromTables) > 0 && !ddl.Temporary
}

// dropTables checks every table before it drops the first.
func (r *statement) dropTables(drop *ast.DDL) error {
	var defs []catalog.Table
	for _, table := range drop.FromTables {
		name, err := r.fullName(table)
		if err != nil {
			return err
		}
		def, ok := r.engine.catalog.Table(name.Database, name.Table)
		if ok {
			defs = append(defs, def)
			err = cmp.Or(r.authorize(drop.Auth), r.refuseIfFed(def))
		} else {
			err = r.tolerate(newError(codeNoTableToDrop, "Unknown table '%s'", name), drop.IfExists, codeNoTableToDrop)
		}
		if err != nil {
			return err
		}
	}
	for _, def := range defs {
		err := withCodes(r.engine.catalog.DropTable(r.ctx, def.Database, def.Name), codeUnknown, codeNoTableToDrop, codeUnknown)
		if err := r.tolerate(err, drop.IfExists, codeNoTableToDrop); err != nil {
			return err
		}
	}
	return nil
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

// refuseIfFed protects a table that a running pipeline would at once create again.
func (r *statement) refuseIfFed(def catalog.Table) error {
	pipeline, err := r.engine.catalog.Pipeline(def.Pipeline)
	if errors.Is(err, catalog.ErrNotFound) || pipeline.Paused || pipeline.Tables[strings.ToLower(def.Name)].Paused {
		return nil
	}
	return cmp.Or(err, fedError("table "+def.FullName().String(), pipeline.Name))
}

func fedError(object, pipeline string) error {
	return newError(codeInUse, "Cannot drop %s while pipeline %s feeds it: pause or drop the pipeline first", object, pipeline)
}

func schemaHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.DBDDL:
		switch tree.Action {
		case ast.CreateStr:
			return func(r *statement) (*Result, error) { return r.createDatabase(tree) }
		case ast.DropStr:
			return func(r *statement) (*Result, error) { return r.dropDatabase(tree) }
		}
	case *ast.DDL:
		switch {
		case createsTable(tree):
			return withoutResult(func(r *statement) error { return r.createTable(tree) })
		case dropsTables(tree):
			return withoutResult(func(r *statement) error { return r.dropTables(tree) })
		}
	}
	return nil
}
