package table

import (
	"context"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

// PinCommitted is Pin for the tables' last commits.
func PinCommitted(tables ...*Table) (snapshots []*Snapshot, release func()) {
	if len(tables) == 0 {
		return nil, func() {}
	}
	return tables[0].env.pin(len(tables), func(i int) *Snapshot { return tables[i].Committed() })
}

// VersionAfterRound returns the version that stands for a committed snapshot while its group's record is at a round.
func (s *Snapshot) VersionAfterRound(recorded int64) int64 {
	if marks := s.rounds.after(recorded); len(marks) > 0 {
		return marks[0].Before
	}
	return s.Version
}

// Difference is the rows to add to an earlier version, and to take from it, that give a later one.
// Unlike Changes it is found from bitmaps alone, so a row that was written again as it was is on both sides.
type Difference struct {
	// First is the time of the first commit that changed a row or a column, or zero if none did.
	First time.Time
	// Start is the time of the earlier version's commit.
	Start time.Time

	later   *Snapshot
	schemas []*batch.Schema
	files   []changedRows
}

// Since returns how a committed snapshot differs from an earlier version. Vacuum keeps the rows until release is called.
func (s *Snapshot) Since(ctx context.Context, version int64) (difference *Difference, release func(), err error) {
	if version > s.Version {
		return nil, nil, fmt.Errorf("version %d is later than version %d", version, s.Version)
	}
	d := &Difference{Start: s.Time, later: s}
	if version == s.Version {
		return d, func() {}, nil
	}
	state, release, err := s.table.log.KeepFrom(ctx, version+1)
	if err != nil {
		return nil, nil, err
	}
	if err := d.walk(ctx, state); err != nil {
		release()
		return nil, nil, err
	}
	return d, release, nil
}

// walk takes each run of commits between two compactions as one.
func (d *Difference) walk(ctx context.Context, state *delta.State) error {
	start := state
	d.Start, d.schemas = state.Time, []*batch.Schema{state.Metadata.Schema}
	err := d.later.table.log.Walk(ctx, state, d.later.Version, func(before, after *delta.State, dataChange bool) error {
		if state = after; !dataChange {
			if err := d.add(ctx, start, before); err != nil {
				return err
			}
			start = after
		}
		altered := !slices.Equal(after.Metadata.Schema.Fields, before.Metadata.Schema.Fields)
		if altered {
			d.schemas = append(d.schemas, after.Metadata.Schema)
		}
		if (dataChange || altered) && d.First.IsZero() {
			d.First = after.Time
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.add(ctx, start, state)
}

func (d *Difference) add(ctx context.Context, before, after *delta.State) error {
	if before == after {
		return nil
	}
	removed, added, err := d.later.table.movedBetween(ctx, before, after)
	d.files = slices.Concat(d.files, removed, added)
	return err
}

// Rows returns how many rows the two sides have together.
func (d *Difference) Rows() (rows int64) {
	for _, file := range d.files {
		for _, word := range file.rows {
			rows += int64(bits.OnesCount64(word))
		}
	}
	return rows
}

// Read visits the rows a chunk at a time, in no order. A chunk has the later snapshot's schema, with cells
// only in the given columns, and is valid during its visit. Files are read in parallel, but no two visits overlap.
func (d *Difference) Read(ctx context.Context, columns []int, visit func(chunk *batch.Batch, rows int, added bool) error) error {
	schema := d.later.Schema
	for _, at := range columns {
		field := schema.Fields[at]
		for _, earlier := range d.schemas {
			if was := earlier.IndexOfID(field.ID); was < 0 || earlier.Fields[was].Type != field.Type {
				return fmt.Errorf("column %q was dropped or changed its type", field.Name)
			}
		}
	}
	var visiting sync.Mutex
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range d.files {
		readers.Go(func() error {
			d.later.table.fetchColumns(ctx, file, schema, columns)
			picker, err := d.later.table.pickRows(ctx, file, schema, columns)
			if err != nil {
				return err
			}
			defer picker.close()
			for chunk := batch.New(schema); ; {
				rows, err := picker.next(ctx, chunk)
				if err != nil || len(rows) == 0 {
					return err
				}
				visiting.Lock()
				err = visit(chunk, len(rows), file.added)
				visiting.Unlock()
				if err != nil {
					return err
				}
			}
		})
	}
	return readers.Wait()
}
