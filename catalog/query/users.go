package query

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"tarn/catalog/access"
)

const (
	codeRoleNotGranted = 3530
	codeWrongPassword  = 3891
	// passwordsMax bounds the hashing that one statement asks for.
	passwordsMax = 100
)

// changeAccounts stores all that edit does, or nothing.
func (r *statement) changeAccounts(edit func(*access.Accounts) error) error {
	return r.accountError(r.engine.accounts.Change(r.ctx, edit))
}

func (r *statement) accountError(err error) error {
	switch {
	case errors.Is(err, access.ErrNoGrant):
		return newError(codeNoGrant, "%s", err)
	case errors.Is(err, access.ErrExists), errors.Is(err, access.ErrNotFound), errors.Is(err, access.ErrInvalid):
		return newError(codeAccountFailed, "Operation %s failed: %s", statementName(r.text), err)
	}
	return err
}

// excuse turns an expected error into a warning, for IF EXISTS and IF NOT EXISTS.
func (r *statement) excuse(err, expected error, allowed bool) error {
	if allowed && errors.Is(err, expected) {
		r.ctx.Warn(int(AsError(r.accountError(err)).Code), "%s", err)
		return nil
	}
	return err
}

// userClause is a user, and how it is to be identified if that is said.
type userClause struct {
	name   access.Name
	plugin string
	// password is the new one, and current the one that REPLACE gives.
	password, current *string
	hashed            *access.Password
}

func (c *clauseReader) user() *userClause {
	user := &userClause{name: c.account()}
	if !c.take("IDENTIFIED") {
		return user
	}
	if c.take("WITH") {
		if user.plugin = strings.ToLower(c.word("a plugin")); user.plugin != access.SHA2Plugin && user.plugin != access.NativePlugin {
			c.fail(unsupported("This authentication plugin", "use "+access.SHA2Plugin+" or "+access.NativePlugin))
		}
	}
	c.refuse("AS", "BY RANDOM PASSWORD", "BY PASSWORD")
	c.expect("BY")
	c.password(user)
	return user
}

func (c *clauseReader) password(user *userClause) {
	user.password = new(c.quoted("a password"))
	if c.take("REPLACE") {
		user.current = new(c.quoted("the current password"))
	}
	c.refuse("RETAIN CURRENT PASSWORD")
}

// userOptions reads the closing clauses of CREATE USER and ALTER USER, as edits.
func (c *clauseReader) userOptions() (edits []func(*access.Account)) {
	for {
		switch {
		case c.take("REQUIRE SSL"):
			edits = append(edits, func(a *access.Account) { a.NeedsTLS = true })
		case c.take("REQUIRE NONE"):
			edits = append(edits, func(a *access.Account) { a.NeedsTLS = false })
		case c.take("ACCOUNT LOCK"):
			edits = append(edits, func(a *access.Account) { a.Locked = true })
		case c.take("ACCOUNT UNLOCK"):
			edits = append(edits, func(a *access.Account) { a.Locked = false })
		case c.take("PASSWORD EXPIRE NEVER"), c.take("PASSWORD EXPIRE DEFAULT"): // none expires
		default:
			c.refuse("REQUIRE", "WITH", "PASSWORD", "FAILED_LOGIN_ATTEMPTS", "PASSWORD_LOCK_TIME", "COMMENT", "ATTRIBUTE", "DEFAULT ROLE")
			return edits
		}
	}
}

// hashPasswords does the slow work before the accounts are locked. A user keeps its plugin unless another is named.
func (r *statement) hashPasswords(users []*userClause) (err error) {
	if len(users) > passwordsMax {
		return newError(codeTooComplex, "The statement names more than %d users", passwordsMax)
	}
	directory := r.engine.accounts
	for _, user := range users {
		existing, _ := directory.Current().Named(user.name) // one that is absent is reported later
		if user.plugin == "" && existing.IsNative() {
			user.plugin = access.NativePlugin
		}
		if user.password == nil {
			continue
		}
		if user.current != nil && !directory.CheckPassword(existing, *user.current) {
			return newError(codeWrongPassword, "Incorrect current password")
		}
		if user.hashed, err = directory.NewPassword(cmp.Or(user.plugin, access.SHA2Plugin), *user.password); err != nil {
			return newError(codeBadPassword, "%s", err)
		}
	}
	return nil
}

// newUsers reads a CREATE USER from its first name on.
func (c *clauseReader) newUsers() (users []*userClause, roles []access.Name, edits []func(*access.Account), err error) {
	if users = listOf(c, c.user); c.take("DEFAULT ROLE") {
		roles = listOf(c, c.account)
	}
	edits = c.userOptions()
	err = cmp.Or(c.end(), c.run.requireAdministrator())
	if err == nil && slices.ContainsFunc(users, func(u *userClause) bool { return u.password == nil }) {
		err = newError(codeBadPassword, "A user needs a password: add IDENTIFIED BY 'password'")
	}
	return users, roles, edits, err
}

