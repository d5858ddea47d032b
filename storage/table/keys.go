package table

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"tarn/storage/batch"
	"tarn/storage/index"
)

const (
	// An index value is a segment's id and a row in it.
	rowBits = 24
	rowMask = 1<<rowBits - 1
	// Entries may go through moves until a sixth of the rows, or this many segments, have one.
	forwardedShare, maxForwarded = 6, 1024
	// Ids are not reused, so that a stale entry can never name another row. The index
	// is rebuilt instead, about every three months of commits ten seconds apart.
	maxSegmentIDs = 1 << 20
	// warmRows is how far ahead the index's slots are fetched.
	warmRows = 256
	// openingCost is what opening a file costs, counted in keys read.
	openingCost = 20_000
)

// keyIndex finds the live row of a key. An entry that leads to no live row means that there is none.
//
// It starts partial, with the buffers' keys and those that changes have asked for, which are
// searched in the files by their statistics. Once such searches have cost as much as
// reading every key would, it reads every key and is complete.
type keyIndex struct {
	*index.Index
	segments []*segment // by id
	complete bool
	searched int
	// stale counts entries whose rows were deleted without their keys being known.
	stale int
	// forwarded are the rewritten segments that entries still name.
	forwarded     []*segment
	forwardedRows int
	hasMoved      []uint8 // by id: 1 for those

	through []uint32
	warmth  uint32 // keeps loads that only fill the cache from being optimised away
}

func (k *keyIndex) register(s *segment) {
	s.id = uint32(len(k.segments))
	k.segments, k.hasMoved = append(k.segments, s), append(k.hasMoved, 0)
}

func (k *keyIndex) holds(s *segment) bool {
	return int(s.id) < len(k.segments) && k.segments[s.id] == s
}

func (k *keyIndex) forget(s *segment) {
	if k.holds(s) {
		k.segments[s.id], k.hasMoved[s.id] = nil, 0
	}
}

func (l location) packed() uint64 { return uint64(l.segment.id)<<rowBits | uint64(l.row) }

// follow turns the result of an index operation into a live row.
func (k *keyIndex) follow(packed uint64, found bool) (location, bool) {
	if !found || k.segments[packed>>rowBits] == nil {
		return location{}, false
	}
	return location{k.segments[packed>>rowBits], uint32(packed & rowMask)}.follow()
}

func (k *keyIndex) find(key []byte) (location, bool) { return k.follow(k.Get(key)) }

// isWorn reports whether the index should be built afresh. It never shrinks by itself,
// and each repointing passes over its empty slots too.
func (k *keyIndex) isWorn() bool {
	const bytesPerKey, slackBytes = 256, 1 << 20
	return k.stale > k.Len()/2 || len(k.segments) > maxSegmentIDs || k.Bytes() > slackBytes+bytesPerKey*int64(k.Len())
}

func (w *Writer) dropKeys() {
	if w.keys != nil {
		w.keys.Close()
		w.keys = nil
	}
}

// readyKeys makes the index able to answer for the given keys. keys holds one for
// each of the rows, empty where there is none.
func (w *Writer) readyKeys(ctx context.Context, rows *batch.Batch, keys *batch.Column) error {
	if w.keys != nil && w.keys.isWorn() {
		w.dropKeys()
	}
	if w.keys == nil {
		w.keys = &keyIndex{Index: index.New(w.table.env.Budget, w.table.env.SpillDir)}
		for _, s := range w.segments {
			w.keys.register(s)
		}
		if err := w.indexAll(ctx, false); err != nil {
			return err
		}
	}
	if w.keys.complete {
		return nil
	}
	if err := w.searchKeys(ctx, rows, keys); !errors.Is(err, errSearchTooCostly) {
		return err
	}
	return w.completeKeys(ctx)
}

func (w *Writer) completeKeys(ctx context.Context) error {
	if w.keys.complete {
		return nil
	}
	w.keys.complete = true
	if err := w.reserveKeys(); err != nil {
		return err
	}
	return w.indexAll(ctx, true)
}

// reserveKeys sizes the index for every live row, if all keys have one length.
func (w *Writer) reserveKeys() error {
	const wordBytes, uuidBytes = 8, 16
	length, rows := 0, 0
	for _, at := range w.schema.Key {
		switch of := w.schema.Fields[at].Type; {
		case of.InWords():
			length += wordBytes
		case of.Kind == batch.UUID:
			length += uuidBytes
		default:
			return nil
		}
	}
	for _, s := range w.segments {
		rows += s.liveRows()
	}
	return w.keys.Reserve(make([]byte, length), rows)
}

