package pipeline

import (
	"slices"
	"time"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

const (
	// holdQuiet is how long a hold lasts before the source is asked where its lanes end.
	holdQuiet = 500 * time.Millisecond
	// holdGrace is how much later than a row the delete of its old key may be written.
	holdGrace = 3 * time.Second
)

// hold is a lane that waits at a row whose key has changed, and whose unchanged cells are in
// the row under its old key. That row's last changes, and its MoveOut, are in another lane.
type hold struct {
	works  []*work // the first is at that row
	record format.Record
	oldKey []byte
	order  batch.Order
}

// holds are a feed's held lanes. A MoveOut may never come, as when reading began after it. So
// the stream's end is noted twice, holdGrace apart, and a row that came before the first
// stops waiting when the other lanes have reached the second.
type holds struct {
	lanes         []*hold
	first, second []byte
	wakeAt        time.Time // when to note an end
}

// join adds a chunk to its lane's hold, if there is one.
func (h *holds) join(w *work) bool {
	for _, held := range h.lanes {
		if held.record.Lane == w.chunk.Lane() {
			held.works = append(held.works, w)
			return true
		}
	}
	return false
}

// clear returns the chunks that were held.
func (h *holds) clear() (works []*work) {
	for _, held := range h.lanes {
		works = append(works, held.works...)
	}
	*h = holds{}
	return works
}

// holdIfEarly holds the chunk's lane if what was decoded is a row that has come before its MoveOut.
func (f *feed) holdIfEarly(w *work, d *format.Decoded) (bool, error) {
	oldKey := d.MovedFrom[0]
	if oldKey == nil || w.forced || d.Rows.Len() != 1 || f.stream.Status().Lanes == 1 ||
		!slices.ContainsFunc(d.Rows.Columns, func(c batch.Column) bool { return c.States[0] == batch.Unchanged }) {
		return false, nil
	}
	order := d.Rows.Order(0)
	if moved, err := f.writer.MovedOut(f.ctx, oldKey, order); moved || err != nil {
		return false, err
	}
	f.holds.lanes = append(f.holds.lanes, &hold{
		works: []*work{w}, record: w.records[w.done+int(d.Origins[0])], oldKey: slices.Clone(oldKey), order: slices.Clone(order),
	})
	f.stream.Hold(w.chunk.Lane(), true)
	return true, nil
}

// holdsBefore reports whether a held row comes before an end of the stream.
func (f *feed) holdsBefore(end []byte) bool {
	return slices.ContainsFunc(f.holds.lanes, func(h *hold) bool { return f.stream.Before(h.record, end) })
}

// reviewHolds lets go of the lanes whose MoveOut has been applied, or is not coming.
func (f *feed) reviewHolds() error {
	for _, h := range slices.Clone(f.holds.lanes) {
		moved, err := f.writer.MovedOut(f.ctx, h.oldKey, h.order)
		if err != nil {
			return err
		}
		if moved || f.waitedInVain(h) {
			h.works[0].forced = true
			f.queue = append(h.works, f.queue...)
			f.holds.lanes = slices.DeleteFunc(f.holds.lanes, func(other *hold) bool { return other == h })
			f.stream.Hold(h.record.Lane, false)
		}
	}
	f.noteEnds()
	return nil
}

// waitedInVain reports that no lane can still bring the MoveOut. One that is held at an earlier row could.
func (f *feed) waitedInVain(h *hold) bool {
	return f.holds.second != nil && f.stream.Before(h.record, f.holds.first) && f.stream.Reached(f.holds.second) &&
		!slices.ContainsFunc(f.holds.lanes, func(other *hold) bool {
			return other.order.Precedes(h.order) && f.stream.Before(other.record, f.holds.first)
		})
}

func (f *feed) noteEnds() {
	h := &f.holds
	if len(h.lanes) == 0 {
		h.wakeAt = time.Time{}
		if h.second == nil {
			h.first = nil
		}
		return
	}
	covered := f.holdsBefore(h.first)
	switch {
	case covered && h.second != nil:
		h.wakeAt = time.Time{}
	case h.wakeAt.IsZero():
		h.wakeAt = time.Now().Add(holdQuiet)
	case due(h.wakeAt):
		ends, err := f.runner.source.Ends(f.ctx, []string{f.name})
		switch {
		case err != nil: // the stream shows an outage itself
			h.wakeAt = time.Now().Add(holdGrace)
		case covered:
			h.second, h.wakeAt = ends[f.name], time.Now()
		default:
			h.first, h.second, h.wakeAt = ends[f.name], nil, time.Now().Add(holdGrace)
		}
	}
}
