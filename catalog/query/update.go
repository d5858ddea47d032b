package query

import (
	"fmt"
	"slices"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
	"tarn/catalog/coerce"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// updater rewrites the rows that a search finds. The search evaluates the first stage of the assignments, and an editor the rest.
type updater struct {
	*search
	first    []assignment
	editor   *editor
	assigned []int
	movesKey bool

	read, matched, changed int64
}

func (r *statement) update(update *ast.Update) (*Result, error) {
	target, err := r.updateTarget(update)
	if err != nil {
		return nil, err
	}
	query := &ast.Select{With: update.With, From: update.TableExprs, Where: update.Where, OrderBy: update.OrderBy, Limit: update.Limit}
	s, err := r.beginSearch(query, target, access.Update, update.Ignore != "", update.Exprs)
	if err != nil {
		return nil, err
	}
	defer s.hold.Release()
	u, err := s.newUpdater(update)
	if err != nil {
		return nil, err
	}
	if err := u.run(); err != nil {
		return nil, err
	}
	result := &Result{Affected: uint64(u.changed), Info: fmt.Sprintf("Rows matched: %d  Changed: %d  Warnings: %d", u.matched, u.changed, u.warnings)}
	if r.session.client.FoundRows {
		result.Affected = uint64(u.matched)
	}
	return result, s.commit("UPDATE")
}

// updateTarget returns the one table that has all the assigned columns.
func (r *statement) updateTarget(update *ast.Update) (target reference, err error) {
	all := referencesOf(update.TableExprs, update.With)
	if len(all) == 1 {
		return all[0], nil
	}
	for _, assigned := range update.Exprs {
		var owners []reference
		for _, ref := range all {
			owns := ref.isCalled(assigned.Name.Qualifier, r.ctx.GetCurrentDatabase())
			if assigned.Name.Qualifier.IsEmpty() {
				if owns, err = r.hasColumn(ref, assigned.Name.Name); err != nil {
					return target, err
				}
			}
			if owns {
				owners = append(owners, ref)
			}
		}
		switch name := ast.String(assigned.Name); {
		case len(owners) == 0:
			return target, newError(codeUnknownColumn, "Unknown column '%s' in 'field list'", name)
		case len(owners) > 1:
			return target, newError(codeAmbiguous, "Column '%s' in field list is ambiguous", name)
		case target.syntax != nil && target.syntax != owners[0].syntax:
			return target, manyTargets("UPDATE")
		}
		target = owners[0]
	}
	return target, nil
}

// hasColumn reports whether a reference is to a stored table with that column.
func (r *statement) hasColumn(ref reference, column ast.ColIdent) (bool, error) {
	if ref.stored.IsEmpty() {
		return false, nil
	}
	name, err := r.usableName(access.Select, ref.stored)
	if err != nil {
		return false, err
	}
	_, summary, err := r.describeTable(name)
	if err != nil && AsError(err).Code == codeNotATable {
		return false, nil
	}
	return err == nil && summary.Schema.Index(column.String()) >= 0, err
}

func (s *search) newUpdater(update *ast.Update) (*updater, error) {
	assignments, err := s.assignmentsOf(update.Exprs, s.alias)
	if err != nil {
		return nil, err
	}
	stages := [][]assignment{assignments} // over a join, MySQL promises them no order
	if !s.joins {
		stages = stagesOf(assignments, s.schema)
	}
	u := &updater{search: s, first: stages[0], editor: s.newEditor(s.alias, update.With, stages[1:]), assigned: assignedColumns(assignments)}
	u.movesKey = slices.ContainsFunc(u.assigned, func(at int) bool { return slices.Contains(s.schema.Key, at) })
	if u.movesKey && s.query.Limit == nil {
		s.orderByKey()
	}
	for _, field := range s.schema.Fields {
		addItem(s.query, columnOf(s.alias, field.Name))
	}
	for _, a := range u.first {
		addItem(s.query, a.value)
	}
	return u, nil
}

func (u *updater) run() error {
	width := len(u.columns)
	// Rows travel as the new columns, the old ones, and the address.
	edit := func(rows []batch.Column) error {
		edited, err := u.editor.edit(rows[:width], u.matched+1)
		if err != nil {
			return err
		}
		return u.replace(rows[width:2*width], edited, &rows[2*width])
	}
	runs := gatherer{take: edit}
	if len(u.editor.stages) > 0 {
		edit = runs.add
	}
	err := u.evaluate(u.query, func(forms []coerce.Form, cells []batch.Column) (err error) {
		cells = pick(cells, u.found(&cells[0]))
		old := slices.Clone(cells[1 : 1+width])
		for at, field := range u.schema.Fields {
			old[at].Type = field.Type // a result holds the same cells under a wider type
		}
		rows := slices.Concat(old, old, cells[:1])
		for i, a := range u.first {
			if rows[a.column], err = u.columns[a.column].Convert(&cells[1+width+i], forms[1+width+i], u.read+1); err != nil {
				return err
			}
		}
		u.read += int64(cells[0].Len())
		return edit(rows)
	})
	if err == nil {
		err = runs.flush()
	}
	if err != nil {
		return err
	}
	return u.editor.check()
}

// replace writes the rows that the assignments changed.
func (u *updater) replace(old, edited []batch.Column, addresses *batch.Column) error {
	var changed []uint32
	for row := range addresses.Len() {
		if differs(old, edited, u.assigned, row) {
			changed = append(changed, uint32(row))
		}
	}
	u.matched += int64(addresses.Len())
	if u.movesKey {
		return u.move(old, edited, changed)
	}
	u.changed += int64(len(changed))
	change := table.Change{Rows: u.batchOf(pick(edited, changed))}
	if len(u.schema.Key) == 0 {
		change.Delete = u.addressesOf(addresses, changed)
	}
	return u.hold.Apply(u.ctx, change)
}

// move writes rows whose keys may change. As in MySQL, a new key must be free when its row's turn comes.
func (u *updater) move(old, edited []batch.Column, changed []uint32) error {
	rows := batch.New(u.schema)
	add := func(op batch.Op, from []batch.Column, row uint32) {
		rows.Ops = append(rows.Ops, op)
		for at := range from {
			rows.Columns[at].AppendCell(&from[at], int(row))
		}
	}
	for _, row := range changed {
		add(batch.Delete, old, row)
		add(batch.Upsert, edited, row)
	}
	u.changed += int64(len(changed))
	clash := -1
	err := u.hold.Apply(u.ctx, table.Change{Rows: rows, Taken: func(row int) (bool, error) {
		if clash < 0 {
			clash = row
		}
		return false, nil
	}})
	switch {
	case err != nil || clash < 0:
		return err
	case u.rules.Warn != nil:
		return unsupported("UPDATE IGNORE that meets a duplicate key", u.duplicate(rows, clash).Error())
	}
	return u.duplicate(rows, clash)
}
