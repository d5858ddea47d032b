package mart

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"tarn/catalog/plan/refresh"
	"tarn/catalog/plan/tree"
	"tarn/catalog/query"
	"tarn/ingest/jobs"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// The reasons for an incremental refresh.
const (
	reasonMerged     = "merge: the changes are added to its sums and counts"
	reasonRecomputed = "recompute: only the groups, partitions or keys that the changes touch are computed again"
	reasonUnreached  = "no effect: the changes reach none of its rows"
	reasonRowByRow   = "row changes: only the rows that follow from the changes are added and removed"
)

// refresher is one refresh of one mart.
type refresher struct {
	*pass
	node  *node
	table *table.Table
	// was is the record that it starts from, and next the one that it commits.
	was, next record
	// forced, unless empty, is why it must be a rebuild.
	forced string
	// properties are set with its commit.
	properties map[string]string

	query  *query.MartQuery
	plan   *refresh.Plan
	reader *reader
	// changed counts the rows that its inputs gained and lost, once for each scan.
	changed int64
	// searched estimates the rows that following its subqueries reads.
	searched int64
}

// begin reads a mart's record. A mart that is being created has no table yet.
func (p *pass) begin(ctx context.Context, n *node, opened *table.Table) (*refresher, error) {
	r := &refresher{pass: p, node: n, table: opened}
	if opened != nil {
		// Taking the writer finds a commit that landed although it was reported as failed.
		if _, err := opened.Writer(ctx); err != nil {
			return nil, err
		}
		r.was = recordOf(opened.Committed().Checkpoint, p.update(n, nil).seen)
	}
	r.next = record{
		Format: recordFormat, ID: rand.Text(), At: p.now.UTC(), Inputs: versionsOf(n.inputs, p.snapshots), Origins: originsOf(n.inputs, p.snapshots),
		Select: digest(n.def.Mart.Select), Signature: n.signature, Rebuild: r.was.Rebuild,
	}
	return r, nil
}

// bind must be followed by close, unless it fails.
func (r *refresher) bind(ctx context.Context) (err error) {
	if r.query, err = r.Engine.BindMart(ctx, *r.node.def.Mart, r.now, r.snapshots); err != nil {
		return err
	}
	r.next.Fingerprint, r.next.Timed = r.query.Fingerprint, r.query.Timed
	r.next.Crowded = r.was.Crowded && r.was.Select == r.next.Select
	r.reader = newReader(ctx, r)
	r.plan = refresh.New(r.query.Root, r.reader)
	return nil
}

func (r *refresher) close() {
	r.reader.close()
	r.query.Close()
}

func (r *refresher) result(method Method, reason string) Result {
	return Result{Mart: r.node.def.FullName(), Method: method, Reason: reason, at: r.now}
}

// rowsIn counts the rows of the tables that some scans read.
func (r *refresher) rowsIn(scans []*tree.Scan) (rows int64) {
	for _, scan := range scans {
		if input, ok := r.query.Input(scan); ok {
			rows += r.snapshots[input.ID].Rows()
		}
	}
	return rows
}

// run tries the cheapest method that may apply. Whatever stops that, a rebuild has the last word.
func (r *refresher) run(ctx context.Context) (Result, error) {
	reason := r.mustRebuild()
	if reason == "" {
		started := r.Now()
		result, err := r.incrementally(ctx)
		if _, held := errors.AsType[*failedCheck](err); err == nil || held || ctx.Err() != nil || errors.Is(err, errUnconfirmed) {
			r.noteSpeed(result, r.Now().Sub(started))
			return result, err
		}
		if refusal, refused := errors.AsType[refresh.Refusal](err); refused {
			reason = string(refusal)
		} else {
			reason = "the incremental refresh failed: " + err.Error()
		}
	}
	jobs.Report(ctx, "rebuilding: "+reason)
	return r.rebuild(ctx, reason)
}

func (r *refresher) mustRebuild() string {
	switch {
	case r.forced != "":
		return r.forced
	case r.was.ID == "":
		return "it has no record of an earlier refresh"
	case r.was.Fingerprint == r.next.Fingerprint:
		return ""
	case r.was.Select != r.next.Select:
		return "its query has changed"
	case r.was.Signature != r.next.Signature:
		return "a view or a table that it reads was replaced"
	case r.next.Timed:
		return "it depends on the clock, on history or on a system table"
	}
	return "the columns of an input have changed, or this release translates its query otherwise"
}

func (r *refresher) incrementally(ctx context.Context) (Result, error) {
	var err error
	if r.changed, err = r.reader.open(); err == nil {
		err = r.checkSize()
	}
	if r.changed > 0 {
		err = cmp.Or(r.refuseOnEngine(), err)
	}
	if err != nil {
		return Result{}, err
	}
	switch relevant, err := r.reader.anyChange(); {
	case err != nil:
		return Result{}, err
	case !relevant:
		seen := r.next
		seen.ID, seen.Kept = r.was.ID, r.was.Kept
		r.update(r.node, func(s *state) { s.seen = &seen })
		return r.result(Unchanged, "nothing that it reads has changed"), nil
	}
	if err := r.checkPace(); err != nil {
		return Result{}, err
	}
	if r.was.Kept && r.suitsTotals(keepShare) {
		return r.merge(ctx)
	}
	edit, err := r.plan.Edit()
	if err != nil {
		return Result{}, err
	}
	return r.edit(ctx, edit)
}

func (r *refresher) edit(ctx context.Context, edit *refresh.Edit) (Result, error) {
	switch {
	case edit == nil:
		return r.write(ctx, r.result(Incremental, reasonUnreached), func(*writer) error { return nil })
	case edit.Replacement == nil:
		return r.write(ctx, r.result(Incremental, reasonRowByRow), func(w *writer) error { return w.addWeighed(ctx, edit) })
	}
	return r.write(ctx, r.result(Incremental, reasonRecomputed), func(w *writer) error {
		stored, err := w.reached(edit)
		if err != nil {
			return err
		}
		if all := w.hold.Snapshot.Rows(); r.rowsIn(r.query.Scans) >= costedRows && int64(stored.Len()) > max(all/2, 1) {
			return refresh.Refusal(fmt.Sprintf("the changes touch %d of its %d rows, so a rebuild costs less", stored.Len(), all))
		}
		return w.replace(ctx, stored, edit.Replacement)
	})
}

// rebuild computes the whole query, by way of its groups if those are worth keeping.
func (r *refresher) rebuild(ctx context.Context, reason string) (Result, error) {
	started, whole := r.Now(), r.plan.Whole()
	var kept []*batch.Batch
	if r.engine() == "" && !r.next.Crowded && r.suitsTotals(startShare) {
		if kept = r.computeTotals(); kept != nil {
			whole = r.plan.FromTotals(kept)
		} else {
			started = r.Now()
		}
	}
	return r.writeKeeping(ctx, r.result(Full, reason), kept, func(w *writer) error {
		err := w.replaceAll(ctx, whole)
		r.next.Rebuild = r.Now().Sub(started)
		return err
	})
}
