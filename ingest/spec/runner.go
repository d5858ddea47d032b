package spec

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"tarn/catalog"
	"tarn/ingest/jobs"
	"tarn/ingest/landing"
	"tarn/storage/memory"
)

var (
	// ErrReplaced ends a call whose runner was stopped.
	ErrReplaced = errors.New("the pipeline was changed")
	// ErrNoGap refuses to skip a gap that is not there.
	ErrNoGap = errors.New("it is not stopped at a gap")
)

// Env is what a server gives its runners.
type Env struct {
	Catalog *catalog.Catalog
	Budget  *memory.Budget
	// Now gives the times that are stored. Waits are by the system's clock.
	Now    func() time.Time
	Logger *slog.Logger
	Lake   *landing.Lake
	Healer Healer
	// Committer returns the scheduler's place for commits of a group, for a runner that has its own loop.
	Committer func(group string) *jobs.Caller
	// StillFed is landing.Spec's.
	StillFed func(catalog.Table) bool
}

// Healer repairs tables from their source databases, in the background.
type Healer interface {
	// Need notes that a table may differ from its source. The note is in the lake when it returns, so a
	// runner calls it before it commits a position past the cause. The repair begins with a Sync of the table.
	Need(ctx context.Context, def catalog.Table, cause string) error
	// Pending reports whether a repair of a table is due or running. One that waits for a person is neither.
	Pending(def catalog.Table) bool
	// Done clears what a table was owed when def was read, for a runner that has made the table anew itself.
	Done(ctx context.Context, def catalog.Table) error
}

// Runner runs one definition of a pipeline, and reads nothing if that is paused. A change to it makes a new runner.
type Runner interface {
	// Start begins the work in the background.
	Start()
	// Stop commits what is applied, while ctx allows, and ends all work.
	Stop(ctx context.Context) error
	Status() Status
	// Sync returns once all that the source held at the call is committed, for one table, or for all if only is zero.
	// It waits for no repair.
	Sync(ctx context.Context, only catalog.Name) ([]Synced, error)
	// Retry has a stopped table try again, or all of them if table is empty. One whose cause remains stops again.
	Retry(table string)
	// SkipGap takes a table past the gap that it is stopped at, with no repair, or fails with ErrNoGap.
	SkipGap(ctx context.Context, table catalog.Name) error
	// Repaired follows each repair of a table, and brings its other layers in line with it.
	Repaired(ctx context.Context, table catalog.Name) error
	// Replay tries the open rejects of every table again.
	Replay(ctx context.Context) ([]landing.Replayed, error)
	// Refresh says that the catalog has changed. It does not block.
	Refresh()
}

// Synced is a table, and a version of it that holds all that its source did when Sync was called.
type Synced struct {
	Database, Table string
	Version         int64
}
