package query

import (
	"cmp"
	"slices"
	"strings"

	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
	"tarn/storage/batch"
)

const codeIllegalGrant = 1144

// namesPrivileges tells GRANT and REVOKE of privileges from those of roles.
func (c *clauseReader) namesPrivileges() bool {
	return slices.ContainsFunc(c.phrase, func(token lexer.Token) bool { return token.Is("ON") })
}

// privilege reads one item of a list of privileges. ALL depends on the object, so it is only reported.
func (c *clauseReader) privilege(all *bool) access.Privilege {
	if c.take("ALL PRIVILEGES") || c.take("ALL") {
		*all = true
		return 0
	}
	var words []string
	for c.nextIs(lexer.Word) && !c.phrase[0].Is("ON") && len(words) < 3 {
		words = append(words, strings.ToUpper(c.name()))
	}
	name := strings.Join(words, " ")
	privilege, known := access.PrivilegeNamed(name)
	switch {
	case name == "":
		c.expected("a privilege")
	case c.take("("):
		c.fail(unsupported("A grant on columns", "grant a view of them"))
	case !known && name != "USAGE":
		c.fail(unsupported("Privilege "+name, "the privileges are "+(access.Every|access.GrantOption).String()))
	}
	return privilege
}

func (c *clauseReader) object() (on access.Object) {
	c.refuse("FUNCTION")
	if on.Procedure = !c.take("TABLE") && c.take("PROCEDURE"); on.Procedure {
		if on.Database, on.Name = systemDatabase, strings.ToLower(c.word("a procedure")); on.Name == systemDatabase && c.take(".") {
			on.Name = strings.ToLower(c.word("a procedure"))
		}
		if _, ok := c.run.engine.procedures[on.Name]; !ok {
			c.fail(newError(codeUnknownRoutine, "PROCEDURE %s.%s does not exist", on.Database, on.Name))
		}
		return on
	}
	if c.take("* . *") {
		return on
	}
	on.Database, on.Name = c.qualified(func() string {
		if c.take("*") {
			return ""
		}
		name := c.word("a table")
		if name == "" {
			c.expected("a table")
		}
		return name
	})
	if on.Name == "" {
		if strings.Contains(strings.ReplaceAll(on.Database, `\%`, ""), "%") {
			c.fail(unsupported("A wildcard in a database's name", ""))
		}
		on.Database = strings.NewReplacer(`\_`, "_", `\%`, "%").Replace(on.Database)
	}
	if isInformationSchema(on.Database) {
		c.fail(callerOf(c.run.ctx).databaseDenied(on.Database))
	}
	return on
}

// grantOn reads "privileges ON object".
func (c *clauseReader) grantOn() (grant access.Grant) {
	var all bool
	for _, privilege := range listOf(c, func() access.Privilege { return c.privilege(&all) }) {
		grant.Privileges |= privilege
	}
	c.expect("ON")
	grant.On = c.object()
	if illegal := grant.Privileges &^ (grant.On.Privileges() | access.GrantOption); illegal != 0 {
		c.fail(newError(codeIllegalGrant, "%s cannot be granted on %s", illegal, grant.On))
	}
	if all {
		grant.Privileges |= grant.On.Privileges()
	}
	return grant
}

// requireToPassOn lets a caller give or take only privileges that it holds on the object, with GRANT OPTION.
func (r *statement) requireToPassOn(grant access.Grant) error {
	needed := grant.Privileges | access.GrantOption
	if missing := needed &^ r.rights().On(grant.On); missing != 0 {
		return newError(codePrivilegeNeeded, "Access denied; you need %s on %s for this operation", missing, grant.On)
	}
	return nil
}

// changeEach edits the named accounts together, once the statement has been read and is allowed.
func (c *clauseReader) changeEach(names []access.Name, denied error, edit func(*access.Accounts, *access.Account) error) error {
	if err := cmp.Or(c.end(), denied); err != nil {
		return err
	}
	return c.run.changeAccounts(func(accounts *access.Accounts) error {
		for _, name := range names {
			account, err := accounts.Named(name)
			if err != nil {
				return err
			}
			if err := edit(accounts, account); err != nil {
				return err
			}
		}
		return nil
	})
}

// Granting is a GRANT, read. It gives roles or privileges.
type Granting struct {
	Roles []access.Name
	Grant access.Grant
	To    []access.Name
}

