package table

import (
	"context"
	"slices"

	"tarn/storage/batch"
)

const (
	// maxBufferBytes bounds the live tail that a query scans, and sets the size of new files.
	maxBufferBytes = 48 << 20
	maxBufferRows  = 2 << 20
)

// columnShape is how much a column of a buffer held.
type columnShape struct{ cells, bytes int }

// bufferRows returns the batch that takes new rows.
func (w *Writer) bufferRows() *batch.Batch {
	if w.buffer == nil {
		w.buffer = &segment{owner: w, rows: batch.New(w.schema)}
		w.segments = append(w.segments, w.buffer)
		if w.keys != nil {
			w.keys.register(w.buffer)
		}
		// A busy table's next buffer will be like its last, so it need not grow by copying.
		if columns := columnsAndOrder(w.buffer.rows); len(columns) == len(w.lastShape) {
			for i, shape := range w.lastShape {
				columns[i].Reserve(shape.cells+shape.cells/16, shape.bytes+shape.bytes/16)
			}
		}
	}
	return w.buffer.rows
}

func columnsAndOrder(rows *batch.Batch) []*batch.Column {
	columns := []*batch.Column{&rows.Orders}
	for i := range rows.Columns {
		columns = append(columns, &rows.Columns[i])
	}
	return columns
}

// countBuffer brings the budget up to date with the buffer's size.
func (w *Writer) countBuffer() {
	if w.buffer != nil {
		grown := int64(w.buffer.rows.Size()) - w.bufferBytes
		w.table.env.Budget.Take(grown)
		w.bufferBytes += grown
		w.uncommitted.Add(grown)
	}
}

func (w *Writer) dropBuffer() {
	w.table.env.Budget.Release(w.bufferBytes)
	w.buffer, w.bufferBytes = nil, 0
}

func (w *Writer) bufferLimit() int64 { return min(maxBufferBytes, w.table.env.Budget.Limit()/10) }

func (w *Writer) bufferIsFull() bool {
	if w.buffer == nil {
		return false
	}
	budget, limit := w.table.env.Budget, w.bufferLimit()
	if budget.Used() > budget.Limit() {
		limit /= 8
	}
	return w.bufferBytes >= limit || w.buffer.len() >= maxBufferRows
}

// makeRoom stages a full buffer, first waiting for any earlier one so that at most two are
// in memory. It releases Table.mu while it waits.
func (w *Writer) makeRoom(ctx context.Context) error {
	if err := w.spillLedgers(ctx); err != nil {
		return err
	}
	for w.err == nil && w.bufferIsFull() {
		if len(w.staging) == 0 {
			w.stageBuffer()
			continue
		}
		earlier := w.staging[0]
		w.table.mu.Unlock()
		err := wait(ctx, earlier)
		w.table.mu.Lock()
		if err != nil {
			return err
		}
	}
	return w.err
}

func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// closeBuffer ends the buffer. It returns a snapshot of that alone, and the budget to release once it is staged.
func (w *Writer) closeBuffer() (*Snapshot, int64) {
	buffer, bytes := w.buffer, w.bufferBytes
	w.buffer, w.bufferBytes, w.lastShape = nil, 0, nil
	for _, column := range columnsAndOrder(buffer.rows) {
		w.lastShape = append(w.lastShape, columnShape{cells: column.Len(), bytes: len(column.Data)})
	}
	base := w.view()
	base.Parts = slices.DeleteFunc(base.Parts, func(p Part) bool { return p.segment != buffer })
	return base, bytes
}

// stageMidChange stages the buffer without letting go of Table.mu, so that nobody sees half a change.
func (w *Writer) stageMidChange(ctx context.Context) error {
	w.countBuffer()
	base, bytes := w.closeBuffer()
	defer w.table.env.Budget.Release(bytes)
	r := &rewrite{inputs: base.Parts}
	defer w.table.releaseOutputs(&r.held)
	if err := r.run(ctx, w, base); err != nil {
		return err
	}
	w.install(r)
	return nil
}

// stageBuffer starts writing the buffer to a file that a later commit will name.
func (w *Writer) stageBuffer() {
	if w.buffer == nil {
		return
	}
	base, bytes := w.closeBuffer()
	done := make(chan struct{})
	w.staging = append(w.staging, done)
	w.stagers.Go(func() {
		err := w.rewriteUncommitted(w.background, base, base.Parts)
		w.table.env.Budget.Release(bytes)
		w.table.mu.Lock()
		defer w.table.mu.Unlock()
		if err != nil {
			_ = w.abortLocked(err) // reported by the writer's next call
		}
		w.staging = slices.DeleteFunc(w.staging, func(other chan struct{}) bool { return other == done })
		close(done)
	})
}
