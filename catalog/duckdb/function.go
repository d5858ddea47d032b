package duckdb

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/duckdb/duckdb-go/v2/mapping"
	"golang.org/x/sync/semaphore"

	"tarn/storage/batch"
)

// Function is a vectorised scalar function, written in Go, that statements may call.
type Function struct {
	Name   string
	Args   []batch.Type
	Result batch.Type
	// Parses says that Eval needs many times the memory of a row's arguments.
	Parses bool
	// Eval appends one cell to out for each row of args, NULLs included. It runs on many threads at once.
	// To keep out small it may stop after any row, and is then called for the rest.
	Eval func(args []batch.Column, out *batch.Column) error
}

// register adds the function. Its arguments and results pass through Go's memory a slice at a time.
func (f Function) register(connection mapping.Connection, parsing parsingRoom) error {
	readers := make([]vectorReader, len(f.Args))
	fields := make([]batch.Field, len(f.Args)+1)
	for i, arg := range f.Args {
		var err error
		withLogicalType(arg, func(t mapping.LogicalType) { _, readers[i], err = readerOf(t) })
		if err != nil {
			return err
		}
		fields[i].Type = arg
	}
	fields[len(f.Args)].Type = f.Result
	buffers := sync.Pool{New: func() any { return batch.New(&batch.Schema{Fields: fields}) }}

	return registerScalar(connection, f.Name, f.Args, f.Result, func(input mapping.DataChunk, output mapping.Vector) error {
		buffer := buffers.Get().(*batch.Batch)
		args, out := buffer.Columns[:len(f.Args)], &buffer.Columns[len(f.Args)]
		for start, rows := 0, int(mapping.DataChunkGetSize(input)); start < rows; start += out.Len() {
			end, err := readChunk(input, start, readers, args)
			if err != nil {
				return err
			}
			out.Truncate(0)
			if err := f.evalWithin(parsing, args, out); err != nil {
				return err
			}
			if out.Len() == 0 || out.Len() > end-start {
				return fmt.Errorf("internal error: %s gave %d results for %d rows", f.Name, out.Len(), end-start)
			}
			if err := writeVector(output, start, out); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(buffer.Columns, func(c batch.Column) bool { return cap(c.Data) > sliceBytes }) {
			buffers.Put(buffer)
		}
		return nil
	})
}

const (
	// parsedGrowth is about how much more memory a JSON document takes when parsed.
	parsedGrowth = 40
	// shortBytes is the text that any number of threads may parse at once.
	shortBytes = 16 << 10
)

// parsingRoom bounds the long text that all threads together are parsing.
type parsingRoom struct {
	bytes int64
	free  *semaphore.Weighted
}

func newParsingRoom(memoryBytes int64) parsingRoom {
	return parsingRoom{memoryBytes / parsedGrowth, semaphore.NewWeighted(memoryBytes / parsedGrowth)}
}

func (f Function) evalWithin(room parsingRoom, args []batch.Column, out *batch.Column) error {
	if !f.Parses {
		return f.Eval(args, out)
	}
	switch size := longestRow(args); {
	case size > room.bytes:
		return fmt.Errorf("%s: JSON, a regular expression or a collation can take %d KiB in a row, and one has %d", tooLarge, room.bytes>>10, size>>10)
	case size > shortBytes:
		_ = room.free.Acquire(context.Background(), size) // fails only when its context ends
		defer room.free.Release(size)
	}
	return f.Eval(args, out)
}

func longestRow(columns []batch.Column) (longest int64) {
	for row := range columns[0].Len() {
		var size int64
		for i := range columns {
			if holdsBytes(&columns[i]) {
				size += int64(len(columns[i].Bytes(row)))
			}
		}
		longest = max(longest, size)
	}
	return longest
}
