package query

import (
	"context"
	"errors"
	"fmt"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func readHandler(tree ast.Statement) handler {
	if explain, ok := tree.(*ast.Explain); ok {
		return explainHandler(explain)
	}
	selection, ok := tree.(ast.SelectStatement)
	switch {
	case !ok:
		return nil
	case selection.GetInto() != nil:
		return func(r *statement) (*Result, error) { return r.selectInto(selection) }
	}
	return func(r *statement) (*Result, error) { return r.runSelect(selection) }
}

// runSelect answers a client's own SELECT. Only these use the caches, so that marts and writes do not fill them.
func (r *statement) runSelect(tree ast.SelectStatement) (*Result, error) {
	for _, seconds := range takeSleeps(tree) {
		if err := r.sleep(seconds); err != nil {
			return nil, err
		}
	}
	afresh := refusesCache(tree) // binding changes the tree
	query, err := r.bindSelect(tree, plan.Settings{})
	if err != nil {
		return nil, err
	}
	result := &Result{Columns: columnsOf(r.ctx, query)}
	key, tables, cacheable := r.resultKey(query)
	if afresh || !cacheable {
		result.next, err = r.startOnCopies(query)
		return result, err
	}
	entry, found := r.engine.results.find(key, r.weakSnapshots(tables))
	r.keepBinding(query, binding{shown: r.shown, columns: result.Columns, tables: tables, resultKey: key}, entry)
	if found {
		result.cached, result.next = true, replay(entry.rows)
		return result, nil
	}
	next, err := r.startOnCopies(query)
	result.next = r.engine.results.filling(key, entry, next)
	return result, err
}

func (r *statement) startOnCopies(query *plan.Query) (next func() (*batch.Batch, error), err error) {
	r.tables.usesCopies = true
	if next, err := r.lookUpRow(query); next != nil || err != nil {
		return next, err
	}
	for ; ; r.tables.usesCopies = false {
		selected, err := r.planExecution(query)
		if err != nil {
			return nil, err
		}
		err = selected.Start(selected.text)
		if failure, ok := errors.AsType[*duckdb.Error](err); !ok || failure.Class != duckdb.CopyDamaged {
			return selected.Next, err
		}
		selected.Close()
	}
}

// copyOf returns how a scan may use a table's copy, if it may.
func (r *statement) copyOf(t *lakeTable) *duckdb.CopyOf {
	if !r.tables.usesCopies || t.fixed != nil {
		return nil
	}
	tables, def := r.engine.catalog, t.def // the statement is not kept
	return &duckdb.CopyOf{ID: def.ID, Pin: func(ctx context.Context) (*table.Snapshot, func(), error) {
		snapshots, release, err := tables.Pin(ctx, def)
		if err != nil {
			return nil, nil, fmt.Errorf("pin the table: %w", err)
		}
		return snapshots[0], release, nil
	}}
}
