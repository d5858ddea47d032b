package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"tarn/ingest/format"
	"tarn/ingest/source"
	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	// turnMax is how long a feed takes new chunks before it publishes and lets others have its worker.
	turnMax = 100 * time.Millisecond
	// aheadMax bounds the chunks being decoded for one table, whose applying is serial.
	aheadMax = 6
)

// work is a chunk on its way into the table.
type work struct {
	chunk   source.Chunk
	records []format.Record
	done    int // records applied

	decoder  format.Decoder
	decoding chan struct{}   // non-nil while another goroutine owns the work; closed when it is through
	decoded  *format.Decoded // of the records not done
	schema   *batch.Schema   // that they were decoded for
	err      error

	forced bool // its next row waits for no other lane
}

// barrier is a record that the table refused, under on_error = 'stop'. That undid the
// rows before it, so the feed reads them again and stops there.
type barrier struct {
	lane   uint16
	offset int64
	cause  string
}

// consume applies what the stream has ready. Later chunks are decoded meanwhile, for the schema
// of the moment: one that finds the schema changed when its turn comes is decoded again.
func (f *feed) consume() error {
	if f.def.ID != "" && f.stored == nil && f.stream.Checkpoint() != nil {
		if err := f.start(); err != nil {
			return err
		}
	}
	before := f.chunks.Load()
	err := f.drain()
	if f.writer != nil && (f.chunks.Load() != before || err != nil) {
		f.writer.Publish()
	}
	if err == nil && f.fault != nil && f.commitAt.IsZero() && !f.committing && f.stream.Status().CaughtUp {
		f.fault = nil
	}
	return err
}

// start gives a table that was created beforehand its first checkpoint.
func (f *feed) start() error {
	if f.writer == nil {
		if err := f.attach(); err != nil {
			return err
		}
	}
	return f.commitStart()
}

func (f *feed) drain() error {
	ahead := min(runtime.GOMAXPROCS(0)+1, aheadMax)
	for deadline := time.Now().Add(turnMax); ; {
		if err := f.reviewHolds(); err != nil {
			return err
		}
		late := due(deadline)
		var ended error
		for !late && len(f.queue) < ahead {
			var chunk source.Chunk
			if chunk, ended = f.stream.Next(); chunk == nil {
				break
			}
			f.queue = append(f.queue, &work{chunk: chunk})
		}
		if len(f.queue) == 0 {
			if f.queue = nil; late {
				f.wake()
			}
			return f.streamEnded(ended)
		}
		if err := f.prepareTable(); err != nil {
			return err
		}
		for _, w := range f.queue[1:min(ahead, len(f.queue))] {
			f.decodeAhead(w)
		}
		w := f.queue[0]
		held, err := f.apply(w)
		if err != nil {
			return err
		}
		if f.queue = slices.Delete(f.queue, 0, 1); !held {
			f.release(w)
		}
		f.chunks.Add(1)
		f.commitIfDue()
	}
}

// prepareTable makes an existing table ready for records.
func (f *feed) prepareTable() error {
	switch {
	case f.def.ID == "":
		if f.tableChanged() {
			return errReread
		}
		return nil
	case f.stored == nil:
		return f.start()
	case f.writer == nil:
		return f.attach()
	}
	return nil
}

// streamEnded classes the error, if any, with which the stream cannot go on.
func (f *feed) streamEnded(cause error) error {
	if cause == nil {
		return nil
	}
	if f.def.ID == "" && f.checkpoint.Position == nil {
		return cause // nothing was mirrored, so starting again skips nothing that was promised
	}
	if f.def.ID != "" && f.stream.Checkpoint() != nil {
		// The cause may hold only for a stale summary's checkpoint, or be one that the source must remember.
		if f.writer == nil {
			if err := f.attach(); err != nil {
				return err
			}
		}
		if !bytes.Equal(f.stream.Checkpoint(), f.checkpoint.Position) {
			if err := f.save(table.Change{}); err != nil {
				return err
			}
			f.commitWithin(0)
		}
	}
	return stopFor(cause)
}

func (f *feed) decodeAhead(w *work) {
	if w.decoding != nil || w.decoded != nil || w.err != nil {
		return
	}
	decoding, schema := make(chan struct{}), f.schema
	w.decoding = decoding
	go func() {
		defer close(decoding)
		w.decode(f.settings, schema)
	}()
}

func (w *work) decode(s *settings, schema *batch.Schema) {
	w.err = source.Contain(func() (err error) {
		if w.records, err = w.chunk.Records(); err != nil {
			return stopFor(err)
		}
		if w.schema, w.decoded = schema, new(format.Decoded); w.done < len(w.records) {
			if w.decoder == nil {
				w.decoder = s.takeDecoder()
			}
			w.decoded = w.decoder.Decode(w.records[w.done:], schema)
		}
		return nil
	})
}

func (w *work) wait() {
	if w.decoding != nil {
		<-w.decoding
		w.decoding = nil
	}
}

func (f *feed) release(w *work) {
	w.wait()
	if w.decoder != nil && w.err == nil { // one that panicked is not trusted again
		f.settings.decoders.Put(w.decoder)
	}
	w.chunk.Release()
}

