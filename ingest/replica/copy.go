package replica

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tarn/ingest/landing"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/storage/guard"
	"tarn/storage/table"
)

const (
	// A table is read in ranges of at least rangeRows, and about mostRanges at most, which its checkpoint lists.
	rangeRows  = 250_000
	mostRanges = 512

	copyOperation = "COPY"
)

// beginCopy makes a table, or empties one out of sight for the given cause.
func (s *session) beginCopy(ctx context.Context, m *member, cause string) error {
	def := m.target.Def()
	described, err := m.mirrored(ctx, s.db)
	if err != nil {
		return err
	}
	key, err := m.key()
	if err != nil {
		return err
	}
	columns := landing.Columns{Fields: fieldsOf(described.Columns, key), Key: key}
	if def.ID == "" {
		if err := m.target.Create(ctx, columns); err != nil {
			return err
		}
	}
	if err := m.open(ctx); err != nil {
		return err
	}
	m.role, m.checkpoint = copying, s.ownCheckpoint(m)
	m.checkpoint.Copy = new(progress)
	if cause == "" {
		// Queries find the columns of a new table at once.
		if _, err := m.writer.Evolve(ctx, columns); err != nil {
			return err
		}
		defer s.withhold(m)
		return m.writer.Commit(ctx, copyOperation)
	}
	s.env.Logger.Warn("table is copied again", "table", m.name.String(), "cause", cause)
	if err := s.empty(ctx, m, columns); err != nil {
		m.writer.Rollback()
		return err
	}
	return s.env.Healer.Done(ctx, def)
}

// empty commits that a table is to be copied, since rounds go on without it.
func (s *session) empty(ctx context.Context, m *member, columns landing.Columns) error {
	s.withhold(m)
	m.writer.Renumber()
	truncate := batch.New(m.writer.Schema())
	appendTruncate(truncate)
	truncate.Orders.AppendBytes(appendOrder(nil, s.position, 0, s.env.Now()))
	if err := m.writer.Apply(ctx, landing.Change{Change: table.Change{Rows: truncate, Checkpoint: encode(&m.checkpoint)}}); err != nil {
		return err
	}
	if _, err := m.writer.Evolve(ctx, columns); err != nil {
		return err
	}
	return m.writer.Commit(ctx, copyOperation)
}

// startCopy copies tables beside the stream. They join it in the next session, which reads the slot again from their snapshot.
func (s *session) startCopy(members []*member) {
	exported, done := s.snapshot, make(chan error, 1)
	s.copying = done
	s.background.Go(func() {
		done <- guard.Contain(func() error { return s.copyAll(s.aside, members, exported) })
	})
}

func (s *session) copyAll(ctx context.Context, members []*member, exported *snapshot) (err error) {
	if exported == nil {
		if exported, err = exportSnapshot(ctx, s.db, s.runner.slot+"_"+strings.ToLower(rand.Text()[:8]), true); err != nil {
			return err
		}
	}
	defer exported.close()
	// A pool of its own, so that the stream never waits for a connection behind a range.
	db, err := sourcedb.Open(s.runner.connection.Type, s.runner.connection.Options)
	if err != nil {
		return err
	}
	defer db.Close()
	tables, ctx := errgroup.WithContext(ctx)
	tables.SetLimit(db.Connections())
	for _, m := range members {
		c := &tableCopy{member: m, session: s, db: db, snapshot: exported}
		tables.Go(func() error {
			err := guard.Contain(func() error { return c.run(ctx) })
			if err != nil {
				m.writer.Rollback()
			}
			if stops(err) {
				s.stopTable(m, err)
			} else if err != nil {
				return fmt.Errorf("copying table %s: %w", m.name, err)
			}
			return nil
		})
	}
	return tables.Wait()
}

// tableCopy reads one table's ranges in parallel.
//
// A copy that is resumed reads the rest under a later snapshot. Only an update moves a row between
// ranges, and every change since the first snapshot is applied afterwards, so the table converges.
type tableCopy struct {
	*member
	session  *session
	db       *sourcedb.DB
	snapshot *snapshot
	// newKeys says that no key can come twice.
	newKeys bool

	mu       sync.Mutex // guards the writer and the checkpoint
	commitAt time.Time
}

