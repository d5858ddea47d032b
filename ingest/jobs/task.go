package jobs

import (
	"context"
	"sync/atomic"
	"time"

	"tarn/storage/guard"
)

// Task is work that recurs too often to be recorded, such as a table's turn at its stream. It never runs
// beside itself, and holds no goroutine or timer between runs. It belongs to its maker, who deals with
// its faults and closes it: stopping the runner does not, so that last commits can be made.
type Task struct {
	runner *Runner
	parent context.Context
	work   func(context.Context)
	// ended, if set, follows each run under the runner's lock.
	ended func()
	pulse atomic.Bool

	// The runner's lock guards the rest.
	pool, queued *Pool // queued is set while it is in a queue, at position
	position     int
	wanted       bool // a run is asked for, at due
	due          time.Time
	closed       bool
	running      *run
	stalls       int // since it last recovered

	// ctx serves every run until one is cancelled, so what a run opens may be used by the next.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// NewTask returns a task that waits to be woken. Its runs get a context that ends with ctx, or when one stalls.
func (r *Runner) NewTask(ctx context.Context, pool *Pool, work func(context.Context)) *Task {
	return &Task{runner: r, parent: ctx, pool: pool, work: work}
}

// Wake asks for a run, behind those that are due already. A task that is running runs again afterwards.
func (t *Task) Wake() { t.WakeIn(0) }

// WakeIn asks for a run after some time, unless one is asked for sooner. Each run forgets what was asked before it.
func (t *Task) WakeIn(wait time.Duration) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.want(t.runner.config.Now().Add(wait))
}

// Move has the task's later runs made in another pool.
func (t *Task) Move(pool *Pool) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	if t.pool != pool {
		t.pool = pool
		t.place()
		t.runner.dispatch()
	}
}

// Close ends the task, and cancels a run. The channel is closed once none is left.
func (t *Task) Close() <-chan struct{} {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.closed = true
	t.withdraw(nil)
	t.runner.dispatch()
	if t.running != nil {
		return t.running.ended
	}
	ended := make(chan struct{})
	close(ended)
	return ended
}

// withdraw forgets the run that was asked for, and cancels one under way. It needs the runner's lock.
func (t *Task) withdraw(cause error) {
	t.wanted = false
	t.place()
	if t.cancel != nil {
		t.cancel(cause)
	}
}

func (t *Task) start() {
	r := t.runner
	if t.ctx == nil || t.ctx.Err() != nil {
		t.ctx, t.cancel = context.WithCancelCause(guard.WithPulse(t.parent, &t.pulse))
	}
	ctx, current := t.ctx, &run{pool: t.pool, working: true, ended: make(chan struct{})}
	t.wanted, t.running = false, current
	t.place()
	r.occupy(t.pool, 1)
	r.watch(t)
	go func() {
		defer close(current.ended)
		if err := guard.Contain(func() error { t.work(ctx); return nil }); err != nil {
			r.config.Logger.Error("background work failed", guard.LogAttrs(err)...)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.release(current)
		delete(r.watched, t)
		if t.running = nil; t.ended != nil {
			t.ended()
		}
		t.place()
		r.dispatch()
	}()
}
