package duckdb

// #include <stdlib.h>
// #include "live.h"
import "C"

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

const (
	// Each file in a copy has a run of places that starts at a multiple of blockRows.
	blockRows  = C.TARN_BLOCK_ROWS
	blockWords = blockRows / 64
	sieveCount = 32
)

var (
	emptyBlock = make([]uint64, blockWords)
	fullBlock  = slices.Repeat([]uint64{^uint64(0)}, blockWords)
)

// A sieve is the live filter for a copy. It takes a row's place alone, since any other argument would nearly double
// its cost. So it cannot be told which bitmaps to use, and one scan has it to itself.
type sieve struct {
	name string
	// blocks is C memory with the address of a list of bitmaps, one for each block of places.
	blocks *uintptr
}

// sieves holds those that are free. The last returned is the next lent, so that a repeated query has the same text.
type sieves struct {
	mu   sync.Mutex
	free []sieve
}

func (s *sieves) register(connection mapping.Connection) error {
	for number := range sieveCount {
		function, cell := newFilter(C.tarnSift, mapping.TypeUInteger), C.malloc(C.sizeof_uintptr_t)
		mapping.ScalarFunctionSetExtraInfo(function, cell, C.free)
		added := sieve{fmt.Sprint(liveFunction, "_", number), (*uintptr)(cell)}
		err := addScalar(connection, function, added.name, batch.Of(batch.Int8))
		if mapping.DestroyScalarFunction(&function); err != nil {
			return err
		}
		s.put(added)
	}
	return nil
}

func (s *sieves) take() (taken sieve, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.free) - 1; last >= 0 {
		taken, s.free, ok = s.free[last], s.free[:last], true
	}
	return taken, ok
}

func (s *sieves) put(returned sieve) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, returned)
}

// sift returns an expression over a copy that is 0 for the rows that a fit hides and 1 for the others, or "" if it hides none.
func (q *Query) sift(content copyContent, f fit) string {
	if f.hidden == 0 {
		return ""
	}
	pinner, blocks := q.pinner(), slices.Repeat([]*uint64{&fullBlock[0]}, int(content.places/blockRows))
	pinner.Pin(&blocks[0])
	pinner.Pin(&emptyBlock[0])
	pinner.Pin(&fullBlock[0])
	for _, served := range f.served {
		copied := content.slots[served.slot]
		hides := served.live < copied.live
		if hides {
			pinner.Pin(&served.deleted[0])
		}
		for block := range blocksFor(copied.rows) {
			bitmap := &emptyBlock[0]
			if hides {
				bitmap = &served.deleted[block*blockWords]
			}
			blocks[copied.first/blockRows+block] = bitmap
		}
	}
	taken, ok := q.db.sieves.take()
	if !ok {
		return q.liveAmong(blocks, fmt.Sprintf("%s // %d", placeColumn, blockRows), fmt.Sprintf("%s %% %d", placeColumn, blockRows))
	}
	q.onClose(func() { q.db.sieves.put(taken) }) // after the result is destroyed, which ends DuckDB's work on it
	*taken.blocks = uintptr(unsafe.Pointer(&blocks[0]))
	return taken.name + "(" + placeColumn + ")"
}

func blocksFor(rows int64) int64 { return (rows + blockRows - 1) / blockRows }
