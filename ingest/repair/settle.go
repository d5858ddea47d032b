package repair

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tarn/ingest/repair/rowdiff"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// maxHeldBytes bounds the rows that wait for the stream to catch up.
const maxHeldBytes = 32 << 20

// difference is some rows of the source that differ from the pinned ones, perhaps only by lag.
type difference struct {
	rows    *batch.Batch
	missing bool
	// within is the range that they are from, or -1.
	within int
}

type differences struct {
	list  []difference
	unfit []sourcedb.Failure
	// ranges are done once these are settled.
	ranges []int
	bytes  int64
}

func (p *pass) heldLimit() int64 { return min(maxHeldBytes, p.Budget.Limit()/32) }

// hold needs p.mu, as does count.
func (p *pass) hold(d difference, rows *batch.Batch, which []uint32) {
	if len(which) == 0 {
		return
	}
	slices.Sort(which)
	d.rows = pick(rows, which)
	if !d.missing {
		p.layout.keepOthers(d.rows)
	}
	p.held.list = append(p.held.list, d)
	p.count(d.rows.Size())
}

func (p *pass) count(bytes int) {
	p.held.bytes += int64(bytes)
	p.Budget.Take(int64(bytes))
}

func (p *pass) takeHeld() (held differences) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held, p.held = p.held, differences{}
	return held
}

// settleHeld deals with the differences so far, while other ranges are being read.
func (p *pass) settleHeld(ctx context.Context, save bool) error {
	p.settling.Lock()
	defer p.settling.Unlock()
	held := p.takeHeld()
	defer p.Budget.Release(held.bytes)
	// A backfill that has much to write does not stand still for a connector each time.
	// A row that it writes early is right once the stream has passed it.
	patient := !p.progress.Backfill || save
	if len(held.list) > 0 {
		if err := p.outwaitLag(ctx, patient, func() (bool, error) { return p.sift(ctx, &held) }); err != nil {
			return err
		}
	}
	if err := p.write(ctx, held); err != nil {
		return err
	}
	if !save {
		return nil
	}
	return p.saveProgress(ctx)
}

// outwaitLag lets the stream pass the present moment, so that it has changed every key that differed only by lag.
// sift drops such keys, and reports whether any others remain.
func (p *pass) outwaitLag(ctx context.Context, patient bool, sift func() (remain bool, err error)) error {
	read := time.Now().Add(p.skew).UnixMilli()
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	if remain, err := sift(); err != nil || !remain || !patient || !p.Relayed || p.unfed {
		return err
	}
	// A backfill goes on ahead of a stalled connector, whose changes then make the same rows again.
	var stalled string
	var err error
	if !p.progress.Backfill {
		stalled, err = p.awaitConnector(ctx, read)
	}
	if err == nil && stalled == "" {
		err = p.awaitQuiet(ctx, read)
	}
	if err == nil {
		err = p.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	remain, err := sift()
	if remain && stalled != "" {
		return cmp.Or(err, refusef("the rows that differ may only be lag, as %s; verify again once it has caught up", stalled))
	}
	return err
}

func (p *pass) sift(ctx context.Context, held *differences) (remain bool, err error) {
	for i := range held.list {
		d := &held.list[i]
		outstanding, err := p.watch.Outstanding(ctx, d.rows, batch.Upsert, rowdiff.CellsEqual)
		if err != nil {
			return false, err
		}
		if len(outstanding) < d.rows.Len() {
			d.rows = pick(d.rows, outstanding)
		}
	}
	held.list = slices.DeleteFunc(held.list, func(d difference) bool { return d.rows.Len() == 0 })
	return len(held.list) > 0, nil
}

// write counts differences that are not lag, and for a backfill applies them.
func (p *pass) write(ctx context.Context, held differences) error {
	if err := p.checkKeyless(); err != nil { // the stream may have been paused since
		return err
	}
	for _, d := range held.list {
		if p.progress.Backfill {
			if err := p.apply(ctx, table.Change{Rows: d.rows, Unless: p.watch}); err != nil {
				return err
			}
		}
		if rows := int64(d.rows.Len()); d.missing {
			p.tally().Missing += rows
		} else if p.tally().Different += rows; d.within >= 0 {
			p.progress.Ranges[d.within].Different += rows
		}
	}
	if err := p.rejectUnfit(ctx, held.unfit); err != nil {
		return err
	}
	p.settled = append(p.settled, held.ranges...)
	return nil
}

// rejectUnfit stores a reject for each row that cannot be repaired, unless the stream has stored its record.
func (p *pass) rejectUnfit(ctx context.Context, unfit []sourcedb.Failure) error {
	var rejects []table.Reject
	for _, failure := range unfit {
		reject := p.unfit.add(p.Def.Pipeline, failure.Row, failure.Cause)
		if !p.progress.Backfill {
			p.found.Different++
			continue
		}
		rejected, err := p.watch.IsRejected(ctx, failure.Key)
		if err != nil {
			return err
		}
		if reject.Key = failure.Key; !rejected {
			rejects = append(rejects, reject)
		}
	}
	if len(rejects) == 0 {
		return nil
	}
	return p.apply(ctx, table.Change{Rejects: rejects})
}

// saveProgress marks ranges as done only after their rows are committed under a watch that held.
func (p *pass) saveProgress(ctx context.Context) error {
	if err := p.commit(ctx); err != nil {
		return err
	}
	files := filesOf(p.table.Committed())
	doubts, err := p.watch.Doubts()
	if err != nil {
		return err
	}
	p.mu.Lock()
	if doubts.From.Len() == 0 && p.strays.Len() == 0 {
		p.progress.Files = files
	}
	p.mu.Unlock()
	for _, at := range p.settled {
		p.progress.Ranges[at].Done = p.unfit.count == 0 // such rows are not told by their keys
	}
	p.settled, p.saved = nil, time.Now()
	return p.progress.save(ctx, p.Store)
}
