package table

import (
	"bufio"
	"context"

	"github.com/google/uuid"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/delta"
	"tarn/storage/parquet"
)

// output is a Parquet file being written. Vacuum leaves it alone until its path is released.
type output struct {
	*parquet.Writer
	path     string
	file     *blob.FileWriter
	buffered *bufio.Writer
}

func (t *Table) createOutput(prefix string, schema *batch.Schema, held *[]string) (*output, error) {
	out := &output{path: prefix + "-" + uuid.NewString() + ".parquet"}
	t.env.mu.Lock()
	t.writing[out.path] = true
	t.env.mu.Unlock()
	*held = append(*held, out.path)
	var err error
	if out.file, err = t.env.Files.Create(t.key(out.path)); err != nil {
		return nil, err
	}
	out.buffered = bufio.NewWriterSize(out.file, 128<<10)
	out.Writer = parquet.NewWriter(out.buffered, schema, delta.PhysicalName)
	return out, nil
}

// finish makes the file durable.
func (o *output) finish(ctx context.Context) (*delta.File, error) {
	defer o.file.Abort()
	stats, err := o.Close()
	if err != nil {
		return nil, err
	}
	if err := o.buffered.Flush(); err != nil {
		return nil, err
	}
	size, err := o.file.Finish(ctx)
	if err != nil {
		return nil, err
	}
	return &delta.File{Path: o.path, Size: size, Stats: stats}, nil
}

func (t *Table) releaseOutputs(held *[]string) {
	t.env.mu.Lock()
	defer t.env.mu.Unlock()
	for _, path := range *held {
		delete(t.writing, path)
	}
}
