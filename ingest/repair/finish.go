package repair

import (
	"bytes"
	"context"
	"time"

	"tarn/storage/table"
)

// finish deals with all that is left once the source has been read.
func (p *pass) finish(ctx context.Context) error {
	read := time.Now()
	unmatched, err := p.diff.Unmatched(ctx)
	if err != nil {
		return err
	}
	held := p.takeHeld()
	defer p.Budget.Release(held.bytes)
	// A row that left the range may still be in the source.
	extra := unmatched
	if p.whole() {
		if extra, err = p.deletable(ctx, unmatched); err != nil {
			return err
		}
	}
	err = p.outwaitLag(ctx, true, func() (remain bool, err error) {
		if extra, err = p.outstandingExtras(ctx, extra); err != nil {
			return false, err
		}
		remain, err = p.sift(ctx, &held)
		return remain || (p.whole() && extra.Len() > 0), err
	})
	if err != nil {
		return err
	}
	if err := p.write(ctx, held); err != nil {
		return err
	}
	if err := p.removeExtras(ctx, extra); err != nil {
		return err
	}
	if err := p.retireRejects(ctx); err != nil {
		return err
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	// The other half of a change of key may be in another lane.
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	if err := p.noteRead(ctx, read); err != nil {
		return err
	}
	return p.followDoubts()
}

func (p *pass) retireRejects(ctx context.Context) error {
	if !p.progress.Backfill || !p.whole() {
		return nil
	}
	retired, err := p.watch.RetireRejects(context.WithoutCancel(ctx), func(key []byte) bool {
		if p.resumed { // the reject may be newer than its range's comparison
			p.addStray(key)
		}
		return p.resumed || p.unfitKeys.has(key) || (p.asked != nil && !p.asked.has(key))
	})
	p.uncommitted = p.uncommitted || retired > 0
	return err
}

// addStray takes an encoded key, unless it is from before the key's types changed.
func (p *pass) addStray(key []byte) {
	rows, fits := p.strays.Len(), true
	for at := 0; at < len(p.strays.Columns) && fits; at++ {
		key, fits = p.strays.Columns[at].ReadKey(key)
	}
	if !fits || len(key) > 0 {
		p.strays.Truncate(rows)
	}
}

// followDoubts leaves to the next pass the rows that took their unchanged cells from one that this
// pass was to judge, and those that the stream could not change because the table lacked them.
func (p *pass) followDoubts() error {
	doubts, err := p.watch.Doubts()
	if err != nil {
		return err
	}
	var key []byte
	for row := range doubts.From.Len() {
		key = table.AppendIdentity(key[:0], doubts.Keys, row)
		from := doubts.From.Bytes(row)
		if counted := !p.progress.Backfill && bytes.Equal(from, key); counted || (p.asked != nil && !p.asked.has(from)) {
			continue
		}
		appendKeys(p.strays, doubts.Keys, []uint32{uint32(row)})
		if p.asked != nil { // the row may move on
			if err := p.asked.add(key); err != nil {
				return err
			}
		}
	}
	return nil
}
