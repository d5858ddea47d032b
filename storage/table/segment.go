package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/checksum"
	"tarn/storage/delta"
	"tarn/storage/parquet"
)

// segment is a file or a buffer of rows as the writer knows it.
// Its owner, file, key and origin never change; the rest is guarded by Table.mu.
type segment struct {
	owner *Writer
	file  *delta.File
	key   string
	// rows holds a buffer's rows, and is nil for a file.
	rows *batch.Batch
	// schema is the one that a file was written with.
	schema *batch.Schema
	origin *origin

	dead deadRows
	// dropped says that no row is alive, and moved that a rewrite has replaced the segment.
	dropped bool
	moved   *move
	// id names the segment in the key index.
	id uint32
	// lanes caches each row's lane while changes are ranked across lanes.
	lanes []uint16
	// scatteredBytes is what has been read of a file for single rows, which unpacked then serves.
	scatteredBytes int64
	unpacked       *unpacked

	stats       batch.Stats
	statsSchema *batch.Schema
}

func (w *Writer) fileSegment(file *delta.File, schema *batch.Schema) *segment {
	return &segment{owner: w, file: file, key: w.table.key(file.Path), schema: schema, stats: file.Stats, statsSchema: schema}
}

func (s *segment) len() int {
	if s.rows != nil {
		return s.rows.Len()
	}
	return int(s.file.Stats.Rows)
}

func (s *segment) liveRows() int { return s.len() - s.dead.count }

// part describes the segment to the readers of a schema.
func (s *segment) part(schema *batch.Schema, dead *deadView) Part {
	if s.rows != nil {
		return Part{Tail: s.rows.View(), segment: s, dead: dead}
	}
	if s.statsSchema != schema {
		s.stats, s.statsSchema = widenStats(s.file.Stats, schema), schema
	}
	return Part{Key: s.key, Size: s.file.Size, Stats: s.stats, segment: s, dead: dead}
}

func widenStats(stats batch.Stats, schema *batch.Schema) batch.Stats {
	widened := batch.Stats{Rows: stats.Rows, Columns: make(map[int32]batch.ColumnStats, len(stats.Columns))}
	for _, field := range schema.Fields {
		if column, known := stats.Columns[field.ID]; known {
			widened.Columns[field.ID] = batch.ColumnStats{Nulls: column.Nulls, Bounds: column.Bounds.Widen(field.Type)}
		}
	}
	return widened
}

// location is one physical row.
type location struct {
	segment *segment
	row     uint32
}

// current returns where a row is after any rewrites, unless one left it out.
func (l location) current() (now location, kept bool) {
	for l.segment.moved != nil {
		if l, kept = l.segment.moved.destination(l.row); !kept {
			return location{}, false
		}
	}
	return l, !l.segment.dropped
}

// follow returns where a row is now, if it is still alive.
func (l location) follow() (location, bool) {
	now, kept := l.current()
	return now, kept && !now.segment.dead.has(now.row)
}

func (l location) kill() { l.segment.dead.add(l.row) }

// openFile is a data file being read.
type openFile struct {
	*parquet.File
	key   string
	files *blob.Files
	close func()

	content   io.ReaderAt
	bytesRead atomic.Int64
}

// ReadAt is what File reads through.
func (f *openFile) ReadAt(p []byte, offset int64) (int, error) {
	f.bytesRead.Add(int64(len(p)))
	return f.content.ReadAt(p, offset)
}

func (t *Table) openFile(ctx context.Context, key string, size int64) (*openFile, error) {
	reader, err := t.env.Files.Open(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, err)
	}
	opened := &openFile{key: key, files: t.env.Files, content: reader, close: func() { _ = reader.Close() }} // nothing was written
	if opened.File, err = parquet.Open(opened, size); err != nil {
		opened.close()
		return nil, opened.blame(err)
	}
	return opened, nil
}

// blame names the file in an error from reading it.
func (f *openFile) blame(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, checksum.ErrMismatch) {
		return f.files.Damaged(f.key, err)
	}
	return fmt.Errorf("reading %s: %w", f.key, err)
}
