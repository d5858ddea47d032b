package access

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// AnyHost is the host of an account that may log in from anywhere.
const AnyHost = "%"

const (
	localHost    = "localhost"
	userCharsMax = 128
	hostCharsMax = 255
)

// The errors of a change to the accounts. Each is wrapped with the account's name.
var (
	ErrExists   = errors.New("already exists")
	ErrNotFound = errors.New("does not exist")
	ErrNoGrant  = errors.New("has no such grant")
	ErrInvalid  = errors.New("is not allowed")
)

// Name identifies a user or a role. User is case-sensitive, and Host is in lower case.
type Name struct {
	User string `json:"user"`
	Host string `json:"host"`
}

// String prints the name as SQL does.
func (n Name) String() string { return quote(n.User) + "@" + quote(n.Host) }

// Plain prints the name without quotes. ParseName reads it back.
func (n Name) Plain() string { return n.User + "@" + n.Host }

// ParseName reads user@host. A host holds no @.
func ParseName(plain string) Name {
	at := strings.LastIndex(plain, "@")
	return Name{User: plain[:max(at, 0)], Host: plain[at+1:]}
}

func (n Name) check() error {
	if n.User == "" || utf8.RuneCountInString(n.User) > userCharsMax || !utf8.ValidString(n.User) || strings.ContainsFunc(n.User, unicode.IsControl) {
		return fmt.Errorf("this name %w: it must have 1 to %d printable characters", ErrInvalid, userCharsMax)
	}
	_, notNetwork := netip.ParsePrefix(n.Host)
	_, notAddress := netip.ParseAddr(n.Host)
	isPattern := strings.ContainsAny(n.Host, "%_") &&
		(strings.Trim(n.Host, "0123456789.%_") == "" || strings.Contains(n.Host, ":") && strings.Trim(n.Host, "0123456789abcdef:%_") == "")
	if len(n.Host) > hostCharsMax || strings.Contains(n.Host, "@") || n.Host != localHost && notNetwork != nil && notAddress != nil && !isPattern {
		return fmt.Errorf("host %.64q %w: give %%, localhost, an address, a pattern such as 10.0.%% or a network such as 10.0.0.0/8", n.Host, ErrInvalid)
	}
	return nil
}

// fit says how narrowly the name's host describes a client's address. It is negative if it does not.
func (n Name) fit(client string) int {
	const exact, network = math.MaxInt32, 1 << 16
	address, _ := netip.ParseAddr(client) // one that does not parse is in no network
	if own, err := netip.ParseAddr(n.Host); n.Host == client || err == nil && own == address {
		return exact
	}
	if n.Host == localHost && address.IsLoopback() {
		return exact - 1
	}
	if prefix, err := netip.ParsePrefix(n.Host); err == nil && prefix.Contains(address) {
		return network + prefix.Bits()
	}
	if matched, _ := path.Match(strings.NewReplacer("%", "*", "_", "?").Replace(n.Host), client); matched { // check admits no bad pattern
		return len(strings.ReplaceAll(n.Host, "%", ""))
	}
	return -1
}

// Account is a user, or a role if it has no password.
type Account struct {
	// ID is never used again, so a session cannot pass to a later account of the same name.
	ID       string    `json:"id"`
	Name     Name      `json:"name"`
	Password *Password `json:"password,omitempty"`
	Locked   bool      `json:"locked,omitempty"`
	// NeedsTLS refuses a login without TLS on loopback too.
	NeedsTLS bool    `json:"needs_tls,omitempty"`
	Grants   []Grant `json:"grants,omitempty"`
	Roles    []Name  `json:"roles,omitempty"`
}

// IsRole reports whether the account exists only to be granted to others.
func (a *Account) IsRole() bool { return a.Password == nil }

// CanLogIn reports whether the account is a user that is not locked.
func (a *Account) CanLogIn() bool { return !a.IsRole() && !a.Locked }

func (a *Account) grantAt(on Object) int {
	return slices.IndexFunc(a.Grants, func(g Grant) bool { return g.On.folded() == on.folded() })
}

// Grant adds privileges.
func (a *Account) Grant(grant Grant) {
	if at := a.grantAt(grant.On); at >= 0 {
		a.Grants[at].Privileges |= grant.Privileges
	} else if grant.Privileges != 0 {
		a.Grants = append(a.Grants, grant)
	}
	slices.SortFunc(a.Grants, func(x, y Grant) int {
		return cmp.Or(cmp.Compare(x.On.Database, y.On.Database), cmp.Compare(x.On.Name, y.On.Name))
	})
}

// Revoke takes away privileges that were granted on exactly that object. It fails if none of them was,
// since whoever asks would otherwise believe that a grant at another level, or through a role, had gone.
func (a *Account) Revoke(grant Grant) error {
	at := a.grantAt(grant.On)
	if at < 0 || a.Grants[at].Privileges&grant.Privileges == 0 {
		return fmt.Errorf("%s %w on %s", a.Name, ErrNoGrant, grant.On)
	}
	if a.Grants[at].Privileges &^= grant.Privileges; a.Grants[at].Privileges == 0 {
		a.Grants = slices.Delete(a.Grants, at, at+1)
	}
	return nil
}

