package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"tarn/catalog"
	"tarn/ingest/source"
	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	backoffMin = 50 * time.Millisecond
	backoffMax = 30 * time.Second
)

// feed moves one stream into one table. Others speak to it through its inbox and read its
// report. The rest belongs to its turns, of which one runs at a time.
type feed struct {
	runner   *runner
	name     string // the stream's
	target   catalog.Name
	settings *settings
	alarm    alarm
	chunks   atomic.Int64 // applied so far

	mu               sync.Mutex
	inbox            inbox
	report           report
	scheduled, again bool
	finished         bool // it gets no more turns

	listed bool         // the stream existed when last looked for
	closed chan<- error // hears whether the last commit failed
	goals  []*goal

	def     catalog.Table // zero while there is no table
	version int64         // of the table's last commit
	table   *table.Table  // nil until a record needs it open
	writer  *table.Writer
	schema  *batch.Schema // nil while the table has no columns

	stream     source.Stream
	stored     []byte // the table's checkpoint, committed or not
	checkpoint checkpoint
	newStart   startChange
	skipped    bool // records were passed while there was no table
	queue      []*work
	holds      holds
	barrier    *barrier

	commitAt   time.Time // zero while all that was applied is committed or being so
	committing bool

	stop     *stopError
	fault    error // why it last restarted, until it has got further
	failures int
	retryAt  time.Time
}

// inbox is what has happened to a feed since its last turn.
type inbox struct {
	listed         bool // kept between turns
	relisted       bool
	retry          bool
	catalogChanged bool
	goals          []*goal
	closed         chan<- error
	commitEnded    bool
	commitErr      error
}

// report is a feed's state as its last turn left it.
type report struct {
	stream      source.Stream
	stop, fault error
	untyped     bool
	dormant     bool
	committing  bool

	// observe adds these.
	trouble error // the stream's
	note    string
	busy    bool
	chunks  int64
}

// stopError is a cause that trying again would not remove.
type stopError struct {
	error
	// clash is set where a change to another pipeline may remove it.
	clash bool
	// gap is set where the source no longer has the place to read from.
	gap bool
}

func (e *stopError) Unwrap() error { return e.error }

func stopFor(err error) error { return &stopError{error: err} }

// errReread restarts a feed at once, with nothing wrong.
var errReread = errors.New("the stream must be read again")

func newFeed(r *runner, name string, listed bool) *feed {
	f := &feed{runner: r, name: name, listed: listed, inbox: inbox{listed: listed}}
	f.target, f.settings = r.routes.route(name)
	f.alarm.ring = f.wake
	f.wake()
	return f
}

func (f *feed) describe(err error) error {
	return fmt.Errorf("table %s: %w", f.target, err)
}

// post changes the inbox and gives the feed a turn, unless it has finished.
func (f *feed) post(change func(*inbox)) (delivered bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.finished {
		change(&f.inbox)
		f.schedule()
	}
	return !f.finished
}

func (f *feed) wake() { f.post(func(*inbox) {}) }

func (f *feed) schedule() {
	if f.scheduled {
		f.again = true
		return
	}
	f.scheduled = true
	f.runner.manager.turns.submit(f.run)
}

// setListed says whether the stream exists, and reports whether nothing is left of the feed.
func (f *feed) setListed(listed bool) (gone bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inbox.listed != listed {
		f.inbox.listed, f.inbox.relisted = listed, listed
		f.schedule()
	}
	f.finished = f.report.dormant && !f.scheduled
	return f.finished
}

func (f *feed) observe() report {
	f.mu.Lock()
	report := f.report
	report.busy = f.scheduled || report.committing
	f.mu.Unlock()
	report.chunks = f.chunks.Load()
	if report.stream != nil {
		status := report.stream.Status()
		report.note, report.trouble = status.Note, withoutSecrets(status.Trouble, f.runner.connection)
		report.fault = cmp.Or(report.trouble, report.fault)
	}
	return report
}

