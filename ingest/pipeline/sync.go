package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tarn/catalog"
	"tarn/ingest/spec"
)

const (
	// Sync gives up on a source that has been in trouble for syncPatience, on tables that have
	// had no record for syncSilenceMax, and on one that has restarted syncRestartsMax times.
	syncPatience    = 8 * time.Second
	syncSilenceMax  = 60 * time.Second
	syncRestartsMax = 6
	syncPoll        = 250 * time.Millisecond
)

var errTablePaused = fmt.Errorf("it %w", errPaused)

// goal is what a Sync or a scheduled run wants of one feed.
type goal struct {
	end       []byte
	skip      bool      // it wants only that the feed goes past a gap
	due       time.Time // set if it is a scheduled run's, which is never given up
	outcomes  chan<- outcome
	abandoned *atomic.Bool

	// The rest belongs to the feed's turns.
	reached   bool // all before end is applied
	skipped   bool
	covered   bool // the commit in flight began after that
	committed bool
	restarts  int
	fault     error // behind the last restart
}

func (g *goal) skips() bool { return g.skip }

func (g *goal) scheduled() bool { return !g.due.IsZero() }

type outcome struct {
	feed     *feed
	hasTable bool
	version  int64
	err      error
}

func (r *runner) Sync(ctx context.Context, only catalog.Name) ([]spec.Synced, error) {
	return r.pursue(ctx, only, false)
}

func (r *runner) SkipGap(ctx context.Context, table catalog.Name) error {
	_, err := r.pursue(ctx, table, true)
	return err
}

// pursue gives a goal to each feed of a table, or of the pipeline, and waits for them.
func (r *runner) pursue(ctx context.Context, only catalog.Name, skip bool) ([]spec.Synced, error) {
	r.countSync(1)
	defer r.countSync(-1)
	feeds, ends, err := r.findEnds(ctx, func() []*feed { return r.feedsOf(only) })
	if err != nil {
		return nil, err
	}
	if def, _ := r.catalog.Table(only.Database, only.Table); def.Source != "" {
		feeds = slices.DeleteFunc(feeds, func(f *feed) bool { return f.name != def.Source }) // the others are stopped by it
	}
	outcomes := make(chan outcome, len(feeds))
	abandoned := new(atomic.Bool)
	waiting, err := r.assign(feeds, ends, goal{skip: skip, outcomes: outcomes, abandoned: abandoned})
	defer func() {
		abandoned.Store(true)
		for f := range waiting {
			f.wake()
		}
	}()
	if err != nil {
		return nil, err
	}
	return r.await(ctx, only, waiting, outcomes)
}

// assign gives feeds a goal like the model, each with its own end, and returns those that took it.
func (r *runner) assign(feeds []*feed, ends map[string][]byte, model goal) (taken map[*feed]bool, err error) {
	taken = make(map[*feed]bool, len(feeds))
	for _, f := range feeds {
		g := model
		g.end = ends[f.name]
		if f.post(func(in *inbox) { in.goals = append(in.goals, &g) }) {
			taken[f] = true
		} else if f.isClosing() {
			err = spec.ErrReplaced
		}
	}
	if r.watchCtx.Err() != nil {
		err = spec.ErrReplaced
	}
	return taken, err
}

func (r *runner) countSync(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.syncs += change
}

// findEnds discovers streams and finds the ends of those chosen, through a short outage.
func (r *runner) findEnds(caller context.Context, choose func() []*feed) (feeds []*feed, ends map[string][]byte, err error) {
	for deadline := time.Now().Add(syncPatience); ; {
		if err = r.discover(caller); err == nil {
			feeds = choose()
			names := make([]string, len(feeds))
			for i, f := range feeds {
				names[i] = f.name
			}
			if ends, err = r.source.Ends(caller, names); err == nil {
				return feeds, ends, nil
			}
		}
		select {
		case <-caller.Done():
			return nil, nil, caller.Err()
		case <-r.watchCtx.Done():
			return nil, nil, spec.ErrReplaced
		case <-time.After(syncPoll):
		}
		if due(deadline) {
			return nil, nil, fmt.Errorf("pipeline %s cannot reach its source: %w", r.def.Name, withoutSecrets(err, r.connection))
		}
	}
}