// RevokeRole takes away a role.
func (a *Account) RevokeRole(role Name) error {
	at := slices.Index(a.Roles, role)
	if at < 0 {
		return fmt.Errorf("%s %w of role %s", a.Name, ErrNoGrant, role)
	}
	a.Roles = slices.Delete(a.Roles, at, at+1)
	return nil
}

// Accounts is every account at one moment. Only the draft that Directory.Change hands out may be changed.
type Accounts struct {
	All []*Account `json:"accounts"`
}

func (s *Accounts) find(is func(*Account) bool) *Account {
	if at := slices.IndexFunc(s.All, is); at >= 0 {
		return s.All[at]
	}
	return nil
}

// Named returns the account that has a name.
func (s *Accounts) Named(name Name) (*Account, error) {
	if account := s.find(func(a *Account) bool { return a.Name == name }); account != nil {
		return account, nil
	}
	return nil, fmt.Errorf("%s %w", name, ErrNotFound)
}

// WithID returns nil if the account has been dropped.
func (s *Accounts) WithID(id string) *Account {
	return s.find(func(a *Account) bool { return a.ID == id })
}

// Match returns the user that a client logs in as: of those with its name, the one whose host fits best. It may be nil.
func (s *Accounts) Match(user, client string) (best *Account) {
	bestFit := -1
	for _, account := range s.All {
		if account.Name.User != user || account.IsRole() {
			continue
		}
		if fit := account.Name.fit(client); fit > bestFit {
			best, bestFit = account, fit
		}
	}
	return best
}

// Add creates an account with no grants. Without a password it is a role.
func (s *Accounts) Add(name Name, password *Password) (*Account, error) {
	if err := name.check(); err != nil {
		return nil, err
	}
	if _, err := s.Named(name); err == nil {
		return nil, fmt.Errorf("%s %w", name, ErrExists)
	}
	account := &Account{ID: rand.Text(), Name: name, Password: password}
	s.All = append(s.All, account)
	return account, nil
}

// Remove drops an account, and takes it from those that had it as a role.
func (s *Accounts) Remove(account *Account) {
	s.All = slices.DeleteFunc(s.All, func(a *Account) bool { return a == account })
	for _, other := range s.All {
		other.Roles = slices.DeleteFunc(other.Roles, func(role Name) bool { return role == account.Name })
	}
}

// GrantRole gives an account all that a role has, now and later.
func (s *Accounts) GrantRole(name Name, to *Account) error {
	role, err := s.Named(name)
	switch {
	case err != nil:
		return err
	case !role.IsRole():
		return fmt.Errorf("granting %s %w: it is a user, not a role", name, ErrInvalid)
	case slices.Contains(s.WithRoles(role), to):
		return fmt.Errorf("granting %s to %s %w: the roles would form a loop", name, to.Name, ErrInvalid)
	case !slices.Contains(to.Roles, name):
		to.Roles = append(to.Roles, name)
	}
	return nil
}

// WithRoles returns an account, followed by its roles and theirs.
func (s *Accounts) WithRoles(account *Account) []*Account {
	reached := []*Account{account}
	for i := 0; i < len(reached); i++ {
		for _, name := range reached[i].Roles {
			if role, err := s.Named(name); err == nil && !slices.Contains(reached, role) {
				reached = append(reached, role)
			}
		}
	}
	return reached
}

// Rights returns what an account may do. A nil account may do nothing.
func (s *Accounts) Rights(account *Account) Rights {
	if account == nil {
		return Rights{}
	}
	rights := Rights{Account: account.Name, held: map[Object]Privilege{}, databases: map[string]bool{}}
	for _, holder := range s.WithRoles(account) {
		for _, grant := range holder.Grants {
			rights.add(grant)
		}
	}
	return rights
}

func (s *Accounts) hasAdministrator() bool {
	return s.find(func(a *Account) bool { return a.CanLogIn() && s.Rights(a).Has(Super, "", "") }) != nil
}

// Statements returns the GRANT statements that would give an account what it has.
func (a *Account) Statements() []string {
	grants := a.Grants
	if a.grantAt(Object{}) < 0 {
		grants = slices.Concat([]Grant{{}}, grants)
	}
	var statements []string
	for _, grant := range grants {
		given, option := grant.Privileges&^GrantOption, ""
		names := cmp.Or(given.String(), "USAGE")
		if given == grant.On.Privileges() && !grant.On.Procedure {
			names = "ALL PRIVILEGES"
		}
		if given != grant.Privileges {
			option = " WITH GRANT OPTION"
		}
		statements = append(statements, fmt.Sprintf("GRANT %s ON %s TO %s%s", names, grant.On, a.Name, option))
	}
	var roles []string
	for _, role := range a.Roles {
		roles = append(roles, role.String())
	}
	if len(roles) > 0 {
		statements = append(statements, fmt.Sprintf("GRANT %s TO %s", strings.Join(roles, ","), a.Name))
	}
	return statements
}
