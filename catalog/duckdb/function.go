package duckdb

import (
	"fmt"
	"sync"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

// Function is a vectorised scalar function, written in Go, that statements may call.
type Function struct {
	Name   string
	Args   []batch.Type
	Result batch.Type
	// Eval appends one cell to out for each row of args, NULLs included. It runs on many threads at once.
	Eval func(args []batch.Column, out *batch.Column) error
}

// register adds the function. What it computes for one chunk is outside DuckDB's memory limit, so it has its own.
func (f Function) register(connection mapping.Connection, resultBytesMax int) error {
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
		defer buffers.Put(buffer)
		buffer.Truncate(0)
		args, out := buffer.Columns[:len(f.Args)], &buffer.Columns[len(f.Args)]
		rows := int(mapping.DataChunkGetSize(input))
		for start := 0; start < rows; {
			start = readChunk(input, start, readers, args)
			if err := f.Eval(args, out); err != nil {
				return err
			}
			if len(out.Data) > resultBytesMax {
				return fmt.Errorf("a function's results for %d rows take more than the %d MiB that --memory allows", out.Len(), resultBytesMax>>20)
			}
		}
		if out.Len() != rows {
			return fmt.Errorf("internal error: %s gave %d results for %d rows", f.Name, out.Len(), rows)
		}
		writeVector(output, out)
		return nil
	})
}
