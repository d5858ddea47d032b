package table

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"sync"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/guard"
	"tarn/storage/parquet"
)

// stepsAhead bounds the commits and the files that are prepared before their turn, each of which takes memory or cache.
const stepsAhead = 4

// ahead runs steps in the background, a few at once, and gives their results in order.
type ahead[T any] struct {
	results chan func() (T, error)
	cancel  context.CancelFunc
	running sync.WaitGroup
	// end is the plan's error, once results is closed.
	end error
}

// runAhead calls plan, which passes each step to start. That waits while enough results lie unread.
func runAhead[T any](ctx context.Context, plan func(ctx context.Context, start func(step func() (T, error)) error) error) *ahead[T] {
	a := &ahead[T]{results: make(chan func() (T, error), stepsAhead-1)}
	ctx, a.cancel = context.WithCancel(ctx)
	start := func(step func() (T, error)) error {
		result := sync.OnceValues(func() (value T, err error) {
			err = guard.Contain(func() (err error) { value, err = step(); return err })
			return value, err
		})
		select {
		case a.results <- result:
			a.running.Go(func() { _, _ = result() }) // next gives it
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	a.running.Go(func() {
		defer close(a.results)
		a.end = guard.Contain(func() error { return plan(ctx, start) })
	})
	return a
}

// next returns io.EOF after the last result.
func (a *ahead[T]) next() (none T, err error) {
	if result, more := <-a.results; more {
		return result()
	}
	return none, cmp.Or(a.end, io.EOF)
}

func (a *ahead[T]) stop() {
	a.cancel()
	a.running.Wait()
}

// fetchAhead gives some files back in turn, having fetched their columns.
func (t *Table) fetchAhead(ctx context.Context, files []changedRows, schema *batch.Schema, columns []int) *ahead[changedRows] {
	return runAhead(ctx, func(ctx context.Context, start func(func() (changedRows, error)) error) error {
		return prepareEach(start, files, func(c changedRows) { t.fetchColumns(ctx, c, schema, columns) })
	})
}

// prepareEach starts a step for each item, whose result is the item.
func prepareEach[T any](start func(func() (T, error)) error, items []T, prepare func(T)) error {
	for _, item := range items {
		if err := start(func() (T, error) { prepare(item); return item, nil }); err != nil {
			return err
		}
	}
	return nil
}

// fetchColumns brings some columns of a file into the cache with parallel requests, unless few of their pages are wanted.
// It reports no failure, since reading fetches what is missing.
func (t *Table) fetchColumns(ctx context.Context, c changedRows, schema *batch.Schema, columns []int) {
	if c.file.Foreign != nil || !c.isSpread() {
		return
	}
	held, err := t.env.Files.Hold(ctx, t.key(c.file.Path), c.file.Size)
	if err != nil {
		return
	}
	defer func() { _ = held.Close() }() // it only closes a reader
	parts := []string{"footer"}
	for _, at := range columns {
		parts = append(parts, partOf(schema.Fields[at].ID))
	}
	_ = held.Fetch(parts, func(file io.ReaderAt, size int64) ([]blob.Span, error) {
		return parquet.OwnSpans(file, size, func(_ string, id int32) bool { return slices.Contains(parts, partOf(id)) })
	})
}

func partOf(id int32) string { return strconv.Itoa(int(id)) }

// isSpread reports whether a quarter of the file's stretches of about a page have a changed row.
func (c changedRows) isSpread() bool {
	const stretchWords = 8192 / 64
	touched := 0
	for stretch := range slices.Chunk(c.rows, stretchWords) {
		if !(changedRows{rows: stretch}).isEmpty() {
			touched++
		}
	}
	return 4*touched*stretchWords >= len(c.rows)
}
