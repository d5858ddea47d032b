package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/ingest/jobs"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	// Operation is how the log names a commit of repaired rows.
	Operation = "BACKFILL"
	// maxAttempts bounds how often a run starts again because the table or its source changed under it.
	maxAttempts = 10
	// maxRounds bounds how often a row is followed to yet another key.
	maxRounds = 20
	// tidyTimeout bounds what a run does after it was stopped.
	tidyTimeout = 30 * time.Second
)

// run is one call of Verify or Backfill.
type run struct {
	*Config
	Mirror
	progress   progress
	unattended bool
	db         Database
	table      *table.Table

	// These belong to one attempt.
	writer *table.Writer
	layout *layout
	// found counts a verify's rows.
	found counts
	// skew is at least how far the source's clock is ahead.
	skew  time.Duration
	unfed bool
	// unproven says that nothing showed a connector to have relayed all that was compared.
	unproven bool
	unfit    unfitRows
	// uncommitted says that rows were written since the last commit.
	uncommitted bool
}

func (r *Repairer) execute(ctx context.Context, mirror Mirror, request Request, writes bool) (Result, error) {
	id := Run{TableID: mirror.Def.ID, Backfill: writes, ID: request.ID, Where: strings.TrimSpace(request.Where), Called: request.Called}
	r.running.Store(id.key(), true)
	defer r.running.Delete(id.key())
	db, release, err := r.databases.take(mirror.Connection, r.config.Open)
	if err != nil {
		return Result{}, err
	}
	defer release()
	run := &run{Config: &r.config, Mirror: mirror, unattended: request.Unattended, db: db}
	if run.table, err = r.config.Catalog.Open(ctx, mirror.Def); err != nil {
		return Result{}, err
	}
	if run.progress, err = loadProgress(ctx, run.Store, id.key()); err != nil {
		return Result{}, err
	}
	if run.progress.Run != id || id.ID == "" {
		run.progress = progress{Run: id}
	}
	err = run.attempts(ctx)
	err = cmp.Or(err, run.tidy(ctx, err))
	return run.result(), err
}

func (r *run) attempts(ctx context.Context) error {
	if r.progress.Called {
		if err := r.progress.save(ctx, r.Store); err != nil {
			return err
		}
	}
	for attempt := 1; ; attempt++ {
		err := r.attempt(ctx)
		overtaken := errors.Is(err, table.ErrOvertaken) || errors.Is(err, table.ErrRolledBack) || errors.Is(err, sourcedb.ErrChanged)
		if !overtaken || ctx.Err() != nil {
			return err
		}
		if attempt == maxAttempts {
			return fmt.Errorf("gave up after starting %d times: %w", attempt, err)
		}
		r.Logger.Info("a repair starts again", "table", r.Def.FullName().String(), "cause", err)
	}
}

// tidy commits what a failed run wrote, which nobody else may be about to, and forgets a run that will not go on.
func (r *run) tidy(ctx context.Context, failure error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	var err error
	if r.uncommitted {
		err = r.writer.Commit(ctx, Operation)
	}
	if failure != nil {
		err = cmp.Or(err, r.noteRead(ctx, time.Now()))
	}
	if failure == nil || errors.Is(failure, ErrTooManyDeletes) {
		err = cmp.Or(err, r.Store.Delete(ctx, r.progress.key()))
	}
	return err
}

func (r *run) attempt(ctx context.Context) (err error) {
	r.found, r.unfed, r.unproven, r.unfit = counts{}, false, false, unfitRows{}
	jobs.Report(ctx, "waiting for the stream to catch up")
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	if r.writer, err = r.table.Writer(ctx); err != nil {
		return err
	}
	if r.layout, err = r.lay(ctx); err != nil {
		return err
	}
	if err := r.checkKeyless(); err != nil {
		return err
	}
	asked := time.Now()
	now, err := r.db.Now(ctx)
	if err != nil {
		return err
	}
	r.skew = now.Sub(asked)

	keys, err := r.compare(ctx, nil)
	for round := 0; err == nil && keys.Len() > 0; round++ {
		if round == maxRounds {
			return fmt.Errorf("%d rows keep changing their keys faster than they can be compared", keys.Len())
		}
		keys, err = r.compare(ctx, keys)
	}
	if err == nil {
		jobs.Report(ctx, r.describeProgress(len(r.progress.Ranges)-r.progress.done()))
	}
	return err
}

