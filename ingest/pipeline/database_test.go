package pipeline_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/ingest/jobs"
	"tarn/ingest/repair"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
	"tarn/storage/batch"
)

// fakeSource is a source database that notes the repairs that are asked of it, and changes no row. The interop tests use a real one.
type fakeSource struct {
	world *world

	mu      sync.Mutex
	columns []sourcedb.Column
	answer  func(context.Context, repair.Request) error
	found   repair.Result
	repairs []repairCall
}

// repairCall is a backfill, and the table's rows when it began.
type repairCall struct {
	unattended bool
	rows       []string
}

func (d *fakeSource) set(change func(*fakeSource)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(d)
}

func (d *fakeSource) Describe(_ context.Context, _ catalog.Connection, name sourcedb.Name) (*sourcedb.Table, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if name.String() != "public.items" || d.columns == nil {
		return nil, sourcedb.ErrNoTable
	}
	return &sourcedb.Table{Name: name, Columns: slices.Clone(d.columns), Key: []string{"id"}}, nil
}

func (d *fakeSource) Verify(context.Context, repair.Mirror, repair.Request) (repair.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.found, nil
}

func (d *fakeSource) Backfill(ctx context.Context, mirror repair.Mirror, request repair.Request) (repair.Result, error) {
	d.mu.Lock()
	d.repairs = append(d.repairs, repairCall{request.Unattended, d.world.rows(d.world.table(mirror.Def.Name).Committed())})
	answer := d.answer
	d.mu.Unlock()
	if answer == nil {
		return repair.Result{}, nil
	}
	return repair.Result{}, answer(ctx, request)
}

func (w *world) answerRepairs(answer func(context.Context, repair.Request) error) {
	w.database.set(func(d *fakeSource) { d.answer = answer })
}

// hang is a repair that never ends.
func hang(ctx context.Context, _ repair.Request) error {
	<-ctx.Done()
	return ctx.Err()
}

// takeRepairs returns the backfills since its last call.
func (w *world) takeRepairs() (repairs []repairCall) {
	w.database.set(func(d *fakeSource) { repairs, d.repairs = d.repairs, nil })
	return repairs
}

// history returns the finished jobs of a kind, since the server started.
func (w *world) history(kind string) []jobs.Record {
	return slices.DeleteFunc(w.jobs.History(), func(r jobs.Record) bool { return r.Kind != kind || r.State == jobs.Running })
}

// healed syncs, and requires one unattended repair, recorded with its cause, that began with some rows.
func (w *world) healed(cause string, rows ...string) {
	w.t.Helper()
	w.sync()
	require.Equal(w.t, []repairCall{{true, sorted(rows)}}, w.takeRepairs())
	w.eventually("a job for: "+cause, func() bool {
		return slices.ContainsFunc(w.history("backfill"), func(r jobs.Record) bool {
			return r.State == jobs.Done && r.Target == "raw.items" && strings.Contains(r.Detail, cause)
		})
	})
	w.isWhole()
}

// isWhole requires that no repair is owed, after a restart either.
func (w *world) isWhole() {
	w.t.Helper()
	w.sync()
	w.restart()
	w.sync()
	require.Empty(w.t, w.takeRepairs())
	require.Empty(w.t, w.reaches(spec.Running).Note)
}

// healing returns a world in which items has one partition and a source database.
func healing(t *testing.T, with options, topic map[string]string) *world {
	w := newWorld(t)
	w.database.columns = []sourcedb.Column{
		{Name: "id", Type: batch.Of(batch.Int64), SourceType: "bigint", NotNull: true}, {Name: "v", Type: batch.Of(batch.String), SourceType: "text"},
	}
	require.NoError(t, w.cluster.CreateTopic(items, 1, topic))
	require.NoError(t, w.catalog.PutConnection(t.Context(), catalog.Connection{Name: "pg", Type: "postgres"}))
	w.def = mirror(with)
	w.def.Options["backfill_from"] = "{prefix}"
	return w
}
