package mart

import (
	"context"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"tarn/catalog/plan/refresh"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/table"
)

const errTooMuch = refresh.Refusal("following the changes would pass its memory limit")

// reader gives a refresh's plan the changes and the old rows of its inputs, each read once.
type reader struct {
	r   *refresher
	ctx context.Context // the refresh's

	differences map[string]*table.Difference // by table id
	earlier     map[string]*table.Snapshot
	changes     map[string]*batch.Batch // by table id and columns
	releases    []func()
}

func newReader(ctx context.Context, r *refresher) *reader {
	return &reader{
		r: r, ctx: ctx,
		differences: map[string]*table.Difference{}, earlier: map[string]*table.Snapshot{}, changes: map[string]*batch.Batch{},
	}
}

func (d *reader) close() {
	for _, release := range d.releases {
		release()
	}
}

// open finds where the changed rows are, and counts them once for each scan.
func (d *reader) open() (rows int64, err error) {
	for _, scan := range d.r.query.Scans {
		input, ok := d.r.query.Input(scan)
		if !ok {
			continue
		}
		if d.differences[input.ID] == nil {
			difference, release, err := d.r.was.since(d.ctx, input, d.r.snapshots[input.ID])
			if errors.Is(err, delta.ErrGone) {
				return 0, refresh.Refusal("an input no longer keeps its history since the last refresh")
			} else if err != nil {
				return 0, err
			}
			d.differences[input.ID], d.releases = difference, append(d.releases, release)
		}
		rows += d.differences[input.ID].Rows()
	}
	return rows, nil
}

func (d *reader) anyChange() (bool, error) {
	for _, scan := range d.r.query.Scans {
		if rows, err := d.Changes(scan); rows != nil || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (d *reader) Changes(scan *tree.Scan) (*batch.Batch, error) {
	input, ok := d.r.query.Input(scan)
	if !ok {
		return nil, nil
	}
	schema, columns := d.r.snapshots[input.ID].Schema, make([]int, len(scan.Fields))
	for i, field := range scan.Fields {
		columns[i] = schema.Index(field.Name)
	}
	key := fmt.Sprint(input.ID, columns)
	rows, known := d.changes[key]
	if known {
		return rows, nil
	}
	rows, err := d.weigh(d.differences[input.ID], schema, columns)
	if err == nil {
		d.changes[key] = rows
	}
	return rows, err
}

// weigh adds up the changed rows that are equal in some columns, so an update of other columns comes to nothing.
func (d *reader) weigh(difference *table.Difference, schema *batch.Schema, columns []int) (*batch.Batch, error) {
	const entryBytes = 64 // of the map and the weight
	cells, expected := make([]batch.Column, len(columns)), int(min(difference.Rows(), 1<<16))
	for i, at := range columns {
		cells[i].Type = schema.Fields[at].Type
		cells[i].Reserve(expected, 0)
	}
	weights := make([]int64, 0, expected)
	var key []byte
	var fresh []uint32
	places, held := make(map[xxh3.Uint128]int, expected), int64(0)
	err := difference.Read(d.ctx, columns, func(chunk *batch.Batch, rows int, added bool) error {
		weight := int64(-1)
		if fresh = fresh[:0]; added {
			weight = 1
		}
		for row := range rows {
			key = chunk.AppendNullableKey(key[:0], columns, row)
			identity := xxh3.Hash128(key)
			if place, known := places[identity]; known {
				weights[place] += weight
				continue
			}
			places[identity], weights, fresh = len(weights), append(weights, weight), append(fresh, uint32(row))
			if held += int64(entryBytes + len(key)); held > d.r.HeldBytes {
				return errTooMuch
			}
		}
		for i, at := range columns {
			cells[i].AppendRows(&chunk.Columns[at], fresh)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return withWeights(cells, weights), nil
}

// withWeights returns the rows whose weight is not zero, with that as their last column, or nil if there are none.
func withWeights(cells []batch.Column, weights []int64) *batch.Batch {
	cells = append(cells, batch.Column{Type: batch.Of(batch.Int64), Words: weights, States: make([]batch.State, len(weights))})
	kept := make([]uint32, 0, len(weights))
	for row, weight := range weights {
		if weight != 0 {
			kept = append(kept, uint32(row))
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for i, all := range cells {
		if len(kept) < len(weights) {
			cells[i] = batch.Column{Type: all.Type}
			cells[i].AppendRows(&all, kept)
		}
	}
	return &batch.Batch{Columns: cells}
}

func (d *reader) Before(scan *tree.Scan) (*tree.Scan, error) {
	input, _ := d.r.query.Input(scan)
	if d.earlier[input.ID] == nil {
		opened, err := d.r.Catalog.Open(d.ctx, input)
		if err != nil {
			return nil, err
		}
		snapshot, release, err := opened.At(d.ctx, table.Point{Version: d.r.was.Inputs[input.ID]})
		if err != nil {
			return nil, err
		}
		snapshot.Schema = d.r.snapshots[input.ID].Schema // columns are found by their present names
		d.earlier[input.ID], d.releases = snapshot, append(d.releases, release)
	}
	return d.r.query.ScanAt(scan, d.earlier[input.ID]), nil
}

func (d *reader) Rows(rows *batch.Batch, outputs []*tree.Column) *tree.Scan {
	return d.r.query.ScanRows(rows, outputs)
}

func (d *reader) Search(scan *tree.Scan, keys map[string]*batch.Column) error {
	input, ok := d.r.query.Input(scan)
	if !ok || len(keys) == 0 {
		return nil
	}
	snapshot := d.r.snapshots[input.ID]
	rows := snapshot.Rows()
	for name, column := range keys {
		rows = min(rows, rowsNear(snapshot, snapshot.Schema.Fields[snapshot.Schema.Index(name)], column))
	}
	return d.r.checkSearch(rows)
}

func (d *reader) Collect(node tree.Node) (*batch.Batch, error) {
	return d.collect(node, table.MaxChangeRows)
}

func (d *reader) collect(node tree.Node, rowsMax int64) (*batch.Batch, error) {
	all := placeholder(node, 0)
	return all, d.r.query.Run(node, func(rows *batch.Batch) error {
		if all.Len() == 0 {
			all.Columns = batch.New(rows.Schema).Columns
		}
		for i := range rows.Columns {
			all.Columns[i].AppendRange(&rows.Columns[i], 0, rows.Len())
		}
		if int64(all.Size()) > d.r.HeldBytes || int64(all.Len()) > rowsMax {
			return errTooMuch
		}
		return nil
	})
}

// placeholder returns so many rows of NULLs, with a relation's columns.
func placeholder(node tree.Node, rows int) *batch.Batch {
	all := &batch.Batch{}
	for _, column := range node.Columns() {
		cells := batch.Column{Type: column.Of.Storage()}
		cells.AppendNulls(rows)
		all.Columns = append(all.Columns, cells)
	}
	return all
}
