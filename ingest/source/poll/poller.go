package poll

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tarn/ingest/format"
	"tarn/ingest/sourcedb"
)

const (
	chunkRecords, chunkBytes = 4096, 1 << 20
	// A copy is resumed by ranges of at least rangeRows. They are few, since each checkpoint lists them.
	rangeRows, maxRanges = 200_000, 64
)

// poller is the part of a stream that belongs to its goroutine.
type poller struct {
	stream *stream
	db     *sourcedb.DB
	name   sourcedb.Name
	cursor *sourcedb.Cursor
	layout *layout
	// state is the checkpoint after the rows in the chunk being filled, and sent the last one that was queued.
	state checkpoint
	sent  []byte
	marks marks
	// window holds the rows at or above the floor that have been sent.
	window window

	records []format.Record
	data    []byte
	// fresh and repeated count the rows of the last poll that were sent, and that were not.
	fresh, repeated int
}

func (p *poller) poll(ctx context.Context) error {
	p.fresh, p.repeated = 0, 0
	if err := p.describe(ctx); err != nil {
		return err
	}
	for len(p.state.Copy) > 0 {
		err := p.cursor.ReadBelow(ctx, p.state.Copy[0], p.state.Floor, func(cells [][]byte) error { return p.add(ctx, cells) })
		if err != nil {
			return err
		}
		p.state.Copy = p.state.Copy[1:]
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
	highest, err := p.cursor.Highest(ctx, 0)
	if err != nil {
		return err
	}
	p.marks.add(highest, p.state.Floor, time.Now())
	// A value that is settled before the read begins is a floor once the read is through.
	floor, err := p.marks.settle(ctx, p.db, time.Now().Add(-p.stream.request.Lookback))
	if err == nil {
		err = p.readWindow(ctx)
	}
	if err != nil {
		return err
	}
	if floor != "" {
		p.state.Floor = floor
	}
	note := ""
	if !p.window.complete {
		note = fmt.Sprintf("over %d rows have a cursor that is NULL, is the highest, or is newer than an open transaction; each poll reads them again", maxRemembered)
	}
	p.setNote(note)
	return p.flush(ctx)
}

func (p *poller) setNote(note string) { p.stream.update(func() { p.stream.note = note }) }

// restAfter keeps the time spent on reading rows again to a fifth or so.
func (p *poller) restAfter(took time.Duration) time.Duration {
	return time.Duration(4 * float64(took) * float64(p.repeated) / float64(p.repeated+p.fresh+1))
}

// describe follows the table's columns, and plans a copy where rows below the floor are needed.
func (p *poller) describe(ctx context.Context) error {
	table, err := p.db.Describe(ctx, p.name)
	if err != nil {
		return err
	}
	schema := table.Schema()
	if key := p.stream.request.Key; len(key) > 0 {
		schema.Key = nil
		for _, name := range key {
			if schema.Key = append(schema.Key, schema.Index(name)); schema.Index(name) < 0 {
				return fmt.Errorf("the key option names %s, which is not a column of %s", name, p.name)
			}
		}
	}
	if len(schema.Key) == 0 {
		return fmt.Errorf("%s has no primary key, so polling cannot tell an update from an insert; name its unique columns in the option key", p.name)
	}
	reader, err := p.db.Reader(table, schema, sourcedb.Options{})
	if err != nil {
		return err
	}
	if p.cursor, err = reader.ByCursor(p.stream.request.Cursor); err != nil {
		return err
	}
	next := p.state
	next.OID, next.Cursor, next.Key, next.Columns = table.OID, table.Column(p.stream.request.Cursor).Name, schema.KeyNames(), map[string]string{}
	// No cursor moves when a column is added with a default, or when its type changes.
	recopy := !slices.Equal(next.Key, p.state.Key)
	for _, c := range table.Columns {
		was, known := p.state.Columns[c.Name]
		next.Columns[c.Name], recopy = c.SourceType, recopy || was != c.SourceType && (known || c.HasDefault || c.Generated || c.NotNull)
	}
	// A column that comes as another goes may be the same one, renamed.
	reshaped := !maps.Equal(next.Columns, p.state.Columns)
	recopy = recopy || reshaped && lacksAny(next.Columns, p.state.Columns) && lacksAny(p.state.Columns, next.Columns)
	if next.OID != p.state.OID || next.Cursor != p.state.Cursor || next.Columns[next.Cursor] != p.state.Columns[next.Cursor] {
		next.Floor, next.Copy, next.Digest, p.marks, p.window, recopy = "", nil, 0, nil, window{}, true
	}
	if recopy {
		if err := p.planCopy(ctx, table, &next); err != nil {
			return err
		}
	}
	if p.layout = newLayout(table, p.cursor.Columns(), len(schema.Key)); reshaped {
		p.records = append(p.records, format.Record{Key: p.layout.encoded}) // so that a table without rows is mirrored too
	}
	p.state = next
	return nil
}

func lacksAny(columns, of map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(of)), func(name string) bool { return columns[name] == "" })
}

