package duckdb

/*
#cgo CXXFLAGS: -std=c++17
#include "ceiling.h"
*/
import "C"

import (
	"errors"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// DuckDB's memory_limit covers what it can spill or evict, but not the text and lists of the 2,048 rows that each
// operator is working on, and a join can put one huge value in all of them. So every large allocation is counted
// too, and one that would pass a ceiling fails its query. DuckDB's allocator is the process's, and so is the
// ceiling: each open DB adds its own share.

// workingBytesMin leaves a small server room for one value of the greatest size, and its copy in the result.
const workingBytesMin = 160 << 20

// tooLarge is the message of a query that was refused memory.
const tooLarge = "the query's values need more memory than --memory allows"

// workingBytes is how far above its memory limit an instance may go.
func workingBytes(memoryBytes int64) int64 { return max(memoryBytes/2, workingBytesMin) }

// addCeiling puts a database that has run nothing yet under the ceiling, and raises that until remove is called.
func addCeiling(database mapping.Database, bytes int64) (remove func(), err error) {
	if !C.tarnCountAllocations(database.Ptr) {
		return nil, errors.New("this version of DuckDB has an allocator that tarn cannot limit")
	}
	C.tarnRaiseCeiling(C.int64_t(bytes))
	return func() { C.tarnRaiseCeiling(C.int64_t(-bytes)) }, nil
}

// copyText stores text, in DuckDB's memory, as one cell of a vector.
func copyText(vector mapping.Vector, row int, text []byte) error {
	if !C.tarnCopyText(vector.Ptr, C.uint64_t(row), (*C.char)(unsafe.Pointer(unsafe.SliceData(text))), C.uint64_t(len(text))) {
		return errTooLarge()
	}
	return nil
}

func errTooLarge() *Error { return &Error{Class: OutOfMemory, Message: tooLarge} }
