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
)

const (
	// Sync gives up on a source that has been in trouble for syncPatience, on tables that have
	// had no record for syncSilenceMax, and on one that has restarted syncRestartsMax times.
	syncPatience    = 8 * time.Second
	syncSilenceMax  = 60 * time.Second
	syncRestartsMax = 6
	syncPoll        = 250 * time.Millisecond
)

// errReplaced ends a Sync whose runner was stopped.
var errReplaced = errors.New("the pipeline was changed")

// Synced is a table, and a version of it that holds all that its source did when Sync was called.
type Synced struct {
	Database, Table string
	Version         int64
}

// goal is what a Sync wants of one feed.
type goal struct {
	end       []byte
	outcomes  chan<- outcome
	abandoned *atomic.Bool

	// The rest belongs to the feed's turns.
	reached   bool // all before end is applied
	covered   bool // the commit in flight began after that
	committed bool
	restarts  int
	fault     error // behind the last restart
}

type outcome struct {
	feed     *feed
	hasTable bool
	version  int64
	err      error
}

// Sync returns once all that the pipeline's source held at the call is committed. If a table
// cannot get there, the others still do, and the error gives its cause.
func (m *Manager) Sync(ctx context.Context, pipeline string) ([]Synced, error) {
	for {
		r := m.current()[strings.ToLower(pipeline)]
		if r != nil {
			synced, err := r.sync(ctx)
			if !errors.Is(err, errReplaced) {
				return synced, err
			}
		}
		m.reconciling.Lock() // waits for the replacement
		closed, replaced := m.closed, m.current()[strings.ToLower(pipeline)] != r
		m.reconciling.Unlock()
		if closed {
			return nil, errClosed
		}
		if !replaced {
			return nil, fmt.Errorf("pipeline %s %w", pipeline, catalog.ErrNotFound)
		}
	}
}

func (r *runner) sync(ctx context.Context) ([]Synced, error) {
	if r.broken != nil {
		return nil, fmt.Errorf("pipeline %s cannot run: %w", r.def.Name, r.broken)
	}
	if r.def.Paused {
		return nil, fmt.Errorf("pipeline %s is paused", r.def.Name)
	}
	r.countSync(1)
	defer r.countSync(-1)
	feeds, ends, err := r.findEnds(ctx)
	if err != nil {
		return nil, err
	}
	outcomes := make(chan outcome, len(feeds))
	abandoned := new(atomic.Bool)
	waiting := make(map[*feed]bool, len(feeds))
	for _, f := range feeds {
		g := &goal{end: ends[f.name], outcomes: outcomes, abandoned: abandoned}
		if f.post(func(in *inbox) { in.goals = append(in.goals, g) }) {
			waiting[f] = true
		}
	}
	if r.watchCtx.Err() != nil {
		return nil, errReplaced
	}
	defer func() {
		abandoned.Store(true)
		for f := range waiting {
			f.wake()
		}
	}()
	return r.await(ctx, waiting, outcomes)
}

func (r *runner) countSync(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.syncs += change
}

// findEnds discovers streams and finds their ends, through a short outage.
func (r *runner) findEnds(caller context.Context) (feeds []*feed, ends map[string][]byte, err error) {
	for deadline := time.Now().Add(syncPatience); ; {
		if err = r.discover(caller); err == nil {
			feeds = r.sortedFeeds()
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
			return nil, nil, errReplaced
		case <-time.After(syncPoll):
		}
		if due(deadline) {
			return nil, nil, fmt.Errorf("pipeline %s cannot reach its source: %w", r.def.Name, withoutSecrets(err, r.connection))
		}
	}
}

func (r *runner) await(ctx context.Context, waiting map[*feed]bool, outcomes <-chan outcome) ([]Synced, error) {
	ticker := time.NewTicker(syncPoll)
	defer ticker.Stop()
	var synced []Synced
	var failures []error
	watch := stallWatch{untroubled: time.Now(), active: time.Now()}
	for len(waiting) > 0 {
		select {
		case o := <-outcomes:
			delete(waiting, o.feed)
			if o.err != nil {
				failures = append(failures, o.feed.describe(o.err))
			} else if o.hasTable {
				synced = append(synced, Synced{o.feed.target.Database, o.feed.target.Table, o.version})
			}
		case <-ticker.C:
			if err := watch.check(waiting); err != nil {
				return nil, summarise(append(failures, err))
			}
		case <-r.watchCtx.Done():
			return nil, errReplaced
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if len(failures) > 0 {
		return nil, summarise(failures)
	}
	slices.SortFunc(synced, func(a, b Synced) int { return strings.Compare(a.Database+"\x00"+a.Table, b.Database+"\x00"+b.Table) })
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

// summarise joins the faults of several tables into one line.
func summarise(failures []error) error {
	if len(failures) <= 1 {
		return errors.Join(failures...)
	}
	texts := make([]string, len(failures))
	for i, err := range failures {
		texts[i] = err.Error()
	}
	slices.Sort(texts)
	return errors.New(abridge(texts, "; "))
}

// reviewGoals notes which goals the stream has reached.
func (f *feed) reviewGoals() {
	for _, g := range f.goals {
		g.reached = g.reached || f.stream != nil && len(f.queue) == 0 && f.stream.Reached(g.end) && !f.holdsBefore(g.end)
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
		case f.settings.paused:
			err = errors.New("it is paused")
		case g.restarts >= syncRestartsMax:
			err = g.fault
		case f.stop != nil && settled:
			err = f.stop
		case g.committed, g.reached && settled:
		default:
			return false
		}
		g.outcomes <- outcome{feed: f, hasTable: f.def.ID != "", version: f.version, err: err}
		return true
	})
}
