package table

import (
	"errors"
	"math"
	"slices"

	"tarn/storage/batch"
)

// storedRow is a row that the table holds. Only the cells that the change needs are there.
type storedRow struct {
	rows *batch.Batch // nil if there is no such row
	row  int
}

// storedRows holds the rows of files that a change will look at. They are fetched ahead, in
// file order. A key that the change itself writes is found in the buffer instead.
type storedRows struct {
	rows *batch.Batch
	at   map[location]int
}

func (a *applier) storedRow(key []byte) storedRow {
	at, found := a.keys.find(key)
	if !found {
		return storedRow{}
	}
	return a.rowAt(at)
}

func (a *applier) rowAt(at location) storedRow {
	if at.segment.file != nil {
		row, fetched := a.stored.at[at]
		if !fetched {
			return storedRow{}
		}
		return storedRow{a.stored.rows, row}
	}
	a.catchUp()
	at.segment.rows = at.segment.rows.Conform(a.schema)
	return storedRow{at.segment.rows, int(at.row)}
}

var errStoredTooLarge = errors.New("the stored rows are too large to hold at once")

// fetchStored fetches what the change's rows from start up to end will look at.
func (a *applier) fetchStored(start, end int) error {
	ranked, moving := a.change.Rank >= CrossLanes, len(a.change.MovedFrom) > 0 || slices.Contains(a.rows.Ops, batch.MoveOut)
	if !ranked && !moving && !slices.ContainsFunc(a.flags[start:end], func(flags uint8) bool { return flags&hasUnchanged != 0 }) {
		return nil
	}
	if err := a.ledgers.inherits.load(a.ctx); err != nil {
		return err
	}
	if ranked {
		if err := a.ledgers.deletes.load(a.ctx); err != nil {
			return err
		}
	}
	if moving {
		if err := a.ledgers.moves.load(a.ctx); err != nil {
			return err
		}
	}
	wanted, err := a.wantedRows(start, end, ranked)
	if err != nil {
		return err
	}
	wholeRows := moving || (ranked && a.ledgers.inherits.latest.Len() > 0)
	columns := slices.DeleteFunc(a.schema.AllColumns(), func(at int) bool {
		return !wholeRows && !slices.Contains(a.rows.Columns[at].States[start:end], batch.Unchanged)
	})
	a.stored = storedRows{rows: batch.New(a.schema), at: map[location]int{}}
	limit := a.bufferLimit()
	if end-start == 1 {
		limit = math.MaxInt64
	}
	for s, rows := range wanted {
		slices.Sort(rows)
		if err := a.fetchRows(s, slices.Compact(rows), columns, limit); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) wantedRows(start, end int, ranked bool) (map[*segment][]uint32, error) {
	wanted := map[*segment][]uint32{}
	for row, oldKey := range a.change.MovedFrom {
		if row < start || row >= end {
			continue
		}
		if _, _, kept := a.ledgers.moves.get(moveKey(oldKey, a.rows.Order(row))); kept || a.flags[row]&hasUnchanged == 0 {
			continue
		}
		// Only the encoding of the old key is known, which statistics cannot search for.
		if err := a.completeKeys(a.ctx); err != nil {
			return nil, err
		}
		if at, found := a.keys.find(oldKey); found && at.segment.file != nil {
			wanted[at.segment] = append(wanted[at.segment], at.row)
		}
	}
	for row := start; row < end; row++ {
		flags := a.flags[row]
		needed := flags&hasUnchanged != 0 || a.rows.Op(row) == batch.MoveOut
		if flags&lacksKey != 0 || (!needed && !ranked) {
			continue
		}
		at, found := a.keys.find(a.rowKeys.Bytes(row))
		if !found || at.segment.file == nil {
			continue
		}
		if a.change.Rank == CrossLanes {
			if err := a.loadLanes(at.segment); err != nil {
				return nil, err
			}
			needed = needed || at.segment.lanes[at.row] != a.rows.Order(row).Lane()
		}
		if needed {
			wanted[at.segment] = append(wanted[at.segment], at.row)
		}
	}
	return wanted, nil
}

// fetchRows adds some rows of a file, in rising order, to the stored ones.
func (a *applier) fetchRows(s *segment, rows []uint32, columns []int, limit int64) error {
	withOrder := a.change.Rank != Arrival
	if s.unpackIfDue(a.ctx, a.schema, columns); s.unpacked.holds(a.schema, columns) {
		for reader := s.unpacked.read(a.stored.rows, columns, withOrder); len(rows) > 0; rows = rows[1:] {
			if reader.appendFirst(rows) != nil {
				s.dropUnpacked() // the file itself has the rest
				break
			}
			if err := a.stored.note(location{s, rows[0]}, columns, limit); err != nil {
				return err
			}
		}
	}
	if len(rows) == 0 {
		return nil
	}
	file, err := a.table.openFile(a.ctx, s.key, s.file.Size)
	if err != nil {
		return err
	}
	defer file.close()
	defer func() { s.scatteredBytes += file.bytesRead.Load() }()
	reader := file.Read(a.schema, columns, withOrder)
	defer reader.Close()
	for _, row := range rows {
		if err := reader.AppendRange(a.stored.rows, int(row), int(row)+1); err != nil {
			return file.blame(err)
		}
		if err := a.stored.note(location{s, row}, columns, limit); err != nil {
			return err
		}
	}
	return nil
}

// note records where the last row came from.
func (s storedRows) note(from location, columns []int, limit int64) error {
	s.at[from] = len(s.at)
	held := 0
	for _, at := range columns {
		held += len(s.rows.Columns[at].Data)
	}
	if int64(held) > limit {
		return errStoredTooLarge
	}
	return nil
}

// loadLanes caches a file's lanes, so that the order is read only for a key that changed lane.
func (a *applier) loadLanes(s *segment) error {
	if s.lanes != nil {
		return nil
	}
	lanes := make([]uint16, 0, s.len())
	err := scan{schema: a.schema, withOrder: true}.run(a.ctx, s, func(chunk *batch.Batch, _ uint32) error {
		for row := range chunk.Orders.Len() {
			lanes = append(lanes, chunk.Order(row).Lane())
		}
		return nil
	})
	if err == nil {
		s.lanes = lanes
	}
	return err
}