// planCopy splits the rows below the floor. A small table that has no floor yet is all in the window and needs
// no copy. A large one would be read at each poll, so it first waits for a floor.
func (p *poller) planCopy(ctx context.Context, table *sourcedb.Table, next *checkpoint) error {
	ranges, err := p.cursor.Split(ctx, max(rangeRows, table.Rows/maxRanges), sourcedb.SourceOrder)
	if err != nil {
		return err
	}
	if next.Floor == "" && len(ranges) > 1 {
		if next.Floor, err = p.awaitFloor(ctx); err != nil {
			return err
		}
	}
	if next.Floor != "" {
		next.Copy = ranges
	}
	return nil
}

// awaitFloor returns a first floor. It takes the lookback off a timestamp, and waits it out for any other cursor.
func (p *poller) awaitFloor(ctx context.Context) (floor string, err error) {
	lookback := p.stream.request.Lookback
	highest, err := p.cursor.Highest(ctx, lookback)
	if p.cursor.IsTimestamp() {
		lookback = 0
	}
	var only marks
	only.add(highest, "", time.Now())
	p.setNote("the first copy waits for the lookback to pass and for the source's open transactions to end")
	defer p.setNote("")
	for pause := 50 * time.Millisecond; err == nil && len(only) > 0; pause = min(2*pause, retryPause) {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(pause):
		}
		floor, err = only.settle(ctx, p.db, time.Now().Add(-lookback))
	}
	return floor, err
}

// readWindow sends the rows at or above the floor that have not been sent as they are.
func (p *poller) readWindow(ctx context.Context) error {
	read := func(send bool) (window, error) {
		now := newWindow()
		err := p.cursor.ReadRest(ctx, p.state.Floor, func(cells [][]byte) error {
			key, row := p.layout.hash(cells)
			now.add(key, row)
			sent, known := p.window.rows[key]
			if !send || known && sent == row {
				p.repeated++
				return nil
			}
			p.state.Digest = 0
			return p.add(ctx, cells)
		})
		return now, err
	}
	if !p.window.complete && p.state.Digest != 0 {
		// Not every row is remembered, as after a restart, but the digest tells if any has changed.
		if now, err := read(false); err != nil || now.digest == p.state.Digest {
			if err == nil {
				p.window = now
			}
			return err
		}
	}
	now, err := read(true)
	if err != nil {
		p.window = window{} // some rows that were sent are newer than it says
		return err
	}
	p.window, p.state.Digest = now, now.digest
	return nil
}

func (p *poller) add(ctx context.Context, cells [][]byte) error {
	start := len(p.data)
	p.data = p.layout.appendRow(p.data, cells)
	p.records = append(p.records, format.Record{Key: p.layout.encoded, Value: p.data[start:len(p.data):len(p.data)]})
	if p.fresh++; len(p.records) < chunkRecords && len(p.data) < chunkBytes {
		return nil
	}
	return p.flush(ctx)
}

// flush queues the rows that were added and the checkpoint after them, unless there is nothing new.
func (p *poller) flush(ctx context.Context) error {
	if len(p.records) > 0 {
		first, millis := p.stream.database.offsets(len(p.records), p.state.Offset), time.Now().UnixMilli()
		for i := range p.records {
			p.records[i].Offset, p.records[i].Millis = first+int64(i), millis
		}
		p.state.Offset = first + int64(len(p.records)) - 1
	}
	c := &chunk{stream: p.stream, records: p.records, bytes: int64(cap(p.data)), after: p.state.encode()}
	if bytes.Equal(c.after, p.sent) {
		return nil
	}
	if p.records, p.data, p.sent = nil, nil, c.after; len(c.records) == chunkRecords || c.bytes >= chunkBytes {
		p.data = make([]byte, 0, min(c.bytes, 2*chunkBytes)) // more is likely to follow
	}
	return p.stream.send(ctx, c)
}
