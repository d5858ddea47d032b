package table

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tarn/storage/batch"
	"tarn/storage/guard"
)

// pieceRowsMin is the least that is worth a reader of its own, beside others of the same file.
const pieceRowsMin = 512

var errStoredTooLarge = errors.New("the stored rows are too large to hold at once")

// storedRows holds the rows of files that a change will look at. They are fetched ahead, in
// file order. A key that the change itself writes is found in the buffer instead.
type storedRows map[*segment][]*piece

// piece is some rows of one file, in rising order, and their cells.
type piece struct {
	rows  []uint32
	cells *batch.Batch
	// bytesRead is what it took of the file itself, and misread says that the unpacked rows failed it.
	bytesRead int64
	misread   bool
}

func (s storedRows) at(place location) storedRow {
	for _, p := range s[place.segment] {
		if place.row <= p.rows[len(p.rows)-1] {
			if row, found := slices.BinarySearch(p.rows, place.row); found {
				return storedRow{p.cells, row}
			}
			break
		}
	}
	return storedRow{}
}

// fetch reads the same columns of scattered rows.
type fetch struct {
	ctx       context.Context
	schema    *batch.Schema
	columns   []int
	withOrder bool
	// room is what is left of the bytes that their texts may take.
	room atomic.Int64
}

// fetchRows makes some rows of some files the stored ones. It reads on every core.
func (a *applier) fetchRows(wanted map[*segment][]uint32, columns []int, limit int64) error {
	f := &fetch{ctx: a.ctx, schema: a.schema, columns: columns, withOrder: a.change.Rank != Arrival}
	f.room.Store(limit)
	a.stored = storedRows{}
	var reading []func() error
	cores := runtime.GOMAXPROCS(0)
	for s, rows := range wanted {
		slices.Sort(rows)
		rows = slices.Compact(rows)
		s.unpackIfDue(a.ctx, a.schema, columns) // in turn, since each takes a share of the space that is left
		for some := range slices.Chunk(rows, max(pieceRowsMin, (len(rows)+cores-1)/cores)) {
			p := &piece{rows: some, cells: batch.New(a.schema)}
			a.stored[s], reading = append(a.stored[s], p), append(reading, func() error { return f.read(s, p) })
		}
	}
	err := onEveryCore(reading)
	for s, pieces := range a.stored {
		for _, p := range pieces {
			if p.misread {
				s.dropUnpacked()
			}
			s.scatteredBytes += p.bytesRead
		}
	}
	return err
}

func onEveryCore(steps []func() error) error {
	if len(steps) == 1 {
		return steps[0]()
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, step := range steps {
		group.Go(func() error { return guard.Contain(step) })
	}
	return group.Wait()
}

func (f *fetch) read(s *segment, p *piece) error {
	if f.room.Load() < 0 {
		return errStoredTooLarge
	}
	rows, counted := p.rows, 0
	if s.unpacked.holds(f.schema, f.columns) {
		for reader := s.unpacked.read(p.cells, f.columns, f.withOrder); len(rows) > 0; rows = rows[1:] {
			if p.misread = reader.appendFirst(rows) != nil; p.misread {
				break // the file itself has the rest
			}
			if err := f.count(p, &counted, len(rows) == 1); err != nil {
				return err
			}
		}
	}
	if len(rows) == 0 {
		return nil
	}
	file, err := s.owner.table.openFile(f.ctx, s.key, s.file.Size)
	if err != nil {
		return err
	}
	defer file.close()
	defer func() { p.bytesRead = file.bytesRead.Load() }()
	reader := file.Read(f.schema, f.columns, f.withOrder)
	defer reader.Close()
	for i, row := range rows {
		if err := reader.AppendRange(p.cells, int(row), int(row)+1); err != nil {
			return file.blame(err)
		}
		if err := f.count(p, &counted, i == len(rows)-1); err != nil {
			return err
		}
	}
	return nil
}

// count takes a piece's new bytes from the room, in steps large enough that the readers seldom meet there.
func (f *fetch) count(p *piece, counted *int, last bool) error {
	const stepBytes = 16 << 10
	held := 0
	for _, at := range f.columns {
		held += len(p.cells.Columns[at].Data)
	}
	if added := held - *counted; added >= stepBytes || last {
		if *counted = held; f.room.Add(-int64(added)) < 0 {
			return errStoredTooLarge
		}
	}
	return nil
}