func (r *runner) await(ctx context.Context, only catalog.Name, waiting map[*feed]bool, outcomes <-chan outcome) ([]spec.Synced, error) {
	ticker := time.NewTicker(syncPoll)
	defer ticker.Stop()
	var synced []spec.Synced
	var failures []error
	watch := stallWatch{untroubled: time.Now(), active: time.Now()}
	for len(waiting) > 0 {
		select {
		case o := <-outcomes:
			delete(waiting, o.feed)
			if errors.Is(o.err, spec.ErrReplaced) {
				return nil, o.err
			} else if o.err != nil && (only == catalog.Name{}) {
				failures = append(failures, o.feed.describe(o.err))
			} else if o.err != nil {
				failures = append(failures, o.err)
			} else if o.hasTable {
				synced = append(synced, spec.Synced{Database: o.feed.target.Database, Table: o.feed.target.Table, Version: o.version})
			}
		case <-ticker.C:
			if err := watch.check(waiting); err != nil {
				return nil, spec.JoinFailures(append(failures, err))
			}
		case <-r.watchCtx.Done():
			return nil, spec.ErrReplaced
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if len(failures) > 0 {
		return nil, spec.JoinFailures(failures)
	}
	slices.SortFunc(synced, func(a, b spec.Synced) int {
		return strings.Compare(a.Database+"\x00"+a.Table, b.Database+"\x00"+b.Table)
	})
	return synced, nil
}

// stallWatch notices that the feeds a Sync waits for have stopped getting records.
type stallWatch struct {
	progress           int64
	untroubled, active time.Time // when each last held
}

func (w *stallWatch) check(waiting map[*feed]bool) error {
	var progress int64
	var busy bool
	var cause error
	var silent *feed
	for f := range waiting {
		report := f.observe()
		progress += report.chunks
		busy = busy || report.busy
		if silent = f; report.trouble != nil {
			cause = f.describe(report.trouble)
		}
	}
	now := time.Now()
	if progress != w.progress || cause == nil {
		w.untroubled = now
	}
	if progress != w.progress || busy {
		w.active = now
	}
	switch w.progress = progress; {
	case now.Sub(w.untroubled) > syncPatience:
		return cause
	case now.Sub(w.active) > syncSilenceMax:
		return silent.describe(errors.New("its source reports more records, and sends none"))
	}
	return nil
}

// reached reports whether all before an end of the stream is applied.
func (f *feed) reached(end []byte) bool {
	return f.stream != nil && len(f.queue) == 0 && f.stream.Reached(end) && !f.holdsBefore(end)
}

// reviewGoals notes which goals the stream has reached.
func (f *feed) reviewGoals() {
	for _, g := range f.goals {
		g.reached = g.reached || f.rebuild == nil && (f.reached(g.end) || g.skip && f.stream != nil && f.flowing)
	}
}

// answerGoals reports on the goals that are met, or cannot be.
func (f *feed) answerGoals() {
	settled := f.commitAt.IsZero() && !f.committing
	f.goals = slices.DeleteFunc(f.goals, func(g *goal) bool {
		var err error
		switch {
		case g.abandoned.Load():
			return true
		case f.dormant():
		case f.settings.Paused:
			err = errTablePaused
		case g.restarts >= syncRestartsMax && !g.scheduled():
			err = g.fault
		case f.stop != nil && settled:
			err = f.stop
		case g.reached && g.skip && !g.skipped:
			err = spec.ErrNoGap
		case g.committed, g.reached && settled:
		default:
			return false
		}
		if f.writer != nil {
			f.version = f.writer.Table().Committed().Version // a repair commits too
		}
		g.outcomes <- outcome{feed: f, hasTable: f.def.ID != "", version: f.version, err: err}
		return true
	})
}
