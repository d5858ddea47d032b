// Package marts_test checks marts through SQL, on a lake whose store can fail and whose clock can be moved.
package marts_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/catalog/duckdb"
	"tarn/catalog/query"
	"tarn/catalog/query/querytest"
	"tarn/ingest/jobs"
	"tarn/ingest/mart"
	"tarn/sqlfuncs"
	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/storage/memory"
)

// lake is a catalog, an engine and marts. Its sessions start in the database d.
type lake struct {
	t     *testing.T
	store blob.Store
	state string
	held  int64
	// stopped, if set, is all that the marts' clock shows.
	stopped atomic.Pointer[time.Time]
	// ahead moves the marts' clock.
	ahead atomic.Int64
	// writesLeft, while it counts down, has the process die at a write. lands says that this write still arrives.
	writesLeft  atomic.Int64
	lands, dead atomic.Bool

	catalog *catalog.Catalog
	engine  *query.Engine
	jobs    *jobs.Runner
	marts   *mart.Manager
}

func newLake(t *testing.T) *lake {
	t.Parallel()
	l := &lake{t: t, store: blobtest.NewMemory(time.Now), state: t.TempDir(), held: 64 << 20}
	l.start()
	t.Cleanup(l.stop)
	_, err := l.as("root", "", "CREATE DATABASE d")
	require.NoError(t, err)
	return l
}

func (l *lake) now() time.Time {
	if stopped := l.stopped.Load(); stopped != nil {
		return *stopped
	}
	return time.Now().Add(time.Duration(l.ahead.Load()))
}

func (l *lake) fault(op, _ string) blobtest.Fault {
	switch {
	case l.dead.Load():
		return blobtest.FailBefore
	case op != "put" && op != "create" || l.writesLeft.Add(-1) != 0:
		return blobtest.None
	}
	if l.dead.Store(true); l.lands.Load() {
		return blobtest.FailAfter
	}
	return blobtest.FailBefore
}

func (l *lake) start() {
	l.dead.Store(false)
	l.writesLeft.Store(-1)
	logger, budget := slog.New(slog.DiscardHandler), memory.NewBudget(256<<20)
	files, err := blob.NewFiles(blobtest.Faulty(l.store, l.fault), filepath.Join(l.state, "cache"), 1<<30)
	require.NoError(l.t, err)
	l.catalog, err = catalog.Open(l.t.Context(), catalog.Config{Files: files, Budget: budget, StateDir: l.state, Now: time.Now, Logger: logger})
	require.NoError(l.t, err)
	l.engine, err = query.New(query.Config{
		Catalog: l.catalog, Files: files, MemoryBytes: 512 << 20, SpillDir: l.state, RootPassword: "test", Logger: logger,
		CopyBytes: 1 << 30, Caching: querytest.Caching(duckdb.CacheAuto),
	})
	require.NoError(l.t, err)
	l.jobs = jobs.NewRunner(jobs.Config{Workers: 3, Now: l.now, Logger: logger})
	l.marts = mart.NewManager(mart.Config{
		Catalog: l.catalog, Engine: l.engine, Jobs: l.jobs, Budget: budget, HeldBytes: l.held, StateDir: l.state, Now: l.now, Logger: logger,
	})
	sqlfuncs.Register(l.engine, sqlfuncs.Services{Lake: l.store, Catalog: l.catalog, Jobs: l.jobs})
	sqlfuncs.RegisterMarts(l.engine, l.marts)
	l.marts.Start()
}

func (l *lake) stop() {
	require.NoError(l.t, l.jobs.Close(context.Background()))
	require.NoError(l.t, l.engine.Close())
	l.catalog.Close(context.Background())
}

func (l *lake) restart(loseState bool) {
	if l.stop(); loseState {
		require.NoError(l.t, os.RemoveAll(l.state))
	}
	l.start()
}

// as runs a statement for a user, and returns a line for each row, with " | " between cells.
func (l *lake) as(user, database, statement string) (lines []string, err error) {
	session := l.engine.NewSession(query.Identity{User: user, Host: "localhost"})
	defer session.Close()
	if database != "" {
		if err := session.Use(l.t.Context(), database); err != nil {
			return nil, err
		}
	}
	result, err := session.Query(l.t.Context(), statement)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	err = batch.Each(result.Next, func(rows *batch.Batch) error {
		for row := range rows.Len() {
			cells := make([]string, len(rows.Columns))
			for i := range cells {
				cells[i] = cellText(&rows.Columns[i], row)
			}
			lines = append(lines, strings.Join(cells, " | "))
		}
		return nil
	})
	return lines, err
}

// cellText shows a decimal as its unscaled digits, and a date as its number of days.
func cellText(column *batch.Column, row int) string {
	switch kind := column.Type.Kind; {
	case column.States[row] != batch.Present:
		return "NULL"
	case kind.IsFloat():
		return fmt.Sprintf("%.9g", column.Float(row)+0)
	case kind == batch.Decimal:
		return column.BigInt(row).String()
	case column.Type.InWords():
		return fmt.Sprint(column.Words[row])
	}
	return string(column.Bytes(row))
}

// run returns the last statement's rows.
func (l *lake) run(statements ...string) (lines []string) {
	l.t.Helper()
	for _, statement := range statements {
		var err error
		lines, err = l.as("root", "d", statement)
		require.NoError(l.t, err, statement)
	}
	return lines
}

func (l *lake) sorted(statement string) []string {
	l.t.Helper()
	return slices.Sorted(slices.Values(l.run(statement)))
}

func (l *lake) refuses(statement, message string) {
	l.t.Helper()
	_, err := l.as("root", "d", statement)
	require.ErrorContains(l.t, err, message, statement)
}

// outcome is the row of CALL refresh about the mart itself.
type outcome struct{ method, changed, reason string }

func (l *lake) refresh(name string) outcome {
	l.t.Helper()
	lines := l.run("CALL refresh('" + name + "')")
	cells := strings.Split(lines[len(lines)-1], " | ")
	return outcome{cells[1], cells[2], cells[4]}
}

// await waits until a statement gives some rows, in any order.
func (l *lake) await(statement string, want ...string) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if slices.Equal(l.sorted(statement), want) {
			return
		}
	}
	require.Equal(l.t, want, l.sorted(statement), "%s\n%s", statement, l.run("SHOW MARTS"))
}

func (l *lake) version(name string) string {
	l.t.Helper()
	return l.run("SELECT version FROM tarn.tables WHERE table_name = '" + name + "'")[0]
}
