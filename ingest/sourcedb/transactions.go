package sourcedb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrStandby is returned where a standby cannot stand in for its primary.
var ErrStandby = errors.New("the connection leads to a standby or a read-only replica, whose rows may be older than changes that were already applied; connect to the primary")

// Transactions is the transactions that were open at one moment.
type Transactions struct {
	ids     []string
	replica bool
	// A Postgres standby knows only that its primary's open transactions have ids from oldest up to next.
	oldest, next uint64
	// For MySQL, writers is those of ids that have written, and began is when the listing did.
	writers []string
	began   time.Time
}

// EndedBy reports whether all of the transactions had ended, and were visible, by a later listing.
func (t Transactions) EndedBy(later Transactions) bool {
	return (!later.replica || later.oldest >= t.next) &&
		!slices.ContainsFunc(t.ids, func(id string) bool { return slices.Contains(later.ids, id) })
}

// OpenTransactions lists the transactions that have written, or may yet.
func (db *DB) OpenTransactions(ctx context.Context) (Transactions, error) {
	return db.transactions(ctx, false)
}

func (db *DB) transactions(ctx context.Context, writersOnly bool) (open Transactions, err error) {
	err = db.read(ctx, nil, "", func(s *session) error {
		open, err = db.dialect.transactions(s.ctx, s.conn, writersOnly)
		return err
	})
	return open, err
}

// AwaitWriters returns once each transaction that has written by now has ended. A commit is logged, and
// may be streamed, before it is visible; a read that starts after this sees all that was streamed before.
func (db *DB) AwaitWriters(ctx context.Context) error {
	open, err := db.transactions(ctx, true)
	if open.replica {
		return ErrStandby
	}
	for later, pause := open, time.Millisecond; err == nil && !open.EndedBy(later); pause = min(2*pause, time.Second/2) {
		waiting := slices.DeleteFunc(slices.Clone(open.ids), func(id string) bool { return !slices.Contains(later.ids, id) })
		if err = sleep(ctx, pause); err == nil {
			later, err = db.transactions(ctx, true)
		}
		if err != nil {
			return fmt.Errorf("waiting for the source's open transactions %.200s: %w", strings.Join(waiting, ", "), err)
		}
	}
	return err
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
