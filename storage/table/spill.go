package table

import "context"

// spill is ledger entries that left memory before their commit, as files that it will name.
type spill struct {
	runs []run
	held []string
}

// spillLedgers writes out the pending entries of each ledger that has many. A source's transaction
// cannot be committed midway, so waiting for a commit to free them would not do.
func (w *Writer) spillLedgers(ctx context.Context) (err error) {
	for _, l := range w.ledgers.all() {
		if w.err != nil || sizeOf(l.pending) < w.bufferLimit()/4 {
			continue
		}
		if l.spilled.runs, err = w.table.writeRun(ctx, l.name, l.spilled.runs, l.pending, &l.spilled.held); err != nil {
			return err
		}
		l.pending = nil
		w.ledgers.count()
	}
	return nil
}
