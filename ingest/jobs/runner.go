// Package jobs is the server's one scheduler. Pipelines, repairs, upkeep and marts wait in its queues for
// bounded pools of workers, under one timer, and a watchdog cancels whatever stops making progress.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"tarn/storage/guard"
)

const (
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
)

// ErrClosed is the cause given to work that a shutdown refuses or cancels.
var ErrClosed = errors.New("the server is shutting down")

// Job is one piece of work, which is recorded, and tried again if it fails or stalls.
type Job struct {
	// Key identifies a scheduled job. One key waits at most once, and never runs beside itself.
	Key string
	// Kind and Target say what is done to what, such as "vacuum" and "raw.bets".
	Kind, Target string
	// Pool, if set, has the job's workers in place of its kind.
	Pool *Pool
	// BackoffMax, if set, is the longest wait after a failure.
	BackoffMax time.Duration
	// Run says what it did. A scheduled run that succeeds and says nothing leaves no history.
	// One that may take many minutes shows that it is alive through Report or guard.Beat.
	Run func(ctx context.Context) (detail string, err error)
}

// Config sizes a Runner.
type Config struct {
	// Workers bounds the scheduled jobs that run at once, but for those that name a pool.
	Workers int
	// KindWorkers holds a lower bound for some kinds, so that they cannot crowd out the others.
	KindWorkers map[string]int
	// Patience is how long a brief task may make no progress. Zero means DefaultPatience.
	Patience time.Duration
	Now      func() time.Time
	Logger   *slog.Logger
}

// Runner runs jobs and tasks when they are due.
type Runner struct {
	config  Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	active  sync.WaitGroup // of jobs
	history history

	mu           sync.Mutex
	timer        *time.Timer
	entries      map[string]*entry
	pools        []*Pool
	kinds, named map[string]*Pool
	shared       int // busy workers of the kinds' pools

	watchdog *time.Timer
	watching bool
	watched  map[*Task]struct{}
}

// entry is a job's key that waits, runs, or both.
type entry struct {
	*Task
	job      Job
	failures int // in a row
	retryAt  time.Time
	// forgotten keeps the run under way from being retried.
	forgotten bool
}

// NewRunner returns a runner with nothing to do. It holds no goroutine while idle.
func NewRunner(config Config) *Runner {
	config.Patience = cmp.Or(config.Patience, DefaultPatience)
	r := &Runner{
		config: config, entries: map[string]*entry{}, kinds: map[string]*Pool{}, named: map[string]*Pool{}, watched: map[*Task]struct{}{},
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.timer = time.AfterFunc(time.Hour, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dispatch()
	})
	r.watchdog = time.AfterFunc(time.Hour, r.look)
	r.timer.Stop()
	r.watchdog.Stop()
	return r
}

// Schedule runs job at the given time, or earlier if its key is already due earlier.
// A key that is running runs again afterwards. One that has failed first waits out its back-off.
func (r *Runner) Schedule(job Job, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	e := r.entries[job.Key]
	if e == nil {
		e = r.newEntry()
		r.entries[job.Key] = e
	}
	e.job, e.pool = job, r.poolOf(job)
	if at.Before(e.retryAt) {
		at = e.retryAt
	}
	e.want(at)
}

func (r *Runner) newEntry() *entry {
	e := new(entry)
	var failed bool
	e.Task = r.NewTask(r.ctx, nil, func(ctx context.Context) {
		r.mu.Lock()
		job, attempt, admitted := e.job, e.failures+1, r.admit()
		r.mu.Unlock()
		if admitted {
			defer r.active.Done()
			failed = r.execute(ctx, job, attempt, false) != nil && !cancelled(ctx)
		}
	})
	e.ended = func() { r.finish(e, failed) }
	return e
}

// admit counts a job as active, unless the runner has stopped. It needs r.mu.
func (r *Runner) admit() bool {
	if r.ctx.Err() != nil {
		return false
	}
	r.active.Add(1)
	return true
}

// cancelled reports that a job was asked to end. One that stalled has failed instead.
func cancelled(ctx context.Context) bool {
	return ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrStalled)
}

func (r *Runner) finish(e *entry, failed bool) {
	e.cancel(nil)
	if failed && !e.closed && !e.forgotten {
		e.retryAt = r.config.Now().Add(min(firstRetry<<min(e.failures, 16), cmp.Or(e.job.BackoffMax, lastRetry)))
		e.wanted, e.due = true, e.retryAt
		e.failures++
	} else {
		e.failures, e.stalls = 0, 0
	}
	if e.forgotten = false; !e.wanted {
		delete(r.entries, e.job.Key)
	}
}

// Cancel forgets the job with this key, and stops it if it is running. It does not wait.
func (r *Runner) Cancel(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[key]; e != nil {
		e.withdraw(nil)
		if e.forgotten = true; e.running == nil {
			delete(r.entries, key)
		}
	}
}

// Run does job now, on the caller's goroutine and with no retry, and records it.
// It is cancelled with ctx, or by Close.
func (r *Runner) Run(ctx context.Context, job Job) error {
	r.mu.Lock()
	admitted := r.admit()
	r.mu.Unlock()
	if !admitted {
		return ErrClosed
	}
	defer r.active.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(ErrClosed) })()
	return r.execute(ctx, job, 1, true)
}

// History returns the runs in progress and the latest finished ones, oldest first.
func (r *Runner) History() []Record { return r.history.records() }

// Stop cancels all jobs and refuses more. It does not wait.
func (r *Runner) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(ErrClosed)
	for _, e := range r.entries {
		e.closed = true
		e.withdraw(ErrClosed)
	}
	r.dispatch()
}

// Stopped reports whether Stop or Close has been called.
func (r *Runner) Stopped() bool { return r.ctx.Err() != nil }

// Close stops the runner and waits for its jobs, but no longer than ctx allows.
func (r *Runner) Close(ctx context.Context) error {
	r.Stop()
	done := make(chan struct{})
	go func() {
		r.active.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("jobs are still running: %w", ctx.Err())
	}
}

func (r *Runner) execute(ctx context.Context, job Job, attempt int, called bool) error {
	record := r.history.begin(Record{Kind: job.Kind, Target: job.Target, Attempt: attempt, Started: r.config.Now()})
	err := Blame(ctx, guard.Contain(func() (err error) {
		record.Detail, err = job.Run(r.history.reporting(ctx, record.ID))
		return err
	}))
	record.Finished, record.State = r.config.Now(), Done
	switch {
	case err == nil:
	case cancelled(ctx):
		record.State, record.Error = Cancelled, context.Cause(ctx).Error()
	default:
		record.State, record.Error = Failed, err.Error()
		r.config.Logger.With("kind", job.Kind, "target", job.Target, "attempt", attempt).Warn("job failed", guard.LogAttrs(err)...)
	}
	r.history.end(record, called || err != nil || record.Detail != "")
	return err
}
