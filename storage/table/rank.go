package table

import (
	"slices"

	"tarn/storage/batch"
)

// Rank says which of two changes to one key wins.
type Rank uint8

const (
	// Arrival lets the later change win.
	Arrival Rank = iota
	// Lanes is Arrival for a source with several lanes: deletes are remembered, in case
	// keys later turn out to have moved between them.
	Lanes
	// CrossLanes lets a change lose to a row or remembered delete of another lane that it
	// precedes. Within a lane the later change still wins.
	CrossLanes
)

func laterByAnotherLane(held, arriving batch.Order) bool {
	return held.Lane() != arriving.Lane() && arriving.Precedes(held)
}

// outranks reports whether what the table holds wins over an arriving change.
func (a *applier) outranks(held, arriving batch.Order) bool {
	return a.change.Rank == CrossLanes && laterByAnotherLane(held, arriving)
}

func (a *applier) isOutranked(key []byte, order batch.Order) bool {
	at, found := a.keys.find(key)
	if !found {
		_, deleted, remembered := a.ledgers.deletes.get(key)
		return remembered && a.outranks(deleted, order)
	}
	if a.change.Rank == CrossLanes && at.segment.file != nil && at.segment.lanes[at.row] == order.Lane() {
		return false
	}
	held := a.rowAt(at)
	return a.outranks(held.rows.Order(held.row), order)
}

// orderState is what a table remembers of its source's order, apart from each row's own.
type orderState struct {
	// Truncated is the order of the last truncate.
	Truncated batch.Order `json:"truncated,omitempty"`
	// Lanes holds each lane's last order that had a position.
	Lanes map[uint16]batch.Order `json:"lanes,omitempty"`
}

// truncatedAfter reports whether a change is a straggler: from before a truncate that another lane carried.
func (s *orderState) truncatedAfter(order batch.Order) bool {
	return s.Truncated != nil && laterByAnotherLane(s.Truncated, order)
}

// track notes each lane's position, and returns the rows with one order each. A change that
// has no position of its own, such as a tombstone, takes the last one of its lane.
func (s *orderState) track(rows *batch.Batch) *batch.Batch {
	tracked := *rows
	if rows.Orders.Len() == 0 {
		tracked.Orders = batch.Column{Type: rows.Orders.Type}
		tracked.Orders.AppendNulls(rows.Len())
		return &tracked
	}
	var filled *batch.Column
	var last batch.Order // of the lane now being read, not yet in s.Lanes
	for row := range rows.Len() {
		order := rows.Order(row)
		positioned := len(order.Position()) > 0
		if last != nil && (!positioned || order.Lane() != last.Lane()) {
			s.note(last)
			last = nil
		}
		if positioned {
			last = order
		} else if before := s.Lanes[order.Lane()]; before != nil && len(order) > 0 {
			if filled == nil {
				filled = newKeys()
				filled.AppendRange(&rows.Orders, 0, row)
			}
			order = batch.AppendOrder(nil, before.Position(), max(before.Millis(), order.Millis()), order.Lane())
		}
		if filled != nil {
			filled.AppendBytes(order)
		}
	}
	if last != nil {
		s.note(last)
	}
	if filled != nil {
		tracked.Orders = *filled
	}
	return &tracked
}

func (s *orderState) note(order batch.Order) {
	if s.Lanes == nil {
		s.Lanes = map[uint16]batch.Order{}
	}
	s.Lanes[order.Lane()] = append(s.Lanes[order.Lane()][:0], order...)
}

// truncate removes every row but those that another lane delivered early: the ones that
// the source wrote after the truncate.
func (a *applier) truncate(order batch.Order) error {
	a.catchUp()
	a.overtakeWatches()
	acrossLanes := len(order.Position()) > 0
	if acrossLanes && !laterByAnotherLane(a.order.Truncated, order) {
		a.order.Truncated = slices.Clone(order)
	}
	if !acrossLanes || len(a.order.Lanes) == 1 {
		for _, s := range a.segments {
			a.noteKeylessKills(s.liveRows())
			a.drop(s)
		}
		a.segments = nil
		a.dropBuffer()
		return nil
	}
	for _, s := range a.segments {
		before := s.dead.count
		err := scan{schema: a.schema, withOrder: true}.run(a.ctx, s, func(chunk *batch.Batch, first uint32) error {
			for i := range chunk.Orders.Len() {
				if row := first + uint32(i); !s.dead.has(row) && !laterByAnotherLane(chunk.Order(i), order) {
					s.dead.add(row)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		a.noteKeylessKills(s.dead.count - before)
	}
	return nil
}

// noteKeylessKills counts rows deleted without their keys, whose index entries are now stale.
func (w *Writer) noteKeylessKills(rows int) {
	if w.keys != nil {
		w.keys.stale += rows
	}
}
