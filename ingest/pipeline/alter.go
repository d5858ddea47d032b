package pipeline

import (
	"context"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"tarn/catalog"
	"tarn/ingest/spec"
)

// abandonAfter is how long a feed whose work has been cancelled gets to end.
const abandonAfter = 2 * time.Second

// altered returns the pipeline under a definition that differs only in what it says of single tables, with
// the same runner. It returns nil if the runner must be replaced.
func (p *managed) altered(def catalog.Pipeline, connection catalog.Connection) *managed {
	whole := def
	whole.Tables = p.def.Tables
	if _, streams := p.runner.(*runner); !streams || p.broken != nil || !reflect.DeepEqual(p.def, whole) || !reflect.DeepEqual(p.connection, connection) {
		return nil
	}
	routes, err := parseRoutes(def, connection)
	if err != nil || isReplica(routes) || selection(routes) != selection(p.routes) {
		return nil
	}
	// A feed goes on for as long as its settings are the same value.
	routes.Defaults = p.routes.Defaults
	for name, override := range def.Tables {
		if old, had := p.def.Tables[name]; had && reflect.DeepEqual(old, override) {
			routes.Overrides[strings.ToLower(name)] = p.routes.Overrides[strings.ToLower(name)]
		}
	}
	return &managed{def: def, connection: connection, routes: routes, runner: p.runner}
}

// reroute replaces the feeds whose settings have changed, each after its last commit. The others run on.
func (r *runner) reroute(ctx context.Context, routes *spec.Routes) error {
	r.mu.Lock()
	r.current.Store(routes)
	var changed []*feed
	for _, f := range r.feeds {
		if routes.SettingsOf(f.target.Table) != f.settings {
			changed = append(changed, f)
		}
	}
	maps.DeleteFunc(r.decoders, func(s *spec.Settings, _ *sync.Pool) bool { return s != routes.Defaults })
	r.mu.Unlock()
	r.Start() // a table may have become continuous
	return closeFeeds(ctx, changed)
}

// succeed gives a closed feed's stream a new one, unless the runner is stopping.
func (r *runner) succeed(f *feed, listed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchCtx.Err() == nil {
		r.feeds[f.name] = newFeed(r, f.name, listed)
	}
}

// closeFeeds has feeds commit and finish, and waits for them while ctx allows.
func closeFeeds(ctx context.Context, feeds []*feed) error {
	for _, f := range feeds {
		f.close()
	}
	var failures []error
	for _, f := range feeds {
		select {
		case <-f.ended:
		case <-ctx.Done():
		}
		select {
		case <-f.ended:
			if f.fault != nil {
				failures = append(failures, f.describe(f.fault))
			}
		default:
			failures = append(failures, f.describe(errUnfinished))
		}
	}
	return spec.JoinFailures(failures)
}
