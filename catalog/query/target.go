package query

import (
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// reference is a table in the FROM clause of an UPDATE or DELETE.
type reference struct {
	syntax *ast.AliasedTableExpr
	alias  string
	// stored is empty for a derived table or a common table expression.
	stored ast.TableName
}

// referencesOf lists the tables of a clause.
func referencesOf(from ast.TableExprs, with *ast.With) (all []reference) {
	for _, table := range from {
		switch t := table.(type) {
		case *ast.ParenTableExpr:
			all = append(all, referencesOf(t.Exprs, with)...)
		case *ast.JoinTableExpr:
			all = append(all, referencesOf(ast.TableExprs{t.LeftExpr, t.RightExpr}, with)...)
		case *ast.AliasedTableExpr:
			found := reference{syntax: t, alias: t.As.String()}
			name, _ := t.Expr.(ast.TableName)
			if t.As.IsEmpty() {
				found.alias = name.Name.String()
			}
			if !name.IsEmpty() && !isCommonTable(name, with) {
				found.stored = name
			}
			all = append(all, found)
		}
	}
	return all
}

func isCommonTable(name ast.TableName, with *ast.With) bool {
	return with != nil && name.DbQualifier.IsEmpty() && slices.ContainsFunc(with.Ctes, func(cte *ast.CommonTableExpr) bool {
		return strings.EqualFold(cte.As.String(), name.Name.String())
	})
}

// isCalled reports whether a name means this table.
func (ref reference) isCalled(name ast.TableName, currentDatabase string) bool {
	if !ref.stored.DbQualifier.IsEmpty() {
		currentDatabase = ref.stored.DbQualifier.String()
	}
	return strings.EqualFold(ref.alias, name.Name.String()) &&
		(name.DbQualifier.IsEmpty() || strings.EqualFold(name.DbQualifier.String(), currentDatabase))
}

func manyTargets(verb string) error {
	return unsupported(verb+" of more than one table", "each table commits alone, so use a statement for each")
}

// search finds the rows that an UPDATE or DELETE acts on. Its query's first column is each row's address.
type search struct {
	*write
	query *ast.Select
	alias string
	// joins says that a row can be found many times, and seen has those that have been, by part.
	joins bool
	seen  map[int64][]uint64
}

// beginSearch holds the target, and makes the query read it as it is held. Reads is whatever else the statement evaluates.
func (r *statement) beginSearch(query *ast.Select, target reference, needs access.Privilege, ignore bool, reads ast.SQLNode) (*search, error) {
	_, single := query.From[0].(*ast.AliasedTableExpr)
	s := &search{query: query, alias: target.alias, joins: !single || len(query.From) > 1, seen: map[int64][]uint64{}}
	switch {
	case target.stored.IsEmpty() || target.syntax.AsOf != nil:
		return nil, notUpdatable(target.alias)
	case len(target.syntax.Partitions) > 0:
		return nil, unsupported("PARTITION", "")
	case s.joins && (len(query.OrderBy) > 0 || query.Limit != nil):
		return nil, newError(codeWrongUsage, "Incorrect usage of a join with ORDER BY or LIMIT")
	case query.Limit != nil && query.Limit.Offset != nil:
		return nil, syntaxErrorf("this LIMIT takes no offset")
	case s.joins || readsRows(query.Where, query.OrderBy, reads):
		needs |= access.Select
	}
	var err error
	if s.write, err = r.beginWrite(target.stored, needs, ignore); err != nil {
		return nil, err
	}
	if r.session.variable("sql_safe_updates") == int8(1) && !s.isSafe() {
		s.hold.Release()
		return nil, newError(codeUnsafeUpdate, "You are using safe update mode and you tried to update a table without a WHERE that uses a KEY column")
	}
	own, from := s.newOwnTable(s.alias, s.schema.Fields, s.schema.Key)
	own.snapshot, *target.syntax = s.hold.Snapshot, *from
	addItem(query, columnOf(s.alias, addressName))
	if query.Limit != nil {
		s.orderByKey()
	}
	return s, nil
}

// isSafe reports whether the statement has a LIMIT, or a condition that names the first column of the key.
func (s *search) isSafe() bool {
	safe := s.query.Limit != nil
	for _, clause := range []ast.SQLNode{s.query.Where, s.query.From} {
		eachName(clause, func(name *ast.ColName, inSubquery bool) {
			safe = safe || !inSubquery && len(s.schema.Key) > 0 && s.schema.Index(name.Name.String()) == s.schema.Key[0]
		})
	}
	return safe
}

// orderByKey breaks ties as InnoDB does, which visits rows in the order of their keys.
func (s *search) orderByKey() {
	for _, name := range s.schema.KeyNames() {
		s.query.OrderBy = append(s.query.OrderBy, ascending(s.alias, name))
	}
}

const addressRowBits = 32

func splitAddress(address int64) (part int64, row uint32) {
	return address >> addressRowBits, uint32(address)
}

// found returns the rows of a chunk that name a row of the target for the first time. An outer join's may name none.
func (s *search) found(addresses *batch.Column) (rows []uint32) {
	for i, address := range addresses.Words {
		if addresses.States[i] == batch.Present && (!s.joins || s.isNew(splitAddress(address))) {
			rows = append(rows, uint32(i))
		}
	}
	return rows
}

func (s *search) isNew(part int64, row uint32) bool {
	if s.seen[part] == nil {
		s.seen[part] = make([]uint64, s.hold.Snapshot.Parts[part].Rows()/64+1)
	}
	word, bit := &s.seen[part][row/64], uint64(1)<<(row%64)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}

// addressesOf returns some rows of a chunk as the writer deletes them.
func (s *search) addressesOf(addresses *batch.Column, rows []uint32) (all []table.Address) {
	last := int64(-1)
	for _, i := range rows {
		part, row := splitAddress(addresses.Words[i])
		if part != last {
			all, last = append(all, table.Address{Part: s.hold.Snapshot.Parts[part]}), part
		}
		all[len(all)-1].Rows = append(all[len(all)-1].Rows, row)
	}
	return all
}