// apply takes the rest of a chunk into the table, unless its lane is or becomes held.
func (f *feed) apply(w *work) (held bool, err error) {
	w.wait()
	if f.holds.join(w) {
		return true, nil
	}
	for {
		if w.err == nil && (w.decoded == nil || w.schema != f.schema) {
			w.decode(f.settings, f.schema)
		}
		if w.err != nil {
			return false, w.err
		}
		d := f.upToFirstStop(w)
		if f.writer == nil && (d.Evolve != nil || len(d.Failures) > 0) {
			f.checkpoint.Untyped = d.Untyped
			if err := f.create(d.Evolve); err != nil {
				return false, err
			}
			continue
		}
		if held, err := f.holdIfEarly(w, d); held || err != nil {
			return held, err
		}
		if err := f.write(w, d); err != nil {
			return false, err
		}
		switch {
		case d.Stop != nil:
			return false, stopFor(fmt.Errorf("record %s: %w", f.stream.Position(w.records[w.done]), d.Stop))
		case d.Evolve != nil:
			if err := f.evolve(w, d); err != nil {
				return false, err
			}
		case w.done == len(w.records):
			return false, nil
		}
	}
}

// upToFirstStop returns what was decoded, cut before a record that on_error = 'stop' does not let pass.
func (f *feed) upToFirstStop(w *work) *format.Decoded {
	d := w.decoded
	if !f.settings.stopOnError {
		return d
	}
	at, cause := d.Consumed, ""
	if len(d.Failures) > 0 {
		at, cause = d.Failures[0].Record, d.Failures[0].Cause
	}
	if b := f.barrier; b != nil && b.lane == w.chunk.Lane() {
		if i := slices.IndexFunc(w.records[w.done:w.done+at], func(r format.Record) bool { return r.Offset == b.offset }); i >= 0 {
			at, cause = i, b.cause
		}
	}
	if at == d.Consumed {
		return d
	}
	cut := *d
	cut.Consumed, cut.Failures, cut.Evolve, cut.Stop = at, nil, nil, errors.New(cause+" (on_error is stop)")
	if rows, _ := slices.BinarySearch(d.Origins, int32(at)); d.Rows != nil {
		cut.Rows.Truncate(rows)
	}
	return &cut
}

// write applies decoded rows, their rejects and the checkpoint after them, as one change.
func (f *feed) write(w *work, d *format.Decoded) error {
	records := w.records[w.done:]
	w.done += d.Consumed
	w.decoded, w.forced = nil, false
	if d.Consumed == 0 && len(records) > 0 {
		return nil
	}
	w.chunk.Advance(w.done)
	if f.writer == nil {
		f.skipped = f.skipped || d.Consumed > 0
		return nil
	}
	now, status := f.runner.manager.config.Now(), f.stream.Status()
	reject := func(record format.Record, cause string) table.Reject {
		return table.Reject{
			Pipeline: f.runner.def.Name, Position: f.stream.Position(record), Cause: cause, At: now,
			RecordKey: bytes.Clone(record.Key), Payload: bytes.Clone(record.Value),
		}
	}
	change := table.Change{MovedFrom: d.MovedFrom}
	if d.Rows != nil && d.Rows.Len() > 0 {
		change.Rows = d.Rows
	}
	for _, failure := range d.Failures {
		rejected := reject(records[failure.Record], failure.Cause)
		rejected.Key = bytes.Clone(failure.Key)
		change.Rejects = append(change.Rejects, rejected)
	}
	var refused *barrier
	change.Refused = func(row int, cause string) (table.Reject, error) {
		record := records[d.Origins[row]]
		if f.settings.stopOnError {
			refused = &barrier{record.Lane, record.Offset, cause}
			return table.Reject{}, errors.New(cause)
		}
		return reject(record, cause), nil
	}
	f.checkpoint.Untyped = f.checkpoint.Untyped || d.Untyped
	change.Rank = f.checkpoint.rank(
		evidence{lanes: status.Lanes, keyForm: d.KeyForm, strayed: w.chunk.Strayed(), caughtUp: status.CaughtUp},
		now, f.table.Committed().DeleteHorizon())

	err := f.save(change)
	switch {
	case refused != nil:
		f.rollBack()
		f.barrier = refused
		return errReread
	case err != nil:
		return err
	case d.Consumed == 0:
		f.commitWithin(max(lazyCommitInterval, f.settings.commitInterval))
	default:
		f.commitWithin(f.settings.commitInterval)
	}
	return nil
}

func (f *feed) evolve(w *work, d *format.Decoded) error {
	position := f.stream.Position(w.records[w.done])
	schema, err := f.writer.Evolve(f.runner.ctx, d.Evolve.Fields, d.Evolve.Key)
	if err != nil {
		return stopUnlessRolledBack(fmt.Errorf("record %s: %w", position, err))
	}
	if schema == f.schema && d.Consumed == 0 {
		return stopFor(fmt.Errorf("record %s needs columns that the table cannot take", position))
	}
	f.setSchema(schema)
	f.checkpoint.Untyped = f.checkpoint.Untyped || d.Untyped
	f.commitWithin(f.settings.commitInterval)
	return f.setProperties()
}
