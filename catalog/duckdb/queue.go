package duckdb

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// lightRows is the most rows that a light query could make by crossing all that it reads.
	lightRows   = 100_000
	lightAtOnce = 64
	// heavyBytes is the memory that a heavy query should have before another joins it.
	heavyBytes = 128 << 20
	// A reader that pauses for longer gives up its turn, so slow clients hold up nobody,
	// and a statement with two queries cannot wait for itself.
	pauseMax = 100 * time.Millisecond
)

// lanes admit queries in their order of arrival. Light ones never wait behind heavy ones.
type lanes struct{ light, heavy *semaphore.Weighted }

func newLanes(memoryBytes int64) lanes {
	heavyAtOnce := max(2, min(2*int64(runtime.GOMAXPROCS(0)), memoryBytes/heavyBytes))
	return lanes{semaphore.NewWeighted(lightAtOnce), semaphore.NewWeighted(heavyAtOnce)}
}

func (l lanes) turnFor(readings []Reading) turn {
	crossed := 1.0
	for _, reading := range readings {
		crossed *= float64(max(1, reading.rows))
	}
	if crossed <= lightRows {
		return turn{lane: l.light}
	}
	return turn{lane: l.heavy}
}

// turn is a query's right to run. Each take that succeeds is followed by a pause.
type turn struct {
	lane   *semaphore.Weighted
	paused *time.Timer // gives the turn up
	waited time.Duration
}

func (t *turn) take(ctx context.Context) error {
	if t.resume() || t.lane.TryAcquire(1) {
		return nil
	}
	since := time.Now()
	defer func() { t.waited += time.Since(since) }()
	return t.lane.Acquire(ctx, 1)
}

// resume ends a pause, and reports whether the turn lasted through it.
func (t *turn) resume() bool { return t.paused != nil && t.paused.Stop() }

func (t *turn) pause() { t.paused = time.AfterFunc(pauseMax, func() { t.lane.Release(1) }) }

func (t *turn) end() {
	if t.resume() {
		t.lane.Release(1)
	}
}