func (r *run) checkKeyless() error {
	switch {
	case len(r.layout.table.Key) > 0:
	case r.progress.Where != "":
		return refusef("it has no key by which to follow a row into or out of a range; leave out the condition")
	case len(r.layout.compared) < len(r.layout.table.Fields):
		return refusef("it has no key, and a column that the source lacks, so rows cannot be matched")
	case r.progress.Backfill && (r.Relayed || r.unfed):
		return refusef("it has no key, so a row that its stream has yet to deliver would be stored twice; give the table a key")
	}
	return nil
}

func (r *run) catchUp(ctx context.Context) error {
	err := r.CatchUp(ctx)
	if errors.Is(err, ErrNotFed) {
		r.unfed = true
		return nil
	}
	return err
}

func (r *run) commit(ctx context.Context) error {
	if !r.uncommitted {
		return nil
	}
	r.uncommitted = false
	return r.writer.Commit(context.WithoutCancel(ctx), Operation) // cancelling would cost the stream its rows
}

// noteRead stores by when the rows that were written had been read, as a connector may yet relay older changes to them.
func (r *run) noteRead(ctx context.Context, by time.Time) error {
	if !r.Relayed || r.progress.Written == (counts{}) {
		return nil
	}
	read := by.Add(r.skew).UnixMilli()
	return r.Catalog.UpdateRepair(ctx, r.Def.ID, func(owed *catalog.Repair) { owed.ReadMillis = max(owed.ReadMillis, read) })
}

// apply writes rows, unless the stream has been there since the watch began.
func (r *run) apply(ctx context.Context, change table.Change) error {
	change.Refused = func(row int, cause string) (table.Reject, error) {
		return r.unfit.add(r.Def.Pipeline, describeRow(change.Rows, row), cause), nil
	}
	r.uncommitted = true
	if err := r.writer.Apply(context.WithoutCancel(ctx), change); err != nil {
		return err
	}
	if r.writer.UncommittedBytes() >= table.CommitBytes {
		return r.commit(ctx)
	}
	return ctx.Err()
}

// tally returns where the run counts its rows.
func (r *run) tally() *counts {
	if r.progress.Backfill {
		return &r.progress.Written
	}
	return &r.found
}

func (r *run) result() Result {
	tally := r.tally()
	result := Result{Missing: tally.Missing, Extra: tally.Extra, Different: tally.Different}
	var notes []string
	if r.unfed && !r.progress.Backfill {
		notes = append(notes, "the table is paused or stopped, so changes that it has yet to read count as differences")
	}
	if r.unproven && !result.Clean() {
		notes = append(notes, "its connector has sent no heartbeat and no later change, so if it is paused, what it holds back counts as differences")
	}
	if r.unfit.count > 0 {
		notes = append(notes, fmt.Sprintf("%d of the source's rows do not fit the table, such as %s", r.unfit.count, r.unfit.first))
	}
	if r.layout != nil && len(r.layout.leftOut) > 0 {
		notes = append(notes, "not compared, as the stream has not carried them: the source's columns "+strings.Join(r.layout.leftOut, ", "))
	}
	result.Note = strings.Join(notes, "; ")
	return result
}

// describeProgress counts the ranges that are done, and some that are only read.
func (r *run) describeProgress(read int) string {
	tally := r.tally()
	return fmt.Sprintf("%d of %d ranges, %d differences", r.progress.done()+read, len(r.progress.Ranges), tally.Missing+tally.Extra+tally.Different)
}

// unfitRows counts the source's rows that the table's types or its transform refuse.
type unfitRows struct {
	count int64
	first string
}

func (u *unfitRows) add(pipeline, row, cause string) table.Reject {
	u.count++
	u.first = cmp.Or(u.first, row+": "+cause)
	return table.Reject{Pipeline: pipeline, Position: "backfill of " + row, Cause: cause}
}

// appendKeys adds the keys of some rows to a batch of their table.KeySchema.
func appendKeys(keys, rows *batch.Batch, which []uint32) {
	for i, at := range rows.Schema.Key {
		keys.Columns[i].AppendRows(&rows.Columns[at], which)
	}
}

func firstRows(count int) []uint32 {
	rows := make([]uint32, count)
	for i := range rows {
		rows[i] = uint32(i)
	}
	return rows
}

// pick returns a copy of some rows.
func pick(rows *batch.Batch, which []uint32) *batch.Batch {
	picked := batch.New(rows.Schema)
	picked.AppendRows(rows, which)
	return picked
}
