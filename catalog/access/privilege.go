// Package access holds accounts, roles, grants and passwords. It knows nothing of SQL text or of the wire.
package access

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// Privilege is a set of privileges.
type Privilege uint32

// The privileges, in the order in which MySQL prints them.
const (
	Select Privilege = 1 << iota
	Insert
	Update
	Delete
	Create
	Drop
	Process
	Alter
	// Super makes an administrator, who has every other privilege too.
	Super
	CreateTemporary
	Execute
	CreateView
	ShowView
	GrantOption

	onTables = Select | Insert | Update | Delete | Create | Drop | Alter | CreateView | ShowView
	// Every is all the privileges but GrantOption.
	Every = onTables | CreateTemporary | Execute | Process | Super
)

func privilegeNames() []string {
	return []string{
		"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "PROCESS", "ALTER", "SUPER",
		"CREATE TEMPORARY TABLES", "EXECUTE", "CREATE VIEW", "SHOW VIEW", "GRANT OPTION",
	}
}

// PrivilegeNamed returns the privilege that has a name, in any letter case.
func PrivilegeNamed(name string) (Privilege, bool) {
	at := slices.Index(privilegeNames(), strings.ToUpper(name))
	if at < 0 {
		return 0, false
	}
	return 1 << at, true
}

// Names lists the privileges in the set.
func (p Privilege) Names() []string {
	var names []string
	for ; p != 0; p &= p - 1 {
		names = append(names, privilegeNames()[bits.TrailingZeros32(uint32(p))])
	}
	return names
}

func (p Privilege) String() string { return strings.Join(p.Names(), ", ") }

// MarshalText stores privileges by name, so that their bits may change.
func (p Privilege) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (p *Privilege) UnmarshalText(text []byte) error {
	*p = 0
	for name := range strings.SplitSeq(string(text), ", ") {
		one, ok := PrivilegeNamed(name)
		if !ok {
			return fmt.Errorf("unknown privilege %q", name)
		}
		*p |= one
	}
	return nil
}

// Object is what a grant is on. Without a Name it is a whole database, and without a Database, everything.
type Object struct {
	Database string `json:"database,omitempty"`
	// Name is that of a table or view, or of a procedure.
	Name      string `json:"name,omitempty"`
	Procedure bool   `json:"procedure,omitempty"`
}

// Privileges returns what ALL means on the object.
func (o Object) Privileges() Privilege {
	switch {
	case o.Database == "":
		return Every
	case o.Name == "":
		return onTables | CreateTemporary | Execute
	case o.Procedure:
		return Execute
	}
	return onTables
}

// folded gives the form in which objects are compared, which is the catalog's.
func (o Object) folded() Object {
	return Object{strings.ToLower(o.Database), strings.ToLower(o.Name), o.Procedure}
}

// String prints the object as GRANT names it.
func (o Object) String() string {
	switch {
	case o.Database == "":
		return "*.*"
	case o.Name == "":
		return quote(o.Database) + ".*"
	case o.Procedure:
		return "PROCEDURE " + quote(o.Database) + "." + quote(o.Name)
	}
	return quote(o.Database) + "." + quote(o.Name)
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Grant is the privileges that an account was given on one object.
type Grant struct {
	On         Object    `json:"on"`
	Privileges Privilege `json:"privileges"`
}

// Rights is what an account may do, through its own grants and its roles'. The zero value allows nothing.
type Rights struct {
	Account Name
	held    map[Object]Privilege // by folded object
	// databases has the folded names of those in which something is granted.
	databases map[string]bool
}

func (r *Rights) add(grant Grant) {
	on := grant.On.folded()
	if grant.Privileges&Super != 0 {
		grant.Privileges = Every | GrantOption
	}
	r.held[on] |= grant.Privileges
	r.databases[on.Database] = true
}

// On returns the privileges that hold on an object, whichever level they were granted at.
func (r Rights) On(object Object) Privilege {
	object = object.folded()
	return r.held[Object{}] | r.held[Object{Database: object.Database}] | r.held[object]
}

// Has reports whether all the given privileges hold on a table, or with empty names, on a database or everywhere.
func (r Rights) Has(privileges Privilege, database, table string) bool {
	return r.On(Object{Database: database, Name: table})&privileges == privileges
}

// SeesTable reports whether a table or view is listed and described to the account.
func (r Rights) SeesTable(database, table string) bool {
	return r.On(Object{Database: database, Name: table})&onTables != 0
}

// SeesDatabase reports whether a database is listed to the account, and can be made the current one.
func (r Rights) SeesDatabase(database string) bool {
	return r.held[Object{}]&onTables != 0 || r.databases[strings.ToLower(database)]
}
