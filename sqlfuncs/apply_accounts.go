package sqlfuncs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tarn/catalog/access"
	"tarn/catalog/query"
	"tarn/sqlfuncs/manifest"
)

func accountRef(name access.Name) applyRef { return applyRef{kind: userKind, name: name.Plain()} }

func grantRef(on access.Object, to access.Name) applyRef {
	return applyRef{grantKind, on.String(), to.Plain()}
}

func roleGrantRef(role, to access.Name) applyRef {
	return applyRef{roleGrantKind, role.Plain(), to.Plain()}
}

// account returns nil if there is none.
func (r *applyRun) account(name access.Name) *access.Account {
	account, _ := r.engine.Accounts().Current().Named(name)
	return account
}

func (r *applyRun) editAccount(ctx context.Context, name access.Name, edit func(*access.Accounts, *access.Account) error) error {
	return r.engine.Accounts().Change(ctx, func(accounts *access.Accounts) error {
		account, err := accounts.Named(name)
		if err != nil {
			return err
		}
		return edit(accounts, account)
	})
}

func (r *applyRun) declareAccounts(accounts []query.DeclaredAccount) (objects []*applyObject) {
	for _, d := range accounts {
		o := &applyObject{ref: accountRef(d.Name), undo: "DROP USER " + d.Name.String()}
		if d.Plugin == "" {
			o.ref.kind = roleKind
		}
		o.match = func(ctx context.Context) (manifest.Action, []string, error) { return r.matchAccount(ctx, d) }
		objects = append(append(objects, o), r.declareGrants(query.Granting{Roles: d.Roles, To: []access.Name{d.Name}})...)
	}
	return objects
}

func (r *applyRun) matchAccount(ctx context.Context, d query.DeclaredAccount) (action manifest.Action, lines []string, err error) {
	directory, old, isRole := r.engine.Accounts(), r.account(d.Name), d.Plugin == ""
	var password *access.Password
	switch {
	case old == nil:
		action = manifest.Created
	case old.IsRole() != isRole:
		return "", nil, errors.New("a user cannot become a role, nor a role a user: drop it first")
	case isRole:
		return manifest.Unchanged, nil, nil
	default:
		action, lines = manifest.Changed, linesChanged(userLines(old, old.Password.Plugin), userLines(&d.Account, d.Plugin))
		if !directory.CheckPassword(&access.Account{Password: old.Password}, d.Secret) {
			lines = append(lines, "~ the password differs")
		} else if old.Password.Plugin == d.Plugin {
			password = old.Password
		}
		if len(lines) == 0 {
			return manifest.Unchanged, nil, nil
		}
	}
	if password == nil && !isRole {
		if password, err = directory.NewPassword(d.Plugin, d.Secret); err != nil {
			return "", nil, err
		}
	}
	return action, lines, directory.Change(ctx, func(accounts *access.Accounts) error {
		account, err := accounts.Named(d.Name)
		if old == nil {
			account, err = accounts.Add(d.Name, password)
		}
		if err == nil {
			account.Password, account.Locked, account.NeedsTLS = password, d.Locked, d.NeedsTLS
		}
		return err
	})
}

func userLines(user *access.Account, plugin string) []string {
	lines := []string{"IDENTIFIED WITH " + plugin}
	if user.Locked {
		lines = append(lines, "ACCOUNT LOCK")
	}
	if user.NeedsTLS {
		lines = append(lines, "REQUIRE SSL")
	}
	return lines
}

func (r *applyRun) declareGrants(g query.Granting) (objects []*applyObject) {
	for _, to := range g.To {
		if g.Grant.Privileges != 0 {
			objects = append(objects, r.declareGrant(g.Grant, to))
		}
		for _, role := range g.Roles {
			objects = append(objects, &applyObject{
				ref: roleGrantRef(role, to), uses: []applyRef{accountRef(role), accountRef(to)}, undo: fmt.Sprintf("REVOKE %s FROM %s", role, to),
				match: func(ctx context.Context) (manifest.Action, []string, error) {
					if account := r.account(to); account != nil && slices.Contains(account.Roles, role) {
						return manifest.Unchanged, nil, nil
					}
					return manifest.Created, nil, r.editAccount(ctx, to, func(accounts *access.Accounts, account *access.Account) error {
						return accounts.GrantRole(role, account)
					})
				},
			})
		}
	}
	return objects
}

// declareGrant stands for all that an account has on one object. Later statements add their privileges to it.
func (r *applyRun) declareGrant(grant access.Grant, to access.Name) *applyObject {
	o := &applyObject{ref: grantRef(grant.On, to), uses: []applyRef{accountRef(to)}, grant: &grant}
	o.match = func(ctx context.Context) (manifest.Action, []string, error) {
		o.undo = fmt.Sprintf("REVOKE IF EXISTS %s ON %s FROM %s", grant.Privileges, grant.On, to)
		action, held := manifest.Changed, r.privilegesOf(o.ref)
		switch held {
		case grant.Privileges:
			return manifest.Unchanged, nil, nil
		case 0:
			action = manifest.Created
		}
		lines := linesChanged([]string{(held &^ grant.Privileges).String()}, []string{(grant.Privileges &^ held).String()})
		return action, lines, r.editAccount(ctx, to, func(_ *access.Accounts, account *access.Account) error {
			account.Grants = slices.DeleteFunc(account.Grants, func(g access.Grant) bool { return grantRef(g.On, to).key() == o.ref.key() })
			account.Grant(grant)
			return nil
		})
	}
	return o
}

func (r *applyRun) privilegesOf(ref applyRef) access.Privilege {
	account := cmp.Or(r.account(access.ParseName(ref.name)), &access.Account{})
	for _, grant := range account.Grants {
		if grantRef(grant.On, account.Name).key() == ref.key() {
			return grant.Privileges
		}
	}
	return 0
}

// noteGrantsByHand reports what a declared account holds beyond its files. It stays, as apply did not grant it.
func (r *applyRun) noteGrantsByHand() {
	for _, account := range r.engine.Accounts().Current().All {
		if r.declared[accountRef(account.Name).key()] == nil {
			continue
		}
		var refs []applyRef
		for _, grant := range account.Grants {
			refs = append(refs, grantRef(grant.On, account.Name))
		}
		for _, role := range account.Roles {
			refs = append(refs, roleGrantRef(role, account.Name))
		}
		for _, ref := range refs {
			if _, applied := r.records[ref.key()]; !applied && r.declared[ref.key()] == nil {
				r.objects = append(r.objects, &applyObject{ref: ref, Outcome: manifest.Outcome{Action: manifest.Kept, Detail: "it was granted by hand: declare or REVOKE it"}})
			}
		}
	}
}
