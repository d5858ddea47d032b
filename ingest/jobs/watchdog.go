package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// DefaultPatience is above the time in which a peer's own client gives up on a silent connection.
	DefaultPatience = time.Minute
	// longPatience multiplies it for work that is not brief, where one query of a source may take many minutes.
	longPatience = 15
	// Each stall in a row doubles the patience, up to so many times, so that work that was only slow gets through.
	doublingsMax = 6

	// The watchdog counts its own looks and not the clock, so a suspended process finds nothing stalled.
	looksPerPatience = 60
	// A brief task gives up its worker after looksUntilStuck, if its pool has fewer than stuckMax like it.
	// Without that bound, an overloaded machine would start ever more work.
	looksUntilStuck = 2
	stuckMax        = 64
)

// ErrStalled is wrapped by the cause with which work is cancelled when it has stopped calling guard.Beat.
var ErrStalled = errors.New("made no progress")

// Blame puts a stall in front of the error with which it ended some work.
func Blame(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrStalled) && !errors.Is(err, ErrStalled) {
		return fmt.Errorf("%w: %s", cause, err.Error()) // whatever kind it is, trying again may cure it
	}
	return err
}

// run is one run of a task. The runner's lock guards it.
type run struct {
	pool *Pool
	// working says that it holds one of the pool's workers, and stuck that it counts in Pool.stuck.
	working, stuck bool
	silence        int // in looks
	stall          error
	ended          chan struct{}
}

// Stalled returns the cause with which the run under way was cancelled, if it stalled and has not returned.
func (t *Task) Stalled() error {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	if t.running == nil {
		return nil
	}
	return t.running.stall
}

// Recovered says that the task's work has got through, which takes back the patience that its stalls earned it.
func (t *Task) Recovered() {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.stalls = 0
}

func (r *Runner) lookEvery() time.Duration { return r.config.Patience / looksPerPatience }

// watch has the watchdog look at a task until its run ends. It needs r.mu.
func (r *Runner) watch(t *Task) {
	if r.watched[t] = struct{}{}; !r.watching {
		r.watching = true
		r.watchdog.Reset(r.lookEvery())
	}
}

// release frees what a run holds of its pool. It needs r.mu.
func (r *Runner) release(current *run) {
	if current.working {
		r.occupy(current.pool, -1)
	}
	if current.stuck {
		current.pool.stuck--
	}
	current.working, current.stuck = false, false
}

func (r *Runner) look() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for t := range r.watched {
		r.examine(t)
	}
	r.dispatch()
	if r.watching = len(r.watched) > 0; r.watching {
		r.watchdog.Reset(r.lookEvery())
	}
}

func (r *Runner) examine(t *Task) {
	current := t.running
	if current.silence++; t.pulse.Swap(false) {
		current.silence = 0
	}
	allowed := looksPerPatience << min(t.stalls, doublingsMax)
	if !current.pool.brief {
		allowed *= longPatience
	}
	switch {
	case current.silence > allowed:
		// Its worker is freed at once, as a call to the kernel may never return.
		current.stall = fmt.Errorf("%w for %s, and was cancelled", ErrStalled, (time.Duration(allowed) * r.lookEvery()).Round(time.Millisecond))
		t.stalls++
		t.cancel(current.stall)
		r.release(current)
		delete(r.watched, t)
	case current.pool.brief && current.working && current.silence > looksUntilStuck && current.pool.stuck < stuckMax:
		r.release(current)
		current.stuck = true
		current.pool.stuck++
	}
}
