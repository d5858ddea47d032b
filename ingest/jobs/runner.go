// Package jobs runs the server's background work: a bounded number of workers
// and one timer, however many jobs wait.
package jobs

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
)

const (
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
)

// ErrClosed is the cause given to work that a shutdown refuses or cancels.
var ErrClosed = errors.New("the server is shutting down")

// Job is one piece of work.
type Job struct {
	// Key identifies a scheduled job. One key waits at most once, and never runs beside itself.
	Key string
	// Kind and Target say what is done to what, such as "vacuum" and "raw.bets".
	Kind, Target string
	// Run says what it did. A scheduled run that succeeds and says nothing leaves no history.
	Run func(ctx context.Context) (detail string, err error)
}

// Config sizes a Runner.
type Config struct {
	// Workers bounds the scheduled jobs that run at once.
	Workers int
	// KindWorkers holds a lower bound for some kinds, so that they cannot crowd out the others.
	KindWorkers map[string]int
	Now         func() time.Time
	Logger      *slog.Logger
}

// Runner runs jobs when they are due, and retries those that fail.
type Runner struct {
	config  Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	active  sync.WaitGroup
	history history

	mu      sync.Mutex
	timer   *time.Timer
	entries map[string]*entry
	queues  map[string]*queue // by kind
	running int
}

// NewRunner returns a runner with nothing to do. It holds no goroutine while idle.
func NewRunner(config Config) *Runner {
	r := &Runner{config: config, entries: map[string]*entry{}, queues: map[string]*queue{}}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.timer = time.AfterFunc(time.Hour, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dispatch()
	})
	r.timer.Stop()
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
		e = &entry{position: -1, queue: r.queue(job.Kind)}
		r.entries[job.Key] = e
	}
	e.job = job
	if at.Before(e.retryAt) {
		at = e.retryAt
	}
	if e.wanted && !at.Before(e.due) {
		return
	}
	e.wanted, e.due = true, at
	if e.cancel == nil {
		e.queue.place(e)
		r.dispatch()
	}
}

// Cancel forgets the job with this key, and stops it if it is running. It does not wait.
func (r *Runner) Cancel(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := r.entries[key]; {
	case e == nil:
	case e.cancel != nil:
		e.wanted = false
		e.cancel()
	default:
		heap.Remove(e.queue, e.position)
		delete(r.entries, key)
	}
}

// Run does job now, on the caller's goroutine and with no retry, and records it.
// It is cancelled with ctx, or by Close.
func (r *Runner) Run(ctx context.Context, job Job) error {
	r.mu.Lock()
	if r.ctx.Err() != nil {
		r.mu.Unlock()
		return ErrClosed
	}
	r.active.Add(1)
	r.mu.Unlock()
	defer r.active.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(ErrClosed) })()
	return r.execute(ctx, job, 1, true)
}

// History returns the runs in progress and the latest finished ones, oldest first.
func (r *Runner) History() []Record { return r.history.records() }

// Stop cancels all work and refuses more. It does not wait.
func (r *Runner) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(ErrClosed)
	r.timer.Stop()
}

// Stopped reports whether Stop or Close has been called.
func (r *Runner) Stopped() bool { return r.ctx.Err() != nil }

// Close stops the runner and waits for its work, but no longer than ctx allows.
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

func (r *Runner) queue(kind string) *queue {
	q := r.queues[kind]
	if q == nil {
		q = &queue{workers: r.config.Workers}
		if workers, ok := r.config.KindWorkers[kind]; ok {
			q.workers = workers
		}
		r.queues[kind] = q
	}
	return q
}

// dispatch starts what is due and has a worker, and sets the timer for the rest. It needs r.mu.
func (r *Runner) dispatch() {
	for r.ctx.Err() == nil && r.running < r.config.Workers {
		var next *entry
		for _, q := range r.queues {
			if q.Len() > 0 && q.running < q.workers && (next == nil || q.waiting[0].due.Before(next.due)) {
				next = q.waiting[0]
			}
		}
		if next == nil {
			return
		}
		if wait := next.due.Sub(r.config.Now()); wait > 0 {
			r.timer.Reset(wait)
			return
		}
		r.start(next)
	}
}

func (r *Runner) start(e *entry) {
	heap.Remove(e.queue, e.position)
	ctx, cancel := context.WithCancel(r.ctx)
	e.wanted, e.cancel = false, cancel
	e.queue.running++
	r.running++
	job, attempt := e.job, e.failures+1
	r.active.Go(func() {
		defer cancel()
		err := r.execute(ctx, job, attempt, false)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.finish(e, err != nil && ctx.Err() == nil)
	})
}

func (r *Runner) finish(e *entry, failed bool) {
	e.cancel = nil
	e.queue.running--
	r.running--
	if failed {
		e.retryAt = r.config.Now().Add(min(firstRetry<<min(e.failures, 16), lastRetry))
		e.wanted, e.due = true, e.retryAt
		e.failures++
	} else {
		e.failures = 0
	}
	if e.wanted {
		e.queue.place(e)
	} else {
		delete(r.entries, e.job.Key)
	}
	r.dispatch()
}

func (r *Runner) execute(ctx context.Context, job Job, attempt int, called bool) error {
	record := r.history.begin(Record{Kind: job.Kind, Target: job.Target, Attempt: attempt, Started: r.config.Now()})
	detail, err := r.contain(r.history.reporting(ctx, record.ID), job)
	record.Finished, record.Detail, record.State = r.config.Now(), detail, Done
	switch {
	case err == nil:
	case ctx.Err() != nil:
		record.State, record.Error = Cancelled, context.Cause(ctx).Error()
	default:
		record.State, record.Error = Failed, err.Error()
		r.config.Logger.Warn("job failed", "kind", job.Kind, "target", job.Target, "attempt", attempt, "error", err)
	}
	r.history.end(record, called || err != nil || detail != "")
	return err
}

// contain turns a panic into an error, because one process serves every table.
func (r *Runner) contain(ctx context.Context, job Job) (detail string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.config.Logger.Error("job panicked", "kind", job.Kind, "target", job.Target, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return job.Run(ctx)
}
