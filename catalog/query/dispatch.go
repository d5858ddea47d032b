package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/planbuilder"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/query/lexer"
	"tarn/storage/batch"
)

// refuse lists the statements that may run. The others never reach go-mysql-server,
// which would answer some without effect and open the server's files for others.
func refuse(tree ast.Statement, text string) error {
	switch tree := tree.(type) {
	case ast.SelectStatement:
		if tree.GetInto() != nil {
			return unsupported("SELECT ... INTO", "")
		}
		return nil
	case *ast.Show, *ast.ShowGrants, *ast.ShowPrivileges, *ast.Set, *ast.Use, *ast.Call, *ast.Kill,
		*ast.Begin, *ast.Commit, *ast.Rollback, *ast.Savepoint, *ast.RollbackSavepoint, *ast.ReleaseSavepoint:
		return nil
	case *ast.DBDDL:
		if tree.Action != ast.AlterStr {
			return nil
		}
	case *ast.DDL:
		if createsTable(tree) || dropsTables(tree) || changesPassword(tree) {
			return nil
		}
	case *ast.Insert:
		return unsupported(strings.ToUpper(tree.Action), "")
	case *ast.Update:
		return unsupported("UPDATE", "")
	case *ast.Delete:
		return unsupported("DELETE", "")
	}
	return unsupported(statementName(text), "")
}

// statementName returns a statement's verb, and the kind of object that it acts on.
func statementName(text string) string {
	objects := strings.Fields("TABLE TABLES VIEW INDEX DATABASE SCHEMA USER ROLE TRIGGER PROCEDURE FUNCTION EVENT DATA")
	var verb string
	for token := range lexer.Tokens(text) {
		switch word := strings.ToUpper(token.Text); {
		case token.Kind != lexer.Word || word[0] <= '9':
		case verb != "" && slices.Contains(objects, word):
			return verb + " " + word
		case verb != "":
		case !slices.Contains([]string{"CREATE", "ALTER", "DROP", "RENAME", "LOAD", "LOCK", "UNLOCK"}, word):
			return word
		default:
			verb = word
		}
	}
	return verb
}

func (r *statement) execute() (*Result, error) {
	if r.ctx.Err() != nil || r.session.ctx.Err() != nil {
		return nil, interrupted()
	}
	if show, ok := r.tree.(*ast.Show); !ok || !strings.EqualFold(show.Type, "warnings") {
		r.ctx.ClearWarnings()
	}
	if r.own != nil {
		return r.runOwn(r.own.Run)
	}
	switch tree := r.tree.(type) {
	case nil:
		return &Result{}, nil // as MySQL answers a comment
	case ast.SelectStatement:
		return r.runSelect(tree)
	case *ast.Call:
		return r.call(tree)
	case *ast.Kill:
		return &Result{}, r.kill(tree)
	case *ast.DBDDL:
		if tree.Action == ast.CreateStr {
			return r.createDatabase(tree)
		}
		return r.dropDatabase(tree)
	case *ast.DDL:
		switch {
		case createsTable(tree):
			return &Result{}, r.createTable(tree)
		case dropsTables(tree):
			return &Result{}, r.dropTables(tree)
		}
		return &Result{}, r.changePassword(tree)
	}
	return r.runInRowEngine()
}

// bind resolves the names in a tree and checks the grants that it needs.
func (r *statement) bind(tree ast.Statement) (sql.Node, *sql.QueryFlags, error) {
	binder := planbuilder.New(r.ctx, r.engine.analyzer.Catalog, nil)
	if len(r.arguments) > 0 {
		binder.SetBindings(r.arguments)
	}
	return binder.BindOnly(tree, r.text, nil)
}

// authorize checks the grants of a statement that is not bound.
func (r *statement) authorize(needs ast.AuthInformation) error {
	handler := r.engine.analyzer.Catalog.AuthHandler
	return handler.HandleAuth(r.ctx, handler.NewQueryState(r.ctx), needs)
}

func (r *statement) requireAdministrator() error {
	if !r.engine.accounts().UserHasPrivileges(r.ctx, sql.NewPrivilegedOperation(sql.PrivilegeCheckSubject{}, sql.PrivilegeType_Super)) {
		return newError(codePrivilegeNeeded, "Access denied; you need the SUPER privilege for this operation")
	}
	return nil
}

func (r *statement) runOwn(run func(context.Context, Caller) (*batch.Batch, error)) (*Result, error) {
	if err := r.requireAdministrator(); err != nil {
		return nil, err
	}
	rows, err := run(r.ctx, Caller{User: r.session.identity.User, Database: r.ctx.GetCurrentDatabase()})
	if err != nil {
		return nil, err
	}
	return resultOf(rows), nil
}

func (r *statement) call(call *ast.Call) (*Result, error) {
	name, qualifier := call.ProcName.Name.Lowered(), call.ProcName.Qualifier.String()
	procedure, ok := r.engine.procedures[name]
	switch count := len(call.Params); {
	case !ok || (qualifier != "" && !strings.EqualFold(qualifier, systemDatabase)):
		return nil, newError(codeUnknownRoutine, "PROCEDURE %s does not exist; the procedures are: %s",
			call.ProcName, strings.Join(slices.Sorted(maps.Keys(r.engine.procedures)), ", "))
	case call.AsOf != nil:
		return nil, unsupported("CALL ... AS OF", "")
	case count < procedure.minArgs:
		return nil, newError(codeArgumentCount, "Incorrect number of arguments for PROCEDURE %s; expected at least %d, got %d", name, procedure.minArgs, count)
	case count > procedure.maxArgs:
		return nil, newError(codeArgumentCount, "Incorrect number of arguments for PROCEDURE %s; expected at most %d, got %d", name, procedure.maxArgs, count)
	}
	args := make([]string, len(call.Params))
	for i, param := range call.Params {
		if args[i], ok = r.constant(param); !ok {
			return nil, newError(codeWrongArguments, "Argument %d of %s must be a quoted string or a number", i+1, name)
		}
	}
	return r.runOwn(func(ctx context.Context, caller Caller) (*batch.Batch, error) {
		return procedure.run(ctx, caller, args)
	})
}
