package query

import (
	"slices"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
	"tarn/catalog/coerce"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func (r *statement) delete(remove *ast.Delete) (*Result, error) {
	target, err := r.deleteTarget(remove)
	if err != nil {
		return nil, err
	}
	query := &ast.Select{With: remove.With, From: remove.TableExprs, Where: remove.Where, OrderBy: remove.OrderBy, Limit: remove.Limit}
	s, err := r.beginSearch(query, target, access.Delete, false, nil)
	if err != nil {
		return nil, err
	}
	defer s.hold.Release()
	result := &Result{}
	if !s.joins && query.Where == nil && query.OrderBy == nil && query.Limit == nil {
		result.Affected, err = uint64(s.hold.Snapshot.Rows()), s.removeAll()
	} else {
		err = s.evaluate(query, func(_ []coerce.Form, cells []batch.Column) error {
			rows := s.found(&cells[0])
			result.Affected += uint64(len(rows))
			return s.hold.Apply(r.ctx, table.Change{Delete: s.addressesOf(&cells[0], rows)})
		})
	}
	if err != nil {
		return nil, err
	}
	return result, s.commit("DELETE")
}

func (r *statement) deleteTarget(remove *ast.Delete) (reference, error) {
	if r.syntax.alias != "" {
		remove.TableExprs[0].(*ast.AliasedTableExpr).As = ast.NewTableIdent(r.syntax.alias)
	}
	all := referencesOf(remove.TableExprs, remove.With)
	switch {
	case len(remove.Partitions) > 0:
		return reference{}, unsupported("PARTITION", "")
	case len(remove.Targets) > 1:
		return reference{}, manyTargets("DELETE")
	case len(remove.Targets) == 0:
		return all[0], nil
	}
	at := slices.IndexFunc(all, func(ref reference) bool { return ref.isCalled(remove.Targets[0], r.ctx.GetCurrentDatabase()) })
	if at < 0 {
		return reference{}, newError(codeUnknownTarget, "Unknown table '%s' in MULTI DELETE", remove.Targets[0].Name.String())
	}
	return all[at], nil
}

func (r *statement) truncate(target ast.TableName) error {
	w, err := r.beginWrite(target, access.Drop, false)
	if err != nil {
		return err
	}
	defer w.hold.Release()
	if err := w.removeAll(); err != nil {
		return err
	}
	return w.commit("TRUNCATE")
}

func (w *write) removeAll() error {
	rows := batch.New(w.schema)
	rows.Ops = []batch.Op{batch.Truncate}
	for i := range rows.Columns {
		rows.Columns[i].AppendNull()
	}
	return w.hold.Apply(w.ctx, table.Change{Rows: rows})
}
