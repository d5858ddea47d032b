package jobs

import (
	"context"

	"tarn/storage/guard"
)

// Caller lends a pool's workers, and the watchdog, to a goroutine that has its own loop. It makes one call at a time.
type Caller struct {
	runner *Runner
	pool   *Pool
	stalls int // since a call last succeeded
}

// NewCaller returns a caller whose work runs in a pool.
func (r *Runner) NewCaller(pool *Pool) *Caller { return &Caller{runner: r, pool: pool} }

// Call runs work as a task, and returns its error or its panic.
func (c *Caller) Call(ctx context.Context, work func(context.Context) error) error {
	result := make(chan error, 1)
	t := c.runner.NewTask(ctx, c.pool, func(ctx context.Context) {
		result <- Blame(ctx, guard.Contain(func() error { return work(ctx) }))
	})
	t.stalls = c.stalls
	t.Wake()
	err := <-result
	if <-t.Close(); err == nil {
		c.stalls = 0
	} else {
		c.stalls = t.stalls
	}
	return err
}
