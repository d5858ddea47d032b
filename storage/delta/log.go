package delta

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync/atomic"
	"time"

	"tarn/storage/blob"
	"tarn/storage/foreign"
	"tarn/storage/guard"
)

// suspiciousPause is how long a commit may take before it checks again that the log was not trimmed
// meanwhile. Another server can take over and vacuum with a short retention a few seconds after a lease ends.
const suspiciousPause = time.Second

// Log is the Delta log of one table. It holds no goroutine, timer or open file.
//
// A version exists once its entry does, and the entry is one put-if-absent made
// after everything that it names is durable. So a crash leaves the old version or
// the new one, and at worst some files that nothing names, for Vacuum.
type Log struct {
	store blob.Store
	root  string
	now   func() time.Time

	state     atomic.Pointer[State]
	unsettled unsettled
	lastSent  atomic.Int64

	writing      guard.Mutex // held by Commit and Refresh
	checkpointed int64       // the newest checkpoint known; needs writing

	hinting guard.Mutex // keeps _last_checkpoint from moving back

	vacuuming guard.Mutex
	ledger    *ledger // nil until Vacuum needs it, and on an idle table; needs vacuuming
	holds     holds

	naming   guard.Mutex // makes the check that a savepoint's name is free one step with taking it
	timeline atomic.Pointer[[]Entry]

	intruded atomic.Bool               // the last look at the store found the table stopped by another engine
	glanced  atomic.Pointer[time.Time] // when State was last known to be the newest, by the real clock

	source   *foreign.Source // nil unless another engine writes the table
	followed blob.Object     // the entry of State in such a table; needs writing
	lookedAt time.Time       // when the last Follow that succeeded began to read
}

// Create makes a table at version 0. If there is one at root, the error wraps blob.ErrExists.
func Create(ctx context.Context, s blob.Store, root string, m Metadata, now func() time.Time) (*Log, error) {
	l, err := newLog(s, root, now)
	if err == nil {
		_, err = l.Commit(ctx, Commit{Operation: "CREATE TABLE", Metadata: &m})
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Open reads a table's newest version. If there is no table, the error wraps blob.ErrNotFound.
func Open(ctx context.Context, s blob.Store, root string, now func() time.Time) (*Log, error) {
	l, err := newLog(s, root, now)
	if err == nil {
		_, err = l.Refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func newLog(s blob.Store, root string, now func() time.Time) (*Log, error) {
	l := &Log{store: s, root: root, now: now}
	l.state.Store(emptyState())
	return l, blob.CheckKey(root)
}

func (l *Log) key(name string) string { return path.Join(l.root, name) }
func (l *Log) url(name string) string { return l.store.URL(l.key(name)) }

// State returns the newest version that Commit or Refresh has seen.
func (l *Log) State() *State { return l.state.Load() }

// Refresh takes in the commits that have landed since State.
func (l *Log) Refresh(ctx context.Context) (*State, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	newest := l.newest
	if l.Foreign() {
		newest = l.followForeign
	}
	s, err := newest(ctx, l.State())
	if err != nil {
		return nil, fmt.Errorf("read the log of %s: %w", l.url(""), err)
	}
	l.checkpointed = max(l.checkpointed, s.checkpoint)
	l.state.Store(s)
	l.glanced.Store(new(time.Now()))
	l.unsettled.settle(s.Version)
	return s, nil
}

// Commit writes the version after State, with the protocol features that it
// needs, and a checkpoint when one is due. An error that wraps blob.ErrExists
// means another writer came first; after any other, the commit may have landed,
// or may yet. Either way, call Refresh and leave the files to Vacuum.
func (l *Log) Commit(ctx context.Context, c Commit) (*State, error) {
	if l.Foreign() {
		return nil, ErrForeign
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	defer func() {
		for _, f := range c.Add {
			l.unsettled.unstage(f.DV.Path())
		}
	}()
	base := l.State()
	data, next, err := prepare(base, c, l.now())
	if err == nil {
		err = l.write(ctx, next, data)
	}
	if errors.Is(err, blob.ErrExists) {
		err = l.explainLoss(ctx, base, err)
	}
	if err != nil {
		return nil, fmt.Errorf("commit version %d of %s: %w", base.Version+1, l.url(""), err)
	}
	l.state.Store(next)
	l.glanced.Store(new(time.Now()))
	l.unsettled.settle(next.Version)
	// The commit stands without its checkpoint, which the next commit tries again.
	if next.Version-l.checkpointed >= checkpointInterval && l.checkpoint(ctx, next) == nil {
		l.checkpointed = next.Version
	}
	return next, nil
}

func (l *Log) write(ctx context.Context, next *State, data []byte) error {
	started := l.now().Round(0) // by the wall clock, which runs while a machine sleeps
	if err := l.checkNotOvertaken(ctx, next.Version); err != nil {
		return err
	}
	l.unsettled.attempt(next, started)
	l.lastSent.Store(next.Version)
	if err := blob.Commit(ctx, l.store, l.key(commitPath(next.Version)), data); err != nil {
		return err
	}
	if l.now().Sub(started) > suspiciousPause {
		return l.checkNotOvertaken(ctx, next.Version)
	}
	return nil
}

// LastSent returns the version of the last commit that was sent to the store, whatever became of it.
func (l *Log) LastSent() int64 { return l.lastSent.Load() }

// checkNotOvertaken guards the hole in put-if-absent: it succeeds again on a
// version that another writer has committed and trimmed. Trimming first moves
// _last_checkpoint past what it deletes, so that file tells.
func (l *Log) checkNotOvertaken(ctx context.Context, version int64) error {
	hinted, err := l.hintFrom(ctx, version+1)
	if hinted {
		return fmt.Errorf("another writer has passed it: %w", blob.ErrExists)
	}
	return err
}
