package table

import "context"

// Hold is one statement's exclusive use of a table's writer.
type Hold struct {
	*Writer
	// Snapshot is the table as the hold found it, all committed, and pinned until Release.
	Snapshot *Snapshot
	unpin    func()
}

// Hold waits for other holds, commits what others have applied, and keeps their later
// changes waiting until Release.
func (t *Table) Hold(ctx context.Context) (*Hold, error) {
	w, err := t.Writer(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.Commit(ctx, "STREAMING UPDATE"); err != nil {
		return nil, err
	}
	pinned, unpin := Pin(t)
	return &Hold{Writer: w, Snapshot: pinned[0], unpin: unpin}, nil
}

// Release ends the hold, and rolls back whatever it has not committed.
func (h *Hold) Release() {
	if h.table.Committed().step != h.step {
		h.Rollback()
	}
	h.unpin()
}
