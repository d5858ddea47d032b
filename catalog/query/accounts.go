package query

import (
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
)

// Accounts returns the directory that logins are checked against.
func (e *Engine) Accounts() *access.Directory { return e.accounts }

// AccountOf returns the id of the account that a user and a host match, or nothing.
func (e *Engine) AccountOf(identity Identity) string {
	if account := e.accounts.Current().Match(identity.User, identity.Host); account != nil {
		return account.ID
	}
	return ""
}

// Authenticate reports whether a client on this machine may log in with a password.
func (e *Engine) Authenticate(user, password string) bool {
	return e.accounts.CheckPassword(e.accounts.Current().Match(user, "127.0.0.1"), password)
}

func accessHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.Show:
		return showHandler(tree)
	case *ast.ShowPrivileges:
		return showPrivileges
	case *ast.Call:
		return func(r *statement) (*Result, error) { return r.call(tree) }
	case *ast.Kill:
		return withoutResult(func(r *statement) error { return r.kill(tree) })
	}
	return nil
}