func (f *feed) run() {
	f.mu.Lock()
	in := f.inbox
	f.inbox, f.again = inbox{listed: in.listed}, false
	f.mu.Unlock()

	if err := source.Contain(func() error { f.turn(in); return nil }); err != nil {
		f.runner.logger.Error("a table's turn failed", errorAttrs(f.describe(err))...)
	}
	report := report{
		stream: f.stream, fault: f.fault, untyped: f.checkpoint.Untyped,
		dormant: f.dormant() && f.stream == nil, committing: f.committing,
	}
	if f.stop != nil {
		report.stop = f.stop
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.report, f.scheduled, f.finished = report, false, f.closed != nil && !f.committing
	switch {
	case f.finished && f.fault != nil:
		f.closed <- f.describe(f.fault)
	case f.finished:
		f.closed <- nil
	case f.again:
		f.schedule()
	}
}

func (f *feed) turn(in inbox) {
	f.read(in)
	if f.wanted() && (f.stream != nil || !f.committing) {
		f.handle(source.Contain(f.advance))
	}
	f.reviewGoals()
	f.commitIfDue()
	f.answerGoals()
	if !f.wanted() {
		f.closeStream()
		f.commitIfDue()
	}

	var next time.Time
	if !f.committing {
		next = f.commitAt
	}
	if f.stream != nil {
		next = earliest(next, f.holds.wakeAt)
	} else if f.wanted() && !f.committing {
		next = earliest(next, f.retryAt)
	}
	f.runner.manager.clock.set(&f.alarm, next)
}

// read takes in what the inbox says.
func (f *feed) read(in inbox) {
	if in.closed != nil {
		f.closed, f.fault = in.closed, nil
	}
	if len(in.goals) > 0 {
		f.goals, f.failures, f.retryAt = append(f.goals, in.goals...), 0, time.Time{}
	}
	if in.commitEnded {
		f.endCommit(in.commitErr)
	}
	if in.retry && f.stop != nil && f.stop.gap && f.def.ID == "" {
		f.newStart = startAtHead
	}
	if in.retry || in.relisted || in.catalogChanged && f.stop != nil && f.stop.clash {
		f.stop, f.barrier, f.retryAt = nil, nil, time.Time{}
	}
	if f.listed = in.listed; in.relisted {
		f.closeStream() // it ended when it was missed
	}
	if (in.catalogChanged || len(in.goals) > 0) && f.tableChanged() {
		f.forgetTable()
	}
}

// wanted reports whether the stream should be open.
func (f *feed) wanted() bool {
	return f.runner.watchCtx.Err() == nil && f.stop == nil && !f.dormant() &&
		!f.settings.paused && (!f.settings.once || len(f.goals) > 0)
}

// dormant reports that there is neither a stream to read nor a table that was fed from it.
func (f *feed) dormant() bool {
	if f.listed {
		return false
	}
	def, _ := f.runner.catalog.Table(f.target.Database, f.target.Table)
	return def.Source != f.name
}

// advance opens the stream if need be, and applies what it has.
func (f *feed) advance() error {
	if f.stream == nil {
		if time.Now().Before(f.retryAt) {
			return nil
		}
		if err := f.open(); err != nil {
			return err
		}
	}
	return f.consume()
}

// handle acts on the error that ended some work.
func (f *feed) handle(err error) {
	if err == nil {
		return
	}
	stop, stops := errors.AsType[*stopError](err)
	switch {
	case stops:
		f.closeStream()
		f.stop, f.fault = stop, nil
		f.runner.logger.Error("table stopped", errorAttrs(f.describe(err))...)
	case errors.Is(err, errReread):
		f.closeStream()
		f.retryAt = time.Now()
	default:
		f.restart(err)
	}
}

// restart goes back to the table's last commit, after a pause that grows with each failure.
func (f *feed) restart(err error) {
	f.rollBack()
	f.stop = nil // it lay beyond what was just undone
	if f.tableChanged() {
		f.forgetTable()
		return
	}
	if errors.Is(err, table.ErrReplaced) { // by a statement, which is no fault of the feed's
		f.retryAt = time.Now()
		return
	}
	pause := min(backoffMin<<min(f.failures, 16), backoffMax)
	f.fault, f.failures, f.retryAt = err, f.failures+1, time.Now().Add(pause+rand.N(pause/4))
	for _, g := range f.goals {
		g.restarts, g.fault = g.restarts+1, err
	}
	f.runner.countRestart(f.describe(err))
	f.runner.logger.Warn("table restarts from its checkpoint", errorAttrs(f.describe(err))...)
}

// rollBack drops all that was fetched or applied since the last commit.
func (f *feed) rollBack() {
	f.closeStream()
	if f.writer != nil {
		f.writer.Rollback()
	}
	f.writer, f.commitAt = nil, time.Time{}
	for _, g := range f.goals {
		g.reached, g.covered, g.committed = false, false, false
	}
}

func (f *feed) closeStream() {
	if f.stream == nil {
		return
	}
	for _, w := range append(f.holds.clear(), f.queue...) {
		f.release(w)
	}
	f.stream.Close()
	f.stream, f.queue = nil, nil
}
