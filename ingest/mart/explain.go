package mart

import (
	"cmp"
	"context"
	"errors"

	"tarn/catalog"
	"tarn/catalog/plan/refresh"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// Forecast says how a mart would follow a small change to one of its inputs, or with no Input, the passing of time.
type Forecast struct {
	Input  catalog.Name
	Method Method
	Reason string
}

// rehearsal stands in for the data while a plan is derived for a change to one table.
type rehearsal struct {
	*reader
	changed string // a table's id
}

func (d rehearsal) Changes(scan *tree.Scan) (*batch.Batch, error) {
	if input, ok := d.r.query.Input(scan); !ok || input.ID != d.changed {
		return nil, nil
	}
	return &batch.Batch{}, nil
}

func (rehearsal) Before(scan *tree.Scan) (*tree.Scan, error) { return scan, nil }

func (rehearsal) Search(*tree.Scan, map[string]*batch.Column) error { return nil }

func (rehearsal) Collect(node tree.Node) (*batch.Batch, error) {
	rows := &batch.Batch{Columns: make([]batch.Column, len(node.Columns()))}
	for i := range rows.Columns {
		rows.Columns[i].Type = batch.Of(batch.Int64)
		rows.Columns[i].AppendWord(1)
	}
	return rows, nil
}

// Explain forecasts the methods of a mart, which need not exist. It runs no query.
func (m *Manager) Explain(ctx context.Context, def catalog.Table) (forecasts []Forecast, err error) {
	n := m.resolve(def)
	if n.fault != nil {
		return nil, n.fault
	}
	p := &pass{Manager: m, now: m.Now(), snapshots: map[string]*table.Snapshot{}}
	if err := p.pin(ctx, n.inputs...); err != nil {
		return nil, err
	}
	defer p.releases[0]()
	var opened *table.Table
	if def.ID != "" {
		if opened, err = m.Catalog.Open(ctx, def); err != nil {
			return nil, err
		}
	}
	r, err := p.begin(ctx, n, opened)
	if err != nil {
		return nil, err
	}
	if err := r.bind(ctx); err != nil {
		return nil, err
	}
	defer r.close()
	merges := r.was.Kept && r.suitsTotals(keepShare) || opened == nil && r.suitsTotals(startShare)
	for _, input := range n.inputs {
		reason, err := forecast(refresh.New(r.query.Root, rehearsal{r.reader, input.ID}), merges)
		method := Incremental
		if refusal, refused := errors.AsType[refresh.Refusal](cmp.Or(r.refuseOnEngine(), err)); refused {
			method, reason = Full, string(refusal)
		} else if err != nil {
			return nil, err
		}
		forecasts = append(forecasts, Forecast{input.FullName(), method, reason})
	}
	if r.query.Timed {
		forecasts = append(forecasts, Forecast{Method: Full, Reason: "it is rebuilt whenever what it reads of the clock, of history or of a system table has moved on"})
	}
	return forecasts, nil
}

func forecast(plan *refresh.Plan, merges bool) (reason string, err error) {
	if merges {
		for _, totals := range plan.Totals() {
			if _, err := totals.Changes(); err != nil {
				return "", err
			}
		}
		return reasonMerged, nil
	}
	edit, err := plan.Edit()
	if err == nil && edit != nil && edit.Replacement != nil {
		return reasonRecomputed, nil
	}
	return reasonRowByRow, err
}
