package table

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/index"
	"tarn/storage/parquet"
)

// changedRows are the rows of one file that a commit added, or those that it removed.
type changedRows struct {
	file  *delta.File
	added bool
	// rows is a bitmap, and updated marks those of them whose key the commit both removed and added.
	rows, updated []uint64
}

func (c changedRows) isEmpty() bool {
	return !slices.ContainsFunc(c.rows, func(word uint64) bool { return word != 0 })
}

func (c changedRows) typeOf(row uint32) string {
	switch updated := hasBit(c.updated, row); {
	case updated && c.added:
		return UpdatedAfter
	case updated:
		return UpdatedBefore
	case c.added:
		return Inserted
	}
	return Deleted
}

func clearBit(bitmap []uint64, row uint32) { bitmap[row/64] &^= 1 << (row % 64) }

// changedBy returns the rows that differ, in the columns of a schema, between a version and the next.
func (t *Table) changedBy(ctx context.Context, before, after *delta.State, schema *batch.Schema) ([]changedRows, error) {
	removed, added, err := t.movedBetween(ctx, before, after)
	if err != nil {
		return nil, err
	}
	if len(removed) > 0 && len(added) > 0 {
		m := matcher{table: t, schema: schema, key: sharedKey(before.Metadata.Schema, after.Metadata.Schema, schema)}
		if err := m.match(ctx, removed, added); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(append(removed, added...), changedRows.isEmpty), nil
}

// movedBetween returns the places that hold a live row in only one of two versions.
func (t *Table) movedBetween(ctx context.Context, before, after *delta.State) (removed, added []changedRows, err error) {
	removed, err = t.liveRowsOf(ctx, filesNotIn(before, after), false)
	if err != nil {
		return nil, nil, err
	}
	added, err = t.liveRowsOf(ctx, filesNotIn(after, before), true)
	if err != nil {
		return nil, nil, err
	}
	earlier := make(map[string][]uint64, len(removed))
	for _, c := range removed {
		earlier[c.file.Path] = c.rows
	}
	for _, c := range added {
		was := earlier[c.file.Path]
		for at := range was {
			was[at], c.rows[at] = was[at]&^c.rows[at], c.rows[at]&^was[at]
		}
	}
	return slices.DeleteFunc(removed, changedRows.isEmpty), slices.DeleteFunc(added, changedRows.isEmpty), nil
}

func (t *Table) liveRowsOf(ctx context.Context, files []*delta.File, added bool) ([]changedRows, error) {
	deleted, err := t.log.ReadDVs(ctx, files)
	if err != nil {
		return nil, err
	}
	live := make([]changedRows, len(files))
	for i, file := range files {
		count := int(file.Stats.Rows)
		rows := slices.Repeat([]uint64{math.MaxUint64}, wordsFor(count))
		if count%64 != 0 {
			rows[count/64] = 1<<(count%64) - 1
		}
		for at, word := range deleted[i] {
			rows[at] &^= word
		}
		live[i] = changedRows{file: file, added: added, rows: rows, updated: make([]uint64, len(rows))}
	}
	return live, nil
}

// sharedKey returns the positions in a schema of the key that two versions have in common, if it has all of it.
func sharedKey(before, after, in *batch.Schema) []int {
	positions := func(of *batch.Schema) (key []int) {
		for _, at := range of.Key {
			key = append(key, in.IndexOfID(of.Fields[at].ID))
		}
		return key
	}
	if key := positions(after); slices.Equal(key, positions(before)) && !slices.Contains(key, -1) {
		return key
	}
	return nil
}

// matcher cancels each added row against an equal removed one, and pairs the others by key.
// It knows a row by 128 bits of its SHA-256, so memory does not grow with the rows' width.
type matcher struct {
	table  *Table
	schema *batch.Schema
	key    []int

	// byRow and byKey lead to a removed row's place: its position in the removed files, laid end to end.
	byRow, byKey *index.Index
	// twins leads from a place to that of an equal removed row. Only a table without a key has any.
	twins   *index.Index
	scratch []byte
}

const digestBytes = 16

func (m *matcher) match(ctx context.Context, removed, added []changedRows) error {
	for _, x := range []**index.Index{&m.byRow, &m.byKey, &m.twins} {
		*x = index.New(m.table.env.Budget, m.table.env.SpillDir)
		defer (*x).Close()
	}
	starts := make([]uint64, len(removed)+1)
	locate := func(place uint64) (changedRows, uint32) {
		after, _ := slices.BinarySearch(starts, place+1)
		return removed[after-1], uint32(place - starts[after-1])
	}
	files := m.table.fetchAhead(ctx, slices.Concat(removed, added), m.schema, m.schema.AllColumns())
	defer files.stop()
	for i, c := range removed {
		starts[i+1] = starts[i] + uint64(c.file.Stats.Rows)
		err := m.eachRow(ctx, files, func(row uint32, whole, key []byte) error {
			return m.remember(starts[i]+uint64(row), whole, key)
		})
		if err != nil {
			return err
		}
	}
	for _, c := range added {
		err := m.eachRow(ctx, files, func(row uint32, whole, key []byte) error {
			if place, found := m.byRow.Delete(whole); found {
				clearBit(c.rows, row)
				file, at := locate(place)
				clearBit(file.rows, at)
				return m.offerTwin(place, whole)
			}
			if place, found := m.byKey.Get(key); found {
				setBit(c.updated, row)
				file, at := locate(place)
				setBit(file.updated, at)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func placeKey(place uint64) []byte { return binary.BigEndian.AppendUint64(nil, place) }

func (m *matcher) remember(place uint64, whole, key []byte) error {
	twin, found, err := m.byRow.Put(whole, place)
	if err == nil && found {
		_, _, err = m.twins.Put(placeKey(place), twin)
	}
	if err == nil && len(m.key) > 0 {
		_, _, err = m.byKey.Put(key, place)
	}
	return err
}

// offerTwin lets the next equal row be found in place of one that was cancelled.
func (m *matcher) offerTwin(place uint64, whole []byte) (err error) {
	if twin, found := m.twins.Get(placeKey(place)); found {
		_, _, err = m.byRow.Put(whole, twin)
	}
	return err
}

// eachRow visits the changed rows of the next file with the digests of each one and of its key.
func (m *matcher) eachRow(ctx context.Context, files *ahead[changedRows], visit func(row uint32, whole, key []byte) error) error {
	c, err := files.next()
	if err != nil {
		return err
	}
	columns, chunk := m.schema.AllColumns(), batch.New(m.schema)
	picker, err := m.table.pickRows(ctx, c, m.schema, columns)
	if err != nil {
		return err
	}
	defer picker.close()
	var whole, key [sha256.Size]byte
	for {
		rows, err := picker.next(ctx, chunk)
		if err != nil || len(rows) == 0 {
			return err
		}
		for i, row := range rows {
			whole, key = m.digest(chunk, columns, i), m.digest(chunk, m.key, i)
			if err := visit(row, whole[:digestBytes], key[:digestBytes]); err != nil {
				return err
			}
		}
	}
}

func (m *matcher) digest(chunk *batch.Batch, columns []int, row int) [sha256.Size]byte {
	m.scratch = chunk.AppendNullableKey(m.scratch[:0], columns, row)
	return sha256.Sum256(m.scratch)
}

// rowPicker reads the rows of a file that a bitmap marks.
type rowPicker interface {
	// next replaces a chunk's rows with the next ones, and returns their positions. At the end there are none.
	next(ctx context.Context, chunk *batch.Batch) ([]uint32, error)
	close()
}

// pagePicker decodes only the pages that hold a marked row.
type pagePicker struct {
	file   *openFile
	reader *parquet.Reader
	marked []uint64
	at     int // the rows before it are done
	rows   []uint32
}

// pickRunRows bounds by how many rows a chunk of wide ones can pass mergeChunkBytes.
const pickRunRows = 64

func (t *Table) pickRows(ctx context.Context, c changedRows, schema *batch.Schema, columns []int) (rowPicker, error) {
	if c.file.Foreign != nil {
		return t.pickForeignRows(ctx, c, schema, columns)
	}
	file, err := t.openFile(ctx, t.key(c.file.Path), c.file.Size)
	if err != nil {
		return nil, err
	}
	return &pagePicker{file: file, reader: file.Read(schema, columns, false), marked: c.rows}, nil
}

func (p *pagePicker) next(ctx context.Context, chunk *batch.Batch) ([]uint32, error) {
	chunk.Truncate(0)
	for p.rows = p.rows[:0]; p.at < 64*len(p.marked) && len(p.rows) < chunkRows; {
		rest := p.marked[p.at/64] >> (p.at % 64)
		if rest == 0 {
			p.at += 64 - p.at%64
			continue
		}
		start := p.at + bits.TrailingZeros64(rest)
		for p.at = start; hasBit(p.marked, uint32(p.at)) && p.at-start < pickRunRows; p.at++ {
			p.rows = append(p.rows, uint32(p.at))
		}
		if err := p.reader.AppendRange(chunk, start, p.at); err != nil {
			return nil, p.file.blame(err)
		}
		if chunk.Size() >= mergeChunkBytes {
			break
		}
	}
	return p.rows, ctx.Err()
}

func (p *pagePicker) close() {
	p.reader.Close()
	p.file.close()
}
