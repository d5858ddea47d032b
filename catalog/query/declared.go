package query

import (
	"cmp"
	"context"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
	"tarn/storage/batch"
)

// Declaration is what one statement says should exist. At most one field is set.
type Declaration struct {
	Database string
	Table    *DeclaredTable
	View     *DeclaredView
	Accounts []DeclaredAccount
	Granting *Granting
}

// DeclaredAccount is a role, or with a password, a user.
type DeclaredAccount struct {
	// Account has the name, the options and the default roles.
	access.Account
	// Plugin is empty for a role.
	Plugin, Secret string
}

// DeclaredView is a CREATE VIEW, read.
type DeclaredView struct {
	Name catalog.Name
	// Query has the database of each table.
	Query      string
	definition viewDefinition
}

// Unversioned returns a statement as this server reads its version comments.
func Unversioned(text string) string { return lexer.Unversioned(text, versionNumber) }

// Declare reads a statement of MySQL's that says what should exist, and changes nothing. ctx is a Delegate's.
func Declare(ctx context.Context, text string) (d Declaration, err error) {
	r := statementOf(ctx)
	if err := r.parseMySQL(text); err != nil {
		return d, err
	}
	switch tree := r.tree.(type) {
	case nil:
		return r.clauses(0).declaration()
	case *ast.DBDDL:
		if tree.Action == ast.CreateStr {
			return Declaration{Database: tree.DBName}, cmp.Or(catalog.CheckDatabaseName(tree.DBName), r.checkDatabaseOptions(tree.CharsetCollate))
		}
	case *ast.DDL:
		if tree.Action == ast.CreateStr && (tree.TableSpec != nil || tree.OptLike != nil || tree.OptSelect != nil) {
			d.Table, err = r.declaredTable(tree)
			return d, err
		}
	}
	return d, notADeclaration(text)
}

func notADeclaration(text string) error {
	return newError(codeUnsupported, "%s cannot be applied: the files say what should exist, with CREATE, GRANT and USE", cmp.Or(statementName(text), "This"))
}

func (c *clauseReader) declaration() (d Declaration, err error) {
	switch {
	case c.take("CREATE USER"):
		c.take("IF NOT EXISTS")
		users, roles, edits, err := c.newUsers()
		if err != nil {
			return d, err
		}
		for _, user := range users {
			account := DeclaredAccount{access.Account{Name: user.name, Roles: roles}, cmp.Or(user.plugin, access.SHA2Plugin), *user.password}
			for _, edit := range edits {
				edit(&account.Account)
			}
			d.Accounts = append(d.Accounts, account)
		}
		return d, nil
	case c.take("CREATE ROLE"):
		c.take("IF NOT EXISTS")
		for _, name := range listOf(c, c.account) {
			d.Accounts = append(d.Accounts, DeclaredAccount{Account: access.Account{Name: name}})
		}
		return d, c.end()
	case c.take("GRANT"):
		granting, err := c.granting()
		return Declaration{Granting: &granting}, err
	case c.take("FLUSH PRIVILEGES"):
		return d, c.end()
	case startsWith(c.phrase, "CREATE"):
		definition, err := c.viewDefinition()
		if err != nil {
			return d, err
		}
		d.View = &DeclaredView{Name: definition.name, definition: definition}
		d.View.Query, err = c.run.selfContained(definition.query)
		return d, err
	}
	return d, notADeclaration(c.run.text)
}

// Bind returns the view as it would now be stored in place of old. Unless it names a definer, it has old's.
func (d *DeclaredView) Bind(ctx context.Context, old catalog.View) (catalog.View, error) {
	view := catalog.View{Database: old.Database, Name: old.Name, Definer: old.Definer, Invoker: d.definition.invoker != nil && *d.definition.invoker}
	if d.definition.namesDefiner {
		view.Definer = d.definition.definer.Plain()
	}
	return view, statementOf(ctx).bindView(&view, d.definition)
}

// Put creates or replaces the view. One that is replaced keeps its definer, if that still exists and no other is named.
func (d *DeclaredView) Put(ctx context.Context) error {
	r, definition := statementOf(ctx), d.definition
	old, exists := r.engine.catalog.View(d.Name.Database, d.Name.Table)
	if definer, err := r.engine.accounts.Current().Named(access.ParseName(old.Definer)); err == nil && !definition.namesDefiner {
		definition.definer = definer.Name
	}
	definition.replaces, definition.ifAbsent = exists, false
	return r.putView(definition)
}

// SameView reports whether two views differ in no more than SameQuery allows.
func SameView(a, b catalog.View) bool {
	return a.Definer == b.Definer && a.Invoker == b.Invoker && SameQuery(a.Select, b.Select) &&
		slices.EqualFunc(a.Columns, b.Columns, func(x, y batch.Field) bool { return plainLabel(x.Name) == plainLabel(y.Name) && x.Type == y.Type })
}

// SameQuery reports whether two queries differ only in layout, comments, quoting and the letter case of names and keywords.
func SameQuery(a, b string) bool { return a == b || slices.Equal(plainTokens(a), plainTokens(b)) }

func plainTokens(text string) (plain []string) {
	// These are valid in a name's place and mean something else, unless they are quoted.
	const notNames = " null true false unknown distinct all binary not interval dual current_date current_time current_timestamp " +
		"current_user localtime localtimestamp utc_date utc_time utc_timestamp "
	for token := range lexer.Tokens(text) {
		word := strings.ToLower(token.Text)
		switch token.Kind {
		case lexer.String:
			word = "'" + unquote(token.Text)
		case lexer.Name:
			if name := plainLabel((&phrase{token}).name()); name != "" && name[0] > '9' && !strings.Contains(notNames, " "+name+" ") {
				word = name
			}
		default:
		}
		plain = append(plain, word)
	}
	return plain
}

// plainLabel takes the layout out of a column's name, which may be the text of its expression.
func plainLabel(name string) string {
	if strings.ContainsAny(name, "()+-*/%<>=|") {
		name = strings.Join(strings.Fields(strings.ReplaceAll(name, "`", "")), "")
	}
	return strings.ToLower(name)
}
