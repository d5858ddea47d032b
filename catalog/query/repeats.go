package query

import (
	"fmt"
	"slices"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan"
)

// bindingTextMax keeps large writes from being copied into a key.
const bindingTextMax = 64 << 10

// binding is what a session's SELECT was last bound to. It lets a repeat find the result without being parsed.
//
// Binding the same text again would give the same answer, grants included, while three things hold: the catalog,
// which has the accounts and views, is at the same version; the session has run nothing but SELECTs; and the tables,
// which have their own columns, are at the same snapshots. The first two are in its key.
type binding struct {
	shown     string
	columns   []Column
	tables    []*lakeTable
	resultKey string
}

// parseOrRecall is parse, unless the session has a binding for the text.
func (r *statement) parseOrRecall(text string, args []any) error {
	if r.bindingKey = ""; r.session.settingsID == 0 { // it keeps nothing yet, as many clients run something else after every SELECT
		r.session.settingsID = r.engine.lastSettingsID.Add(1)
	} else if len(args) == 0 && len(text) <= bindingTextMax && r.keepsResults() {
		r.bindingKey = fmt.Sprintf("%d %d %s", r.catalogVersion, r.session.settingsID, text)
		if known := r.engine.results.binding(r.bindingKey); known != nil {
			r.tree, r.shown = &ast.Select{}, known.binding.shown
			r.handler = func(r *statement) (*Result, error) { return r.repeat(text, known) }
			return nil
		}
	}
	err := r.parse(text)
	if selection, ok := r.tree.(ast.SelectStatement); !ok || selection.GetInto() != nil {
		r.bindingKey, r.session.settingsID = "", 0
	}
	return err
}

// repeat gives the kept result if the tables are unchanged, and otherwise runs the statement as any other.
func (r *statement) repeat(text string, known *cachedResult) (*Result, error) {
	bound := known.binding
	if entry, found := r.engine.results.find(bound.resultKey, known.snapshots); found {
		if err := r.pin(bound.tables); err != nil {
			return nil, err
		}
		if slices.Equal(r.weakSnapshots(bound.tables), known.snapshots) {
			return &Result{Columns: bound.columns, cached: true, next: replay(entry.rows)}, nil
		}
	}
	if err := r.parse(text); err != nil {
		return nil, err
	}
	return r.handler(r)
}

// keepBinding notes that the statement's text led to an entry of the result cache.
func (r *statement) keepBinding(query *plan.Query, bound binding, entry *cachedResult) {
	readsHistory := slices.ContainsFunc(bound.tables, func(t *lakeTable) bool { return t.fixed != nil })
	if r.bindingKey == "" || query.ReadsVariables || readsHistory || len(bound.tables) == 0 || r.ctx.WarningCount() > 0 {
		return
	}
	size := len(r.bindingKey) + len(bound.shown) + len(bound.resultKey) + columnBytes*len(bound.columns)
	for i, lake := range bound.tables {
		bound.tables[i] = &lakeTable{def: lake.def} // pinning needs no columns
		size += 2 * columnBytes
	}
	r.engine.results.add(r.bindingKey, &cachedResult{snapshots: entry.snapshots, binding: &bound, bytes: size, era: entry.era})
}