func (c *tableCopy) run(ctx context.Context) error {
	described, err := c.mirrored(ctx, c.db)
	if err != nil {
		return err
	}
	schema, err := c.writer.Evolve(ctx, landing.Columns{Fields: fieldsOf(described.Columns, nil)})
	if err != nil {
		return err
	}
	reader, err := c.db.Reader(described, schema, sourcedb.Options{Snapshot: c.snapshot.name})
	if err != nil {
		return &landing.StopError{Cause: err}
	}
	p := c.checkpoint.Copy
	if p.Until = c.snapshot.point; p.From == 0 {
		c.newKeys = c.writer.Table().Committed().Rows() == 0 && len(schema.Key) > 0 && sameColumns(schema.KeyNames(), c.shape.Key)
		if p.Left, err = reader.Split(ctx, max(rangeRows, described.Rows/mostRanges), sourcedb.Physical); err != nil {
			return err
		}
		p.From, c.checkpoint.Time = p.Until, c.session.env.Now().UTC()
	} else {
		defer c.writer.EndCopy()
		if err := c.writer.ResumeCopy(ctx, c.checkpoint.Time); err != nil {
			return err
		}
	}
	c.commitAt = time.Now().Add(c.settings.CommitInterval)
	ranges, ctx := errgroup.WithContext(ctx)
	ranges.SetLimit(c.db.Connections())
	for _, within := range slices.Clone(p.Left) {
		ranges.Go(func() error { return guard.Contain(func() error { return c.copyRange(ctx, reader, within) }) })
	}
	return ranges.Wait()
}

func (c *tableCopy) copyRange(ctx context.Context, reader *sourcedb.Reader, within sourcedb.Range) error {
	if err := reader.Read(ctx, within, func(rows *sourcedb.Rows) error { return c.apply(ctx, rows) }); err != nil {
		return err
	}
	if due, err := c.finish(ctx, within); err != nil || !due {
		return err
	}
	return c.writer.Commit(ctx, copyOperation)
}

// finish notes that a range has been read, and reports whether to commit.
func (c *tableCopy) finish(ctx context.Context, within sourcedb.Range) (due bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.checkpoint.Copy
	p.Left = slices.DeleteFunc(p.Left, func(other sourcedb.Range) bool { return reflect.DeepEqual(other, within) })
	if due = p.done() || time.Now().After(c.commitAt); due {
		c.commitAt = time.Now().Add(c.settings.CommitInterval)
	}
	return due, c.writer.Apply(ctx, landing.Change{Change: table.Change{Checkpoint: encode(&c.checkpoint)}})
}

func (c *tableCopy) apply(ctx context.Context, rows *sourcedb.Rows) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	reject := func(row, cause string) (table.Reject, error) {
		position := fmt.Sprintf("copy at %s, row %d", c.snapshot.point, c.copied.Add(1))
		return c.session.reject(c.member, position, cause, []byte(row))
	}
	read := *rows.Batch
	change := table.Change{
		Rows: &read, NewKeys: c.newKeys, Checkpoint: encode(&c.checkpoint),
		Refused: func(_ int, cause string) (table.Reject, error) { return reject("", cause) },
	}
	for _, failure := range rows.Failures {
		rejected, err := reject(failure.Row, failure.Cause)
		if err != nil {
			return err
		}
		rejected.Key = failure.Key
		change.Rejects = append(change.Rejects, rejected)
	}
	if len(c.writer.Tables()) > 1 { // bronze and history tell when a row was read
		read.Orders = batch.Column{Type: batch.Of(batch.Binary)}
		order := appendOrder(nil, c.snapshot.point-1, 0, c.checkpoint.Time)
		for range read.Len() {
			read.Orders.AppendBytes(order)
		}
	}
	c.copied.Add(int64(read.Len()))
	return c.writer.Apply(ctx, landing.Change{Change: change, Verb: func(int) byte { return 'r' }})
}
