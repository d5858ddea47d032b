// Package pipeline runs the catalog's pipelines. Each has a runner, which owns one source and
// a feed for each of its streams. A feed decodes its stream into one table.
//
// A feed is state with no goroutine: shared workers give it a turn when its stream has records,
// its alarm rings or a caller wants something. Rows, rejects and the checkpoint after them go to
// the table in one change, so after any fault a feed drops what it fetched and reads again from
// the table's checkpoint.
package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/catalog"
	"tarn/storage/memory"
)

const (
	// There are more workers than cores, since a turn may wait for the lake.
	workersMin = 16
	commitsMax = 8
	// handoverMax is how long a changed pipeline gets to commit before it is replaced anyway.
	handoverMax = 30 * time.Second
)

var errClosed = errors.New("the server is shutting down")

// Config is what a Manager needs. Every field is required.
type Config struct {
	Catalog *catalog.Catalog
	Budget  *memory.Budget
	// Now gives the times that are stored. Waits are by the system's clock.
	Now    func() time.Time
	Logger *slog.Logger
}

// Manager runs pipelines. It is safe for concurrent use.
type Manager struct {
	config  Config
	turns   pool
	commits pool
	clock   clock

	reconciling sync.Mutex // held while runners are stopped and started
	closed      bool

	// claiming is held, by a hash of its id, while a feed takes over an existing table.
	claiming [64]sync.Mutex

	mu      sync.Mutex
	runners map[string]*runner // by name, in lower case; replaced, never changed
}

// NewManager returns a manager that runs nothing until Start.
func NewManager(config Config) *Manager {
	return &Manager{
		config:  config,
		turns:   pool{limit: max(workersMin, 2*runtime.GOMAXPROCS(0))},
		commits: pool{limit: commitsMax},
	}
}

// Start runs the catalog's pipelines in the background, until Close.
func (m *Manager) Start(ctx context.Context) { m.reconcile(ctx) }

// Reconcile makes what runs match the catalog. A pipeline that is changed or dropped commits first.
// One that cannot run is no error here, and says why in its Status.
func (m *Manager) Reconcile(ctx context.Context) error {
	for _, r := range m.reconcile(ctx) {
		// So that "latest" means the moment of the statement. The runner shows and retries a fault.
		if r.source != nil && r.routes.any(func(s *settings) bool { return s.latest }) {
			_ = r.discover(ctx)
		}
	}
	return ctx.Err()
}

// reconcile returns the runners that it started.
func (m *Manager) reconcile(ctx context.Context) (started []*runner) {
	m.reconciling.Lock()
	defer m.reconciling.Unlock()
	if m.closed {
		return nil
	}
	old := maps.Clone(m.current())
	next := map[string]*runner{}
	var kept []*runner
	for _, def := range m.config.Catalog.Pipelines() {
		key := strings.ToLower(def.Name)
		connection, err := m.config.Catalog.Connection(def.Connection)
		if r := old[key]; r != nil && reflect.DeepEqual(r.def, def) && reflect.DeepEqual(r.connection, connection) {
			delete(old, key)
			next[key], kept = r, append(kept, r)
		} else {
			next[key] = newRunner(m, def, connection, err)
			started = append(started, next[key])
		}
	}

	ctx, cancel := context.WithTimeout(ctx, handoverMax)
	defer cancel()
	if err := stopAll(ctx, old); err != nil {
		m.config.Logger.Warn("a changed pipeline could not commit; its records will be read again", "error", err)
	}
	m.mu.Lock()
	m.runners = next
	m.mu.Unlock()
	for _, r := range started {
		r.start()
	}
	for _, r := range kept {
		for _, f := range r.sortedFeeds() {
			f.post(func(in *inbox) { in.catalogChanged = true })
		}
	}
	return started
}

func stopAll(ctx context.Context, runners map[string]*runner) error {
	results := make(chan error, len(runners))
	for _, r := range runners {
		go func() { results <- r.stop(ctx) }()
	}
	var err error
	for range runners {
		err = errors.Join(err, <-results)
	}
	return err
}

// Close commits what every table has applied, while ctx allows, and stops.
func (m *Manager) Close(ctx context.Context) error {
	m.reconciling.Lock()
	defer m.reconciling.Unlock()
	m.closed = true
	err := stopAll(ctx, m.current())
	m.mu.Lock()
	m.runners = nil
	m.mu.Unlock()
	m.commits.running.Wait()
	m.turns.running.Wait()
	return err
}

func (m *Manager) current() map[string]*runner {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.runners
}

// Retry has a pipeline's stopped table try again, or all of them if table is empty.
// One whose cause remains stops again.
func (m *Manager) Retry(pipeline, table string) {
	if r := m.current()[strings.ToLower(pipeline)]; r != nil {
		for _, f := range r.sortedFeeds() {
			if table == "" || strings.EqualFold(table, f.target.Table) {
				f.post(func(in *inbox) { in.retry = true })
			}
		}
	}
}

// Status describes every pipeline, sorted by name.
func (m *Manager) Status() []Status {
	runners := m.current()
	all := make([]Status, 0, len(runners))
	for _, name := range slices.Sorted(maps.Keys(runners)) {
		all = append(all, runners[name].status())
	}
	return all
}
