package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/checksum"
	"tarn/storage/delta"
	"tarn/storage/parquet"
)

const fetchesAtOnce = 32

// fetch gives the files local paths until Close. Only their footers and the scan's columns may be read there.
// Those are verified in tarn's own files, since DuckDB checks nothing.
func (q *Query) fetch(schema *batch.Schema, scan Scan, files []file) error {
	if len(files) == 0 {
		return nil
	}
	group, ctx := errgroup.WithContext(q.ctx)
	group.SetLimit(fetchesAtOnce)
	copies := make([]*blob.Copy, len(files))
	for i, f := range files {
		held, err := q.hold(ctx, f)
		if err != nil {
			return errors.Join(fetchFailure(f, err), group.Wait())
		}
		q.onClose(func() { _ = held.Close() }) // it only closes a reader
		copies[i], files[i].path = held, held.Path()
	}
	columns := storedColumnsOf(schema, scan, files[0])
	parts := columns.parts()
	for i, held := range copies {
		verify := q.verifier(files[i], held, columns, parts)
		if verify == nil && held.Has(parts) {
			continue
		}
		group.Go(func() error {
			err := held.Fetch(parts, columns.locator(files[i]))
			if err == nil && verify != nil {
				err = verify()
			}
			if errors.Is(err, checksum.ErrMismatch) {
				return q.db.files.Damaged(files[i].Key, err)
			}
			return fetchFailure(files[i], err)
		})
	}
	if err := group.Wait(); err != nil {
		return q.failure(err)
	}
	return nil
}

// verifier returns nil if nothing is to be verified.
func (q *Query) verifier(f file, held *blob.Copy, columns storedColumns, parts []string) func() error {
	if f.Foreign != nil {
		return nil
	}
	return q.db.files.Verifier(held, parts, func(content io.ReaderAt, due []string) error {
		unverified := slices.DeleteFunc(slices.Clone(columns), func(c storedColumn) bool { return !slices.Contains(due, c.part()) })
		return parquet.Verify(content, f.Size, unverified.has)
	})
}

// hold puts another engine's file in the cache too, so that DuckDB needs no access to where it lies.
func (q *Query) hold(ctx context.Context, f file) (*blob.Copy, error) {
	if other := f.Foreign; other != nil {
		return q.db.files.HoldOutside(ctx, other.Source.Store, other.Key, other.Edition(), other.Size)
	}
	return q.db.files.Hold(ctx, f.Key, f.Size)
}

func fetchFailure(f file, err error) error {
	switch {
	case err == nil:
		return nil
	case f.Foreign == nil:
		return fmt.Errorf("fetch %s: %w", f.Key, err)
	case errors.Is(err, blob.ErrNotFound):
		return fmt.Errorf("%s is gone, perhaps vacuumed by the engine that writes the table", f.Foreign.URL())
	}
	return fmt.Errorf("fetch %s: %w", f.Foreign.URL(), err)
}

// storedColumn is what a scan's SQL may know a column by in files. An id of zero is none.
type storedColumn struct {
	name string
	id   int32
}

func (c storedColumn) part() string { return fmt.Sprint(c.id, " ", c.name) }

type storedColumns []storedColumn

func storedColumnsOf(schema *batch.Schema, scan Scan, first file) (columns storedColumns) {
	for _, at := range scan.Columns {
		if field := schema.Fields[at]; first.Foreign == nil {
			columns = append(columns, storedColumn{delta.PhysicalName(field), field.ID})
		} else {
			column := first.Foreign.Source.Column(field)
			columns = append(columns, storedColumn{column.Physical, column.FieldID})
		}
	}
	return columns
}

func (s storedColumns) parts() []string {
	parts := make([]string, len(s))
	for i, column := range s {
		parts[i] = column.part()
	}
	return parts
}

func (s storedColumns) has(name string, id int32) bool {
	return slices.ContainsFunc(s, func(c storedColumn) bool { return id != 0 && id == c.id || strings.EqualFold(name, c.name) })
}

func (s storedColumns) locator(f file) func(io.ReaderAt, int64) ([]blob.Span, error) {
	return func(content io.ReaderAt, size int64) ([]blob.Span, error) {
		if f.Foreign == nil {
			return parquet.OwnSpans(content, size, s.has)
		}
		return parquet.Spans(content, size, s.has)
	}
}
