package repair

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"tarn/ingest/jobs"
	"tarn/ingest/landing"
	"tarn/ingest/repair/rowdiff"
	"tarn/ingest/sourcedb"
)

// matchKeys takes the keys of a range that is done.
func (p *pass) matchKeys(read *sourcedb.Rows) error {
	keys := p.layout.tableKeys(read.Batch)
	matches, err := p.diff.MatchKeys(keys)
	p.mu.Lock()
	defer p.mu.Unlock()
	appendKeys(p.strays, keys, matches.Missing)
	return err
}

// match takes rows of the source, and holds those that differ.
func (p *pass) match(ctx context.Context, read *sourcedb.Rows, within int) error {
	shaped, err := p.layout.shape(ctx, read)
	if err != nil {
		return err
	}
	rows := shaped.rows
	matches, err := p.diff.Match(rows)
	if err != nil {
		return err
	}
	if len(matches.Repeated) > 0 && p.asked == nil {
		return refusef("the source has several rows with %s, so the table's key is not unique there", describeRow(rows, int(matches.Repeated[0])))
	}
	missing := matches.Missing
	different := append(matches.Different, rowdiff.Without(rowdiff.Without(shaped.unstorable, missing), matches.Different)...)
	if p.asked != nil { // a collation can bring rows that were not asked for, whose stored rows are not loaded
		unasked := rowdiff.Without(slices.Clone(missing), p.asked.among(rows, missing))
		missing = rowdiff.Without(missing, unasked)
		p.mu.Lock()
		appendKeys(p.strays, rows, unasked)
		p.mu.Unlock()
	}

	p.mu.Lock()
	if !p.whole() { // such a row may have moved into the range
		appendKeys(p.strays, rows, missing)
		missing = nil
	}
	p.hold(difference{within: within, missing: true}, rows, missing)
	p.hold(difference{within: within}, rows, different)
	err = errors.Join(p.noteFiltered(shaped.filtered), p.holdUnfit(shaped.failures))
	full := p.held.bytes >= p.heldLimit()
	p.mu.Unlock()
	if err != nil || !full {
		return err
	}
	return p.settleHeld(ctx, false)
}

// noteFiltered needs p.mu.
func (p *pass) noteFiltered(keys [][]byte) error {
	for _, key := range keys {
		if p.Rules.Deletes != landing.ApplyDeletes && p.diff.Holds(key) {
			if err := p.filtered.add(key); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdUnfit keeps the stored rows of source rows that cannot be read. It needs p.mu.
func (p *pass) holdUnfit(failures []sourcedb.Failure) error {
	for _, failure := range failures {
		if failure.Key = bytes.Clone(failure.Key); failure.Key != nil {
			if err := errors.Join(p.diff.Spare(failure.Key), p.unfitKeys.add(failure.Key)); err != nil {
				return err
			}
		}
		p.held.unfit = append(p.held.unfit, failure)
		p.count(len(failure.Key) + len(failure.Row) + len(failure.Cause))
	}
	return nil
}

func (p *pass) endRange(ctx context.Context, at int) error {
	p.mu.Lock()
	p.held.ranges = append(p.held.ranges, at)
	read := len(p.held.ranges)
	p.mu.Unlock()
	if !p.settling.TryLock() {
		return nil
	}
	due := time.Since(p.saved) >= p.SaveEvery
	jobs.Report(ctx, p.describeProgress(read+len(p.settled)))
	p.settling.Unlock()
	if !due {
		return nil
	}
	return p.settleHeld(ctx, true)
}
