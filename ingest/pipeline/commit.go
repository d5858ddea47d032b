package pipeline

import (
	"slices"
	"time"

	"tarn/ingest/source"
	"tarn/storage/table"
)

// lazyCommitInterval is how long offsets that moved only over a source's markers stay uncommitted.
const lazyCommitInterval = 5 * time.Minute

// commitWithin notes that the writer holds something to commit.
func (f *feed) commitWithin(d time.Duration) { f.commitAt = earliest(f.commitAt, time.Now().Add(d)) }

// commitIfDue starts a commit on another goroutine, so that applying goes on.
func (f *feed) commitIfDue() {
	if f.committing || f.rebuild != nil || f.commitAt.IsZero() {
		return
	}
	awaited := slices.ContainsFunc(f.goals, func(g *goal) bool { return g.reached && !g.committed })
	if !awaited && f.stream != nil && !due(f.commitAt) && f.writer.UncommittedBytes() < table.CommitBytes {
		return
	}
	f.committing, f.commitAt = true, time.Time{}
	for _, g := range f.goals {
		g.covered = g.reached
	}
	writer := f.writer
	f.runner.manager.commits.submit(func() {
		err := source.Contain(func() error { return writer.Commit(f.runner.ctx, table.StreamingOperation) })
		f.post(func(in *inbox) { in.commitEnded, in.commitErr = true, err })
	})
}

func (f *feed) endCommit(err error) {
	f.committing = false
	switch {
	case f.writer == nil: // it has gone back already
	case err != nil:
		f.restart(err)
	default:
		f.version, f.fault, f.failures = f.writer.Table().Committed().Version, nil, 0
		for _, g := range f.goals {
			g.committed = g.covered
		}
	}
}
