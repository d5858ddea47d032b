package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/catalog"
	"tarn/ingest/landing"
	"tarn/ingest/repair"
	"tarn/ingest/source"
	"tarn/ingest/spec"
	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	backoffMin = 50 * time.Millisecond
	backoffMax = 30 * time.Second
	// outagePauseMax is shorter, as trying a decoder again costs little.
	outagePauseMax = 2 * time.Second
)

// feed moves one stream into one table. Others speak to it through its inbox and read its
// report. The rest belongs to its turns, of which one runs at a time.
type feed struct {
	runner   *runner
	name     string // the stream's
	target   catalog.Name
	settings *spec.Settings
	origin   *origin // nil unless a topic's source database is known
	decoders *sync.Pool
	alarm    alarm
	chunks   atomic.Int64 // applied so far

	mu               sync.Mutex
	inbox            inbox
	report           report
	scheduled, again bool
	finished         bool // it gets no more turns

	listed  bool         // the stream existed when last looked for
	closed  chan<- error // hears whether the last commit failed
	goals   []*goal
	errands []errand

	landing  *landing.Target
	def      catalog.Table // zero while there is no table
	version  int64         // of the table's last commit
	attached bool          // the table has been opened, which waits until a record needs it
	writer   *landing.Writer
	schema   *batch.Schema // the source's columns, or nil while the table has none

	stream     source.Stream
	stored     []byte // the table's checkpoint, committed or not
	checkpoint checkpoint
	newStart   startChange
	skipped    bool // records were passed while there was no table
	queue      []*work
	holds      holds
	barrier    *barrier
	rebuild    *rebuild
	flowing    bool  // the open stream has brought a chunk
	outage     error // why the next record cannot be decoded before retryAt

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
	errands        []errand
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
	uncommitted bool
	trouble     error // the decoder's, or else the stream's

	// observe adds these.
	waiting bool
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

func (e *stopError) Is(target error) bool { return target == repair.ErrNotFed }

func stopFor(err error) error { return &stopError{error: err} }

// errReread restarts a feed at once, with nothing wrong.
var errReread = errors.New("the stream must be read again")

func newFeed(r *runner, name string, listed bool) *feed {
	f := &feed{runner: r, name: name, listed: listed, inbox: inbox{listed: listed}}
	f.target, f.settings = r.routes.Route(name)
	if connection := f.settings.BackfillFrom(name); connection != "" && !r.routes.Kind.Database {
		f.origin = &origin{runner: r, connection: connection, name: sourceTable(r.routes, name)}
	}
	f.landing, f.decoders = f.newTarget(), r.decodersFor(f)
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
		report.note, report.waiting = status.Note, !status.CaughtUp
		report.trouble = withoutSecrets(cmp.Or(report.trouble, status.Trouble), f.runner.connection)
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
		stream: f.stream, fault: f.fault, trouble: f.outage, untyped: f.checkpoint.Untyped,
		dormant: f.dormant() && f.stream == nil, committing: f.committing, uncommitted: f.committing || !f.commitAt.IsZero(),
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
	f.runErrands()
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
	if !f.committing && f.rebuild == nil {
		next = f.commitAt
	}
	if f.stream != nil && f.outage == nil {
		next = earliest(next, f.holds.wakeAt)
	} else if f.outage != nil || f.wanted() && !f.committing {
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
	f.errands = append(f.errands, in.errands...)
	if in.commitEnded {
		f.endCommit(in.commitErr)
	}
	if in.retry && f.rebuild == nil && f.owesRebuild() {
		f.closeStream()
	}
	if in.retry && f.stop != nil && f.stop.gap && f.def.ID == "" {
		f.newStart = startAtHead
	}
	if in.retry || in.relisted || f.stop != nil && (in.catalogChanged && f.stop.clash || f.stop.gap && slices.ContainsFunc(in.goals, (*goal).skips)) {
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
		!f.settings.Paused && (!f.settings.Once || len(f.goals) > 0)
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
	if (f.stream == nil || f.outage != nil) && time.Now().Before(f.retryAt) {
		return nil
	}
	if f.stream == nil {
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
	if refusal, refused := errors.AsType[*landing.StopError](err); refused {
		stop, stops = &stopError{error: err, clash: refusal.Clash}, true
	}
	switch {
	case stops:
		f.closeStream()
		f.stop, f.fault = stop, nil
		f.runner.logger.Error("table stopped", errorAttrs(f.describe(err))...)
	case errors.Is(err, errReread), errors.Is(err, landing.ErrChanged):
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
	f.fault = err
	f.backOff(backoffMax)
	for _, g := range f.goals {
		g.restarts, g.fault = g.restarts+1, err
	}
	f.runner.countRestart(f.describe(err))
	f.runner.logger.Warn("table restarts from its checkpoint", errorAttrs(f.describe(err))...)
}

func (f *feed) backOff(longest time.Duration) {
	pause := min(backoffMin<<min(f.failures, 16), longest)
	f.failures, f.retryAt = f.failures+1, time.Now().Add(pause+rand.N(pause/4))
}

// rollBack drops all that was fetched or applied since the last commit.
func (f *feed) rollBack() {
	f.rebuild = nil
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
	if f.rebuild != nil {
		f.rollBack()
	}
	if f.stream == nil {
		return
	}
	for _, w := range append(f.holds.clear(), f.queue...) {
		f.release(w)
	}
	f.stream.Close()
	f.stream, f.queue, f.flowing, f.outage = nil, nil, false, nil
}