// granting reads a GRANT from after its first word, and checks that the caller may run it.
func (c *clauseReader) granting() (g Granting, err error) {
	c.refuse("PROXY")
	if !c.namesPrivileges() {
		g.Roles = listOf(c, c.account)
		c.expect("TO")
		g.To = listOf(c, c.account)
		c.refuse("WITH ADMIN OPTION")
		return g, cmp.Or(c.end(), c.run.requireAdministrator())
	}
	g.Grant = c.grantOn()
	c.expect("TO")
	g.To = listOf(c, c.account)
	if c.take("WITH GRANT OPTION") {
		g.Grant.Privileges |= access.GrantOption
	}
	c.refuse("AS", "IDENTIFIED")
	return g, cmp.Or(c.end(), c.run.requireToPassOn(g.Grant))
}

func (c *clauseReader) grant() error {
	g, err := c.granting()
	return c.changeEach(g.To, err, func(accounts *access.Accounts, account *access.Account) error {
		account.Grant(g.Grant)
		for _, role := range g.Roles {
			if err := accounts.GrantRole(role, account); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *clauseReader) revoke() error {
	r, ifExists := c.run, c.take("IF EXISTS")
	denied := r.requireAdministrator()
	var edit func(*access.Account) error
	switch {
	case c.namesPrivileges():
		grant := c.grantOn()
		denied = r.requireToPassOn(grant)
		edit = func(account *access.Account) error {
			return r.excuse(account.Revoke(grant), access.ErrNoGrant, ifExists)
		}
	case c.take("ALL PRIVILEGES , GRANT OPTION"), c.take("ALL , GRANT OPTION"):
		edit = func(account *access.Account) error {
			account.Grants = nil
			return nil
		}
	default:
		roles := listOf(c, c.account)
		edit = func(account *access.Account) error {
			for _, role := range roles {
				if err := r.excuse(account.RevokeRole(role), access.ErrNoGrant, ifExists); err != nil {
					return err
				}
			}
			return nil
		}
	}
	c.expect("FROM")
	names := listOf(c, c.account)
	c.refuse("IGNORE UNKNOWN USER")
	return c.changeEach(names, denied, func(_ *access.Accounts, account *access.Account) error { return edit(account) })
}

// showGrants adds what roles give when it is asked of the session itself, or with USING, as MySQL does.
func (c *clauseReader) showGrants() (*Result, error) {
	r := c.run
	name, isOwn := r.rights().Account, !c.take("FOR")
	var using []access.Name
	if !isOwn {
		if name = c.account(); c.take("USING") {
			using = listOf(c, c.account)
		}
	}
	if err := c.end(); err != nil {
		return nil, err
	}
	account, err := r.ownAccountOrAny(name)
	if err != nil {
		return nil, err
	}
	if isOwn {
		using = r.session.withActiveRoles(account).Roles
	}
	for _, role := range using {
		if !slices.Contains(account.Roles, role) {
			return nil, newError(codeRoleNotGranted, "%s is not granted to %s", role, name)
		}
	}
	merged := &access.Account{Name: name, Roles: account.Roles}
	for _, holder := range r.engine.accounts.Current().WithRoles(&access.Account{Grants: account.Grants, Roles: using}) {
		for _, grant := range holder.Grants {
			merged.Grant(grant)
		}
	}
	var rows [][]string
	for _, line := range merged.Statements() {
		rows = append(rows, []string{line})
	}
	return textResult([]string{"Grants for " + name.Plain()}, rows...), nil
}

func showPrivileges(*statement) (*Result, error) {
	var rows [][]string
	for _, name := range (access.Every | access.GrantOption).Names() {
		privilege, _ := access.PrivilegeNamed(name)
		context := "Server Admin"
		if privilege&(access.Object{Database: "a", Name: "a"}.Privileges()|access.GrantOption) != 0 {
			context = "Databases,Tables"
		} else if privilege&(access.Object{Database: "a"}).Privileges() != 0 {
			context = "Databases"
		}
		rows = append(rows, []string{name[:1] + strings.ToLower(name[1:]), context, ""})
	}
	return textResult([]string{"Privilege", "Context", "Comment"}, rows...), nil
}

func textResult(names []string, rows ...[]string) *Result {
	schema := &batch.Schema{}
	for _, name := range names {
		schema.Fields = append(schema.Fields, batch.Field{Name: name, Type: batch.Of(batch.String), NotNull: true, Declared: "varchar(16383)"})
	}
	all := batch.New(schema)
	for _, row := range rows {
		for i, cell := range row {
			all.Columns[i].AppendString(cell)
		}
	}
	return resultOf(all)
}
