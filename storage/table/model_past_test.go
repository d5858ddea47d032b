package table_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

// restoration is a commit that kept a checkpoint and took the rows of another model.
type restoration struct {
	version    int64
	checkpoint int
	model      model
}

func (h *history) modelOf(snapshot *table.Snapshot) model {
	for _, r := range slices.Backward(h.restorations) {
		if r.version <= snapshot.Version && r.checkpoint == checkpointOf(snapshot) {
			return r.model
		}
	}
	return h.models[checkpointOf(snapshot)]
}

// travel saves, reads or restores a version, or replays the changes since one.
func (h *history) travel() error {
	ctx, newest := h.t.Context(), h.table.Committed().Version
	point := table.Point{Version: max(0, newest-h.random.Int64N(6))}
	if len(h.savepoints) > 0 && h.random.IntN(3) == 0 {
		point = table.Point{Savepoint: h.savepoints[h.random.IntN(len(h.savepoints))]}
	}
	past, release, err := h.table.At(ctx, point)
	if errors.Is(err, delta.ErrGone) && point.Savepoint == "" {
		return nil
	} else if err != nil {
		return err
	}
	switch h.random.IntN(5) {
	case 0:
		h.pins = append(h.pins, pinned{past, release})
		return h.check(past)
	case 1:
		name := fmt.Sprint("s", h.random.Uint32())
		if _, err = h.table.Save(ctx, name, table.Point{Version: past.Version}); err == nil {
			h.savepoints = append(h.savepoints, name)
		}
	case 2:
		err = h.restore(past)
	default:
		err = h.replay(past, newest)
	}
	if err == nil {
		err = h.check(past)
	}
	release()
	return err
}

func (h *history) restore(past *table.Snapshot) error {
	ctx := h.t.Context()
	h.beside.Wait() // so that the next version is the restore's
	h.alongside(func(t *table.Table, _ *table.Writer) error { _, err := t.Vacuum(ctx, time.Nanosecond); return err })
	hold, err := h.table.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Release()
	h.committed, h.model.rows = len(h.models)-1, maps.Clone(h.modelOf(past).rows)
	h.restorations = append(h.restorations, restoration{hold.Snapshot.Version + 1, h.committed, h.model.clone()})
	restored, err := hold.Restore(ctx, past.Version)
	if err != nil {
		return err
	}
	require.Equal(h.t, past.Schema.Fields, restored.Schema.Fields)
	require.Equal(h.t, hold.Snapshot.Checkpoint, restored.Checkpoint)
	if h.writer, err = h.table.Writer(ctx); err != nil {
		return err
	}
	return h.check(h.table.Live())
}

// replay applies the changes of each commit after a version, which must give the rows of the next.
func (h *history) replay(from *table.Snapshot, last int64) error {
	ctx := h.t.Context()
	last = min(last, from.Version+6)
	if from.Version >= last {
		return nil
	}
	changes, release, err := h.table.Changes(ctx, table.Point{Version: from.Version + 1}, &table.Point{Version: last})
	if errors.Is(err, delta.ErrGone) || errors.Is(err, table.ErrColumnChanged) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	all, err := readChanges(h.lake, changes)
	if err != nil {
		return err
	}
	width := len(changes.Schema.Fields) - 3
	schema := &batch.Schema{Fields: changes.Schema.Fields[:width]}
	rows, err := h.rowsUnder(schema, from.Version)
	for version := from.Version + 1; version <= last && err == nil; version++ {
		var removed [][]string
		keys := map[string][]string{}
		for ; len(all) > 0 && all[0][width+1] == strconv.FormatInt(version, 10); all = all[1:] {
			row, kind, key := all[0][:width], all[0][width], fmt.Sprintf("%q", all[0][:h.keys])
			keys[key] = append(keys[key], kind)
			equal := func(other []string) bool { return slices.Equal(row, other) }
			if kind == table.Inserted || kind == table.UpdatedAfter {
				require.False(h.t, slices.ContainsFunc(removed, equal), "a row that only moved is reported")
				rows = append(rows, row)
				continue
			}
			require.True(h.t, slices.ContainsFunc(rows, equal), "a removed row was not there")
			rows, removed = slices.DeleteFunc(rows, equal), append(removed, row)
		}
		for _, kinds := range keys {
			require.Contains(h.t, [][]string{{table.Inserted}, {table.Deleted}, {table.UpdatedBefore, table.UpdatedAfter}}, kinds)
		}
		var want [][]string
		if want, err = h.rowsUnder(schema, version); err == nil {
			require.Equal(h.t, sorted(want), sorted(rows), "version %d", version)
		}
	}
	return err
}

// rowsUnder checks a version against its model, and returns its rows under another schema.
func (h *history) rowsUnder(schema *batch.Schema, version int64) ([][]string, error) {
	snapshot, release, err := h.table.At(h.t.Context(), table.Point{Version: version})
	if err != nil {
		return nil, err
	}
	defer release()
	all := [][]string{}
	for _, part := range snapshot.Parts {
		rows, err := tabletest.Read(h.t.Context(), h.env.Files, schema, part)
		if err != nil {
			return nil, err
		}
		for row := range rows.Len() {
			if !tabletest.IsDeleted(part, row) {
				all = append(all, tabletest.Cells(rows, row))
			}
		}
	}
	return all, h.check(snapshot)
}

func readChanges(l *lake, changes *table.Changes) (all [][]string, err error) {
	var columns []int
	for at := range changes.Schema.Fields {
		columns = append(columns, at)
	}
	for reader := changes.Read(columns); ; {
		rows, err := reader.Next(l.t.Context())
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		for row := range rows.Len() {
			all = append(all, tabletest.Cells(rows, row))
		}
	}
}