func (c *clauseReader) createUser() error {
	r, ifAbsent := c.run, c.take("IF NOT EXISTS")
	users, roles, edits, err := c.newUsers()
	if err != nil {
		return err
	}
	if err := r.hashPasswords(users); err != nil {
		return err
	}
	return r.changeAccounts(func(accounts *access.Accounts) error {
		for _, user := range users {
			account, err := accounts.Add(user.name, user.hashed)
			if err != nil {
				if err := r.excuse(err, access.ErrExists, ifAbsent); err != nil {
					return err
				}
				continue
			}
			for _, edit := range edits {
				edit(account)
			}
			for _, role := range roles {
				if err := accounts.GrantRole(role, account); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (c *clauseReader) alterUser() error {
	ifExists, users := c.take("IF EXISTS"), listOf(c, c.user)
	return c.changeUsers(users, c.userOptions(), ifExists)
}

func (c *clauseReader) setPassword() error {
	user := &userClause{name: c.run.rights().Account}
	if c.take("FOR") {
		user.name = c.account()
	}
	c.refuse("TO RANDOM", "= PASSWORD")
	c.expect("=")
	c.password(user)
	return c.changeUsers([]*userClause{user}, nil, false)
}

// changeUsers lets anyone change their own password, and an administrator anything.
func (c *clauseReader) changeUsers(users []*userClause, edits []func(*access.Account), ifExists bool) error {
	r, err := c.run, c.end()
	if len(edits) > 0 || slices.ContainsFunc(users, func(u *userClause) bool { return u.name != r.rights().Account || u.plugin != "" }) {
		err = cmp.Or(err, r.requireAdministrator())
	}
	if err != nil {
		return err
	}
	if err := r.hashPasswords(users); err != nil {
		return err
	}
	return r.changeAccounts(func(accounts *access.Accounts) error {
		for _, user := range users {
			account, err := accounts.Named(user.name)
			if err != nil {
				if err := r.excuse(err, access.ErrNotFound, ifExists); err != nil {
					return err
				}
				continue
			}
			if account.IsRole() {
				return newError(codeAccountFailed, "%s is a role, which cannot log in", user.name)
			}
			account.Password = cmp.Or(user.hashed, account.Password)
			for _, edit := range edits {
				edit(account)
			}
		}
		return nil
	})
}

func (c *clauseReader) createRole() error {
	r, ifAbsent, names := c.run, c.take("IF NOT EXISTS"), listOf(c, c.account)
	if err := cmp.Or(c.end(), r.requireAdministrator()); err != nil {
		return err
	}
	return r.changeAccounts(func(accounts *access.Accounts) error {
		for _, name := range names {
			if _, err := accounts.Add(name, nil); r.excuse(err, access.ErrExists, ifAbsent) != nil {
				return err
			}
		}
		return nil
	})
}

func (c *clauseReader) dropAccounts(onlyRoles bool) error {
	r, ifExists, names := c.run, c.take("IF EXISTS"), listOf(c, c.account)
	if err := cmp.Or(c.end(), r.requireAdministrator()); err != nil {
		return err
	}
	return r.changeAccounts(func(accounts *access.Accounts) error {
		for _, name := range names {
			switch account, err := accounts.Named(name); {
			case r.excuse(err, access.ErrNotFound, ifExists) != nil:
				return err
			case err != nil:
			case onlyRoles && !account.IsRole():
				return newError(codeAccountFailed, "%s is a user, not a role", name)
			default:
				accounts.Remove(account)
			}
		}
		return nil
	})
}

// setRole narrows the roles that count in this session. All of them do at first.
func (c *clauseReader) setRole() error {
	s := c.run.session
	var listed []access.Name
	all := c.take("ALL") || c.take("DEFAULT")
	if all && c.take("EXCEPT") || !all && !c.take("NONE") {
		listed = listOf(c, c.account)
	}
	account, err := s.engine.accounts.Current().Named(c.run.rights().Account)
	if err := cmp.Or(c.end(), err); err != nil {
		return err
	}
	for _, role := range listed {
		if !slices.Contains(account.Roles, role) {
			return newError(codeRoleNotGranted, "%s is not granted to %s", role, account.Name)
		}
	}
	if s.inactive == nil {
		s.onEnd(func() { s.inactive = nil })
	}
	s.inactive = func(role access.Name) bool { return slices.Contains(listed, role) == all }
	return nil
}

// setDefaultRole accepts only what is so already: that all of a user's roles are active at login.
func (c *clauseReader) setDefaultRole() error {
	var roles []access.Name
	all := c.take("ALL")
	if !all && !c.take("NONE") {
		roles = listOf(c, c.account)
	}
	c.expect("TO")
	names := listOf(c, c.account)
	if err := c.end(); err != nil {
		return err
	}
	for _, name := range names {
		account, err := c.run.ownAccountOrAny(name)
		if err != nil {
			return err
		}
		lacks := func(list []access.Name) func(access.Name) bool {
			return func(role access.Name) bool { return !slices.Contains(list, role) }
		}
		if at := slices.IndexFunc(roles, lacks(account.Roles)); at >= 0 {
			return newError(codeRoleNotGranted, "%s is not granted to %s", roles[at], name)
		}
		if !all && slices.ContainsFunc(account.Roles, lacks(roles)) {
			return unsupported("SET DEFAULT ROLE of only some roles", "every granted role is active at login")
		}
	}
	return nil
}

// ownAccountOrAny returns the caller's account or one of its roles, or to an administrator, any account.
func (r *statement) ownAccountOrAny(name access.Name) (*access.Account, error) {
	if !slices.ContainsFunc(r.visibleAccounts(), func(a *access.Account) bool { return a.Name == name }) {
		if err := r.requireAdministrator(); err != nil {
			return nil, err
		}
	}
	account, err := r.engine.accounts.Current().Named(name)
	if err != nil {
		return nil, newError(codeNoGrant, "There is no such grant defined for user '%s' on host '%s'", name.User, name.Host)
	}
	return account, nil
}

// visibleAccounts returns those whose grants the caller may see.
func (r *statement) visibleAccounts() []*access.Account {
	accounts := r.engine.accounts.Current()
	if r.rights().Has(access.Super, "", "") {
		return accounts.All
	}
	if own := accounts.WithID(r.session.identity.Account); own != nil {
		return accounts.WithRoles(own)
	}
	return nil
}