// indexAll adds every live row of the files, or of the buffers.
func (w *Writer) indexAll(ctx context.Context, files bool) error {
	for _, s := range w.segments {
		if (s.file != nil) == files {
			if err := w.indexRows(ctx, s, nil, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// indexRows adds a segment's live rows: all, or those of the kept row groups that are wanted.
func (w *Writer) indexRows(ctx context.Context, s *segment, keep func(*openFile, int) bool, wanted map[string]bool) error {
	keys := newKeys()
	return scan{schema: w.schema, columns: w.schema.Key, keep: keep}.run(ctx, s, func(chunk *batch.Batch, first uint32) error {
		encodeKeys(keys, chunk, w.schema.Key)
		for i := range keys.Len() {
			if wanted == nil {
				w.keys.warm(keys, i)
			}
			at := location{s, first + uint32(i)}
			if !s.dead.has(at.row) && (wanted == nil || wanted[string(keys.Bytes(i))]) {
				if _, _, err := w.keys.Put(keys.Bytes(i), at.packed()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// warm is called for each row in turn, and now and then fetches the slots of the next ones.
func (k *keyIndex) warm(keys *batch.Column, row int) {
	if row%warmRows == 0 {
		k.Warm(min(warmRows, keys.Len()-row), func(i int) []byte { return keys.Bytes(row + i) })
	}
}

var errSearchTooCostly = errors.New("searching costs more than loading the key index")

func (w *Writer) searchKeys(ctx context.Context, rows *batch.Batch, keys *batch.Column) error {
	allowance := -w.keys.searched
	for _, s := range w.segments {
		if s.file != nil {
			allowance += s.len()
		}
	}
	// Sieving a key costs about as much as reading ten.
	spend := func(cost int) bool {
		w.keys.searched, allowance = w.keys.searched+cost, allowance-cost
		return allowance > 0
	}
	if !spend(10 * keys.Len()) {
		return errSearchTooCostly
	}
	var unknown []uint32
	wanted := map[string]bool{}
	for row := range keys.Len() {
		if key := keys.Bytes(row); len(key) > 0 {
			if _, known := w.keys.Get(key); !known {
				unknown, wanted[string(key)] = append(unknown, uint32(row)), true
			}
		}
	}
	sieve := newSieve(rows, w.schema.Key, unknown)
	keep := func(file *openFile, group int) bool {
		start, end := file.GroupRange(group)
		return sieve.keepsGroup(file, group) && spend(end-start)
	}
	for _, s := range w.segments {
		if len(unknown) > 0 && s.file != nil && sieve.keepsFile(s.part(w.schema, nil).Stats) && spend(openingCost) {
			if err := w.indexRows(ctx, s, keep, wanted); err != nil {
				return err
			}
		}
	}
	if allowance <= 0 {
		return errSearchTooCostly
	}
	return nil
}

// forward notes that a segment's entries now lead to their rows through a move.
func (k *keyIndex) forward(s *segment) {
	if k.holds(s) {
		k.hasMoved[s.id] = 1
		k.forwarded, k.forwardedRows = append(k.forwarded, s), k.forwardedRows+len(s.moved.to)
	}
}

// advance makes entries that lead through a move name their rows directly. Each step is a
// loop of its own, so that the cache misses of different entries overlap.
func (k *keyIndex) advance(entries []uint64) {
	k.through = slices.Grow(k.through[:0], len(entries))[:len(entries)]
	count := 0
	for i, packed := range entries {
		k.through[count] = uint32(i)
		count += int(k.hasMoved[packed>>rowBits])
	}
	for _, i := range k.through[:count] {
		k.warmth += k.segments[entries[i]>>rowBits].moved.to[entries[i]&rowMask]
	}
	for _, i := range k.through[:count] {
		if now, kept := (location{k.segments[entries[i]>>rowBits], uint32(entries[i] & rowMask)}).current(); kept {
			entries[i] = now.packed()
		}
	}
}

// kill deletes the rows of entries that the index no longer holds.
func (k *keyIndex) kill(entries []uint64) {
	k.advance(entries)
	for _, packed := range entries {
		if s := k.segments[packed>>rowBits]; s != nil && s.dead.has(uint32(packed&rowMask)) {
			k.warmth++
		}
	}
	for _, packed := range entries {
		if old, alive := k.follow(packed, true); alive {
			old.kill()
		}
	}
}

// repoint makes entries name their rows directly again, once enough of them are forwarded
// to pay for one pass over the index. It locks a shard at a time, so changes go on meanwhile.
func (w *Writer) repoint() {
	mu := &w.table.mu
	mu.Lock()
	defer mu.Unlock()
	keys := w.keys
	if keys == nil || (keys.forwardedRows < keys.Len()/forwardedShare && len(keys.forwarded) < maxForwarded) {
		return
	}
	done := keys.forwarded
	keys.forwarded, keys.forwardedRows = nil, 0
	for shard := range index.Shards {
		keys.Rewrite(shard, keys.advance)
		mu.Unlock()
		runtime.Gosched()
		mu.Lock()
		if w.keys != keys {
			return
		}
	}
	for _, s := range done {
		keys.forget(s)
	}
}
