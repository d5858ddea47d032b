package sqlfuncs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/catalog"
	"tarn/catalog/query"
	"tarn/catalog/query/lexer"
	"tarn/ingest/jobs"
	"tarn/sqlfuncs/manifest"
	"tarn/storage/batch"
)

// applyReportEvery is how often a run tells its progress, and stores which objects it has created.
const applyReportEvery = 500 * time.Millisecond

// applyStatement makes the server match the statements that `tarn apply` sends.
type applyStatement struct {
	*funcs
	engine *query.Engine
	turn   *semaphore.Weighted
	packed string
}

func (f *funcs) registerApply(engine *query.Engine) {
	turn := semaphore.NewWeighted(1)
	engine.RegisterStatements(func(text string) (query.Statement, string, error) {
		const verb = "APPLY"
		if len(text) < len(verb) || !strings.EqualFold(text[:len(verb)], verb) {
			return nil, "", nil
		}
		for token := range lexer.Tokens(text[len(verb):]) {
			if token.Kind == lexer.String {
				return applyStatement{f, engine, turn, token.Text[1 : len(token.Text)-1]}, text[len(verb)+token.End():], nil
			}
			break
		}
		return nil, "", nil
	})
}

func (applyStatement) Redacted() string { return "APPLY ..." }

func (s applyStatement) Run(ctx context.Context, _ query.Caller) (*batch.Batch, error) {
	request, err := manifest.Decode(s.packed)
	if err != nil {
		return nil, err
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)
	run := &applyRun{
		Request: request, live: s, catalog: s.Catalog, engine: s.engine,
		declared: map[string]*applyObject{}, unsaved: map[string]*catalog.Applied{},
	}
	result := newRows(text("action"), text("object"), text("place"), text("detail"))
	return result.Batch, s.Jobs.Run(ctx, jobs.Job{Kind: "apply", Target: request.Set, Run: func(ctx context.Context) (string, error) {
		err := run.run(ctx)
		for _, o := range run.objects {
			if o.Action != "" {
				result.add(o.Action, o.ref.String(), o.Place, o.Detail)
			}
		}
		if request.DryRun {
			return fmt.Sprintf("a dry run of %d statements", len(request.Statements)), err
		}
		return fmt.Sprintf("%d statements", len(request.Statements)), err
	}})
}

// applyRun is one APPLY. A dry run does the same as a real one, on a copy of the catalog.
type applyRun struct {
	manifest.Request
	live applyStatement
	// catalog and engine are the rehearsal's in a dry run.
	catalog   *catalog.Catalog
	engine    *query.Engine
	rehearsal catalog.Rehearsal
	sources   *query.Sources

	objects  []*applyObject
	declared map[string]*applyObject // by key
	feeders  []*applyFeeder
	tables   sync.Map                   // of *applyAwaited, by key
	records  map[string]catalog.Applied // as the run found them
	// finished and total count objects.
	finished, total atomic.Int64
	statementsRead  atomic.Int64

	mu      sync.Mutex
	unsaved map[string]*catalog.Applied
}

func (r *applyRun) run(ctx context.Context) (err error) {
	if err := r.catalog.Refresh(ctx); err != nil {
		return err
	}
	if r.DryRun {
		r.rehearsal = r.catalog.Rehearse(ctx)
		defer r.rehearsal.Close()
		r.catalog = r.rehearsal.Catalog
		if r.engine, err = r.engine.Rehearse(ctx, r.rehearsal); err != nil {
			return err
		}
	}
	if r.records, err = r.catalog.Applied(); err != nil {
		return err
	}
	r.sources = query.NewSources(r.catalog)
	stopReporting := r.report(ctx)
	defer func() { err = errors.Join(err, stopReporting(), ctx.Err()) }()

	if r.read(ctx); ctx.Err() != nil {
		return nil
	}
	r.link(ctx)
	if r.anyFailed() && !r.DryRun {
		return nil
	}
	// Accounts come first, as a view runs with its definer's grants.
	for _, onAccounts := range []bool{true, false} {
		r.settle(ctx, slices.DeleteFunc(slices.Clone(r.objects), func(o *applyObject) bool { return o.ref.onAccounts() != onAccounts }))
	}
	r.noteGrantsByHand()
	r.prune(ctx)
	return nil
}

func (r *applyRun) anyFailed() bool {
	return slices.ContainsFunc(r.objects, func(o *applyObject) bool { return o.Action == manifest.Failed })
}

// report tells progress and saves records until stop, which saves the rest even if the statement was killed.
func (r *applyRun) report(ctx context.Context) (stop func() error) {
	stopped, ticker := make(chan struct{}), time.NewTicker(applyReportEvery)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-ticker.C:
				jobs.Report(ctx, r.progress())
				_ = r.saveRecords(ctx) // what fails stays for the last try
			case <-stopped:
				return
			}
		}
	})
	return func() error {
		ticker.Stop()
		close(stopped)
		reporter.Wait()
		return r.saveRecords(context.WithoutCancel(ctx))
	}
}

func (r *applyRun) progress() string {
	if total := r.total.Load(); total > 0 {
		return fmt.Sprintf("%d of %d objects", r.finished.Load(), total)
	}
	return fmt.Sprintf("%d of %d statements read", r.statementsRead.Load(), len(r.Statements))
}

func (r *applyRun) record(key string, record *catalog.Applied) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsaved[key] = record
}

func (r *applyRun) saveRecords(ctx context.Context) error {
	r.mu.Lock()
	records := r.unsaved
	r.unsaved = map[string]*catalog.Applied{}
	r.mu.Unlock()
	if len(records) == 0 {
		return nil
	}
	err := r.catalog.SetApplied(ctx, records)
	if err != nil {
		for key, record := range records { // a run gives each key one value
			r.record(key, record)
		}
	}
	return err
}
