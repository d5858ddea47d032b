package pipeline

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/catalog"
	"tarn/ingest/format/registry"
	"tarn/ingest/source"
	"tarn/ingest/spec"
)

const discoverEvery = 2 * time.Second

// runner is the spec.Runner of a pipeline whose source has streams.
type runner struct {
	manager    *Manager
	catalog    *catalog.Catalog
	logger     *slog.Logger
	def        catalog.Pipeline
	connection catalog.Connection
	routes     *spec.Routes
	driver     source.Driver

	source   source.Source // nil if the pipeline is paused
	registry *registry.Client

	// ctx ends once the feeds have committed, and watchCtx before they are asked to.
	ctx, watchCtx        context.Context
	cancel, stopWatching context.CancelFunc
	watching             sync.WaitGroup

	discovering sync.Mutex
	discovered  bool
	starts      starts

	mu          sync.Mutex
	feeds       map[string]*feed
	decoders    map[*spec.Settings]*sync.Pool
	trouble     error // of the last discovery
	restarts    int64
	lastRestart string
	syncs       int
}

func newRunner(m *Manager, routes *spec.Routes, connection catalog.Connection) (r *runner, err error) {
	r = &runner{
		manager: m, catalog: m.env.Catalog, logger: m.env.Logger.With("pipeline", routes.Def.Name),
		def: routes.Def, connection: connection, routes: routes, driver: drivers()[connection.Type],
		feeds: map[string]*feed{}, decoders: map[*spec.Settings]*sync.Pool{},
	}
	if !r.def.Paused {
		if r.registry, err = registry.Open(connection.Options); err != nil {
			return nil, err
		}
		if r.source, err = r.driver.Open(connection.Options, m.env.Budget); err != nil {
			r.registry.Close()
			return nil, err
		}
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.watchCtx, r.stopWatching = context.WithCancel(r.ctx)
	return r, nil
}

func (r *runner) Start() {
	if r.source != nil {
		r.watching.Go(r.watch)
	}
}

func (r *runner) Retry(table string) {
	for _, f := range r.sortedFeeds() {
		if table == "" || strings.EqualFold(table, f.target.Table) {
			f.post(func(in *inbox) { in.retry = true })
		}
	}
}

func (r *runner) Refresh() {
	for _, f := range r.sortedFeeds() {
		f.post(func(in *inbox) { in.catalogChanged = true })
	}
}

// continuous reports whether any table runs without being asked to.
func (r *runner) continuous() bool {
	return r.routes.Any(func(s *spec.Settings) bool { return !s.Once })
}

func (r *runner) watch() {
	ticker := time.NewTicker(discoverEvery)
	defer ticker.Stop()
	for r.discover(r.watchCtx) != nil || r.continuous() {
		select {
		case <-ticker.C:
		case <-r.watchCtx.Done():
			return
		}
	}
}

// discover gives each chosen stream a feed, and shows its own fault in the status.
func (r *runner) discover(caller context.Context) error {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(r.watchCtx, cancel)()
	r.discovering.Lock()
	defer r.discovering.Unlock()
	if err := cmp.Or(r.watchCtx.Err(), caller.Err()); err != nil {
		return err
	}
	err := withoutSecrets(source.Contain(func() error { return r.updateFeeds(ctx) }), r.connection)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.trouble == nil {
		r.logger.Warn("pipeline cannot reach its source, and keeps trying", errorAttrs(err)...)
	}
	r.trouble = err
	return err
}

func (r *runner) updateFeeds(ctx context.Context) error {
	names, err := r.source.Discover(ctx)
	if err != nil {
		return err
	}
	listed := r.choose(names)
	if !r.discovered {
		if err := r.loadStarts(ctx, listed); err != nil {
			return err
		}
		r.discovered = true
		// A table whose stream vanished while the pipeline was not running must say so.
		for _, def := range r.catalog.AllTables() {
			if strings.EqualFold(def.Pipeline, r.def.Name) && !listed[def.Source] && r.routes.Leads(def.Source, def.FullName()) {
				listed[def.Source] = false
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, f := range r.feeds {
		if f.setListed(listed[name]) {
			delete(r.feeds, name)
		}
	}
	for name, isListed := range listed {
		if r.feeds[name] == nil {
			r.feeds[name] = newFeed(r, name, isListed)
		}
	}
	return nil
}

func (r *runner) sortedFeeds() []*feed {
	r.mu.Lock()
	feeds := slices.Collect(maps.Values(r.feeds))
	r.mu.Unlock()
	slices.SortFunc(feeds, func(a, b *feed) int { return strings.Compare(a.name, b.name) })
	return feeds
}

// feedsOf returns the feeds that would land in a table, or all of them if its name is zero.
func (r *runner) feedsOf(name catalog.Name) []*feed {
	return slices.DeleteFunc(r.sortedFeeds(), func(f *feed) bool {
		return name != catalog.Name{} && (!strings.EqualFold(f.target.Database, name.Database) || !strings.EqualFold(f.target.Table, name.Table))
	})
}

func (r *runner) countRestart(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restarts++
	r.lastRestart = cause.Error()
}

// Stop has every feed commit, and abandons those that have not when ctx ends.
func (r *runner) Stop(ctx context.Context) error {
	defer r.cancel()
	defer context.AfterFunc(ctx, r.cancel)()
	r.stopWatching()
	r.watching.Wait()
	r.discovering.Lock() // a Sync may be adding feeds
	feeds := r.sortedFeeds()
	r.discovering.Unlock()

	closed := make(chan error, len(feeds))
	for _, f := range feeds {
		f.post(func(in *inbox) { in.closed = closed })
	}
	var failures []error
	for range feeds {
		if err := <-closed; err != nil {
			failures = append(failures, err)
		}
	}
	if r.source != nil {
		r.source.Close()
	}
	r.registry.Close()
	return spec.JoinFailures(failures)
}

// errorAttrs logs an error, with its stack if it is a panic.
func errorAttrs(err error) []any {
	if p, isPanic := errors.AsType[*source.Panic](err); isPanic {
		return []any{"error", err, "stack", string(p.Stack)}
	}
	return []any{"error", err}
}
