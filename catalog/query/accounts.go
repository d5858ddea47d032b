package query

import (
	"context"
	"crypto/sha1"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/mysql_db"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/query/lexer"
)

const (
	rootUser = "root"
	anyHost  = "%"
)

func (e *Engine) accounts() *mysql_db.MySQLDb { return e.analyzer.Catalog.MySQLDb }

type accountStore struct{ catalog *catalog.Catalog }

func (s accountStore) Persist(ctx *sql.Context, state []byte) error {
	return s.catalog.SetAccounts(ctx, state)
}

func (e *Engine) loadAccounts(rootPassword string) error {
	ctx, accounts := sql.NewContext(context.Background()), e.accounts()
	accounts.SetEnabled(true)
	accounts.SetPersister(accountStore{e.catalog})
	if state := e.catalog.Accounts(); len(state) > 0 {
		return accounts.LoadData(ctx, slices.Clone(state))
	}
	if rootPassword == "" {
		return errors.New("root needs a password")
	}
	editor := accounts.Editor()
	defer editor.Close()
	accounts.AddSuperUser(editor, rootUser, anyHost, rootPassword)
	// LoadData does not restore the accounts that are marked as built in.
	root, _ := editor.GetUser(mysql_db.UserPrimaryKey{User: rootUser, Host: anyHost})
	root.IsSuperUser = false
	return accounts.Persist(ctx, editor)
}

// Authenticate reports whether a client on this machine may log in with a password.
func (e *Engine) Authenticate(user, password string) bool {
	return e.CheckPassword(Identity{User: user, Host: "localhost"}, password)
}

// CheckPassword reports whether password is that of the identity's account.
func (e *Engine) CheckPassword(identity Identity, password string) bool {
	return subtle.ConstantTimeCompare(hashPassword(password), e.storedHash(identity)) == 1
}

// CheckScramble is CheckPassword for the reply to a mysql_native_password challenge.
func (e *Engine) CheckScramble(identity Identity, salt, reply []byte) bool {
	stored := e.storedHash(identity)
	candidate := sha1.Sum(slices.Concat(salt, stored))
	if len(reply) != len(candidate) {
		return false
	}
	subtle.XORBytes(candidate[:], candidate[:], reply)
	hashed := sha1.Sum(candidate[:])
	return subtle.ConstantTimeCompare(hashed[:], stored) == 1
}

// hashPassword is the hash that mysql_native_password prescribes.
func hashPassword(password string) []byte {
	once := sha1.Sum([]byte(password))
	twice := sha1.Sum(once[:])
	return twice[:]
}

// storedHash returns nothing, which no password matches, if there is no such account.
func (e *Engine) storedHash(identity Identity) []byte {
	reader := e.accounts().Reader()
	defer reader.Close()
	account := e.accounts().GetUser(reader, identity.User, identity.Host, false)
	if account == nil || account.Locked {
		return nil
	}
	hash, err := hex.DecodeString(strings.TrimPrefix(account.AuthString, "*"))
	if err != nil {
		return nil
	}
	return hash
}

// rewritePasswordChange spells SET PASSWORD and ALTER USER USER() in the one form that the parser knows.
func rewritePasswordChange(text, user string) string {
	tokens := leadingTokens(text, 8)
	self := "ALTER USER " + quoteName(user)
	switch {
	case startsWith(tokens, "SET", "PASSWORD", "="):
		return self + " IDENTIFIED BY " + text[tokens[2].End():]
	case startsWith(tokens, "SET", "PASSWORD", "FOR"):
		if at := slices.IndexFunc(tokens, func(t lexer.Token) bool { return t.Is("=") }); at > 0 {
			return "ALTER USER " + text[tokens[2].End():tokens[at].Start] + " IDENTIFIED BY " + text[tokens[at].End():]
		}
	case startsWith(tokens, "ALTER", "USER", "USER", "(", ")"), startsWith(tokens, "ALTER", "USER", "CURRENT_USER", "(", ")"):
		return self + text[tokens[4].End():]
	case startsWith(tokens, "ALTER", "USER", "CURRENT_USER"):
		return self + text[tokens[2].End():]
	}
	return text
}

func changesPassword(tree ast.Statement) bool {
	ddl, ok := tree.(*ast.DDL)
	return ok && ddl.Action == ast.AlterStr && ddl.User.Name != "" && ddl.Authentication != nil
}

func (r *statement) changePassword(alter *ast.DDL) error {
	change := alter.Authentication
	switch {
	case alter.AccountLimits != nil, change.RandomPassword, change.Identity != "":
		return unsupported("ALTER USER other than IDENTIFIED BY 'password'", "")
	case !slices.Contains([]string{"", "mysql_native_password", "caching_sha2_password"}, change.Plugin): // every account serves both
		return unsupported("Authentication plugin "+change.Plugin, "")
	case change.Password == "":
		return newError(codeBadPassword, "A password cannot be empty")
	}
	key := mysql_db.UserPrimaryKey{User: alter.User.Name, Host: alter.User.Host}
	if key.Host == "" {
		key.Host = anyHost
	}
	if key.User != r.session.identity.User {
		if err := r.requireAdministrator(); err != nil {
			return err
		}
	}
	editor := r.engine.accounts().Editor()
	defer editor.Close()
	old, ok := editor.GetUser(key)
	switch {
	case !ok && alter.IfExists:
		return nil
	case !ok:
		return newError(codeAccountFailed, "Operation ALTER USER failed for '%s'@'%s': there is no such account", key.User, key.Host)
	}
	changed := *old
	changed.AuthString, changed.PasswordLastChanged = fmt.Sprintf("*%X", hashPassword(change.Password)), time.Now().UTC()
	editor.RemoveUser(key)
	editor.PutUser(&changed)
	err := r.engine.accounts().Persist(r.ctx, editor)
	if err != nil {
		editor.RemoveUser(key)
		editor.PutUser(old)
	}
	return err
}

func accessHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.ShowGrants, *ast.ShowPrivileges:
		return (*statement).runInRowEngine
	case *ast.Call:
		return func(r *statement) (*Result, error) { return r.call(tree) }
	case *ast.Kill:
		return withoutResult(func(r *statement) error { return r.kill(tree) })
	case *ast.DDL:
		if changesPassword(tree) {
			return withoutResult(func(r *statement) error { return r.changePassword(tree) })
		}
	}
	return nil
}
