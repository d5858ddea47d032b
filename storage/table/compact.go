package table

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"tarn/storage/delta"
)

const (
	// Small files fall into tiers of sizes fanIn times apart, and a tier is merged
	// when it has fanIn files. So a row is rewritten once a tier, and few files are small.
	fanIn      = 8
	lowestTier = 64 << 10
	// A file is rewritten when half of it is dead, which costs at most one row written for each
	// one deleted. Below minDeadBytes that would only double a small table's commits.
	minDeadBytes = 256 << 10

	// These bound one merge's memory.
	maxMergeFiles = 24
	maxMergeRows  = 8 << 20
)

// Compacted says what a compaction did.
type Compacted struct {
	FilesIn, FilesOut int
	// Rows and Bytes are what it wrote.
	Rows, Bytes int64
}

// NeedsCompaction reports whether Compact has something to do. A withheld table waits, since
// nobody reads its new files yet, and merging them would slow the work that fills it.
func (t *Table) NeedsCompaction() bool {
	committed := t.Committed()
	_, round := committed.Round()
	return !t.Attached() && round != unfinished && len(dueForCompaction(committed)) > 0
}

func dueForCompaction(s *Snapshot) []Part {
	order, tiers := s.sortOrder(), map[int][]Part{}
	var wasteful []Part
	for _, part := range s.Parts {
		live := part.liveBytes()
		if !order.holdsFor(part) {
			return []Part{part}
		}
		if dead := part.Size - live; dead >= max(live, minDeadBytes) {
			wasteful = append(wasteful, part)
		}
		if part.isSmall() {
			tier := 0
			for limit := int64(lowestTier); live >= limit; limit *= fanIn {
				tier++
			}
			tiers[tier] = append(tiers[tier], part)
		}
	}
	for tier := range fanIn {
		if len(tiers[tier]) >= fanIn {
			return oneMerge(tiers[tier])
		}
	}
	return wasteful[:min(len(wasteful), 1)]
}

// isSmall reports whether a file's live rows are under a quarter of every limit at which a
// file ends. Otherwise a merge could write as many small files as it read, for ever.
func (p Part) isSmall() bool {
	rawBytes, _ := strconv.ParseInt(p.segment.file.Tags[rawBytesTag], 10, 64) // another engine's file has none
	return p.liveBytes() < targetFileBytes/4 && p.LiveRows() < maxFileRows/4 && p.liveShare(rawBytes) < maxFileRawBytes/4
}

// oneMerge returns the smallest of the parts, as many as one merge takes.
func oneMerge(parts []Part) []Part {
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(a.liveBytes(), b.liveBytes()) })
	rows := 0
	for i, part := range parts {
		if rows += part.Rows(); i == maxMergeFiles || (i > 1 && rows > maxMergeRows) {
			return parts[:i]
		}
	}
	return parts
}

// untidy returns a merge of those candidates that are small, out of order or partly deleted.
func untidy(s *Snapshot, candidate func(Part) bool) []Part {
	var parts []Part
	order := s.sortOrder()
	for _, part := range s.Parts {
		switch {
		case !candidate(part):
		case !order.holdsFor(part):
			return []Part{part}
		case part.dead != nil || part.isSmall():
			parts = append(parts, part)
		}
	}
	if len(parts) == 1 && parts[0].dead == nil {
		return nil
	}
	return oneMerge(parts)
}

// Compact makes the one merge that is most due. With all, it goes on until the files that
// the table had at the call are large, sorted and free of deleted rows. It changes no data,
// and changes go on meanwhile.
func (t *Table) Compact(ctx context.Context, all bool) (done Compacted, err error) {
	if t.Attached() {
		return done, delta.ErrForeign
	}
	if err := t.compacting.LockContext(ctx); err != nil {
		return done, err
	}
	defer t.compacting.Unlock()
	if !all {
		// A statement that changes the schema ends the writer just after its commit has asked for a compaction.
		if _, err = t.compactOnce(ctx, dueForCompaction, &done); errors.Is(err, ErrRolledBack) {
			_, err = t.compactOnce(ctx, dueForCompaction, &done)
		}
		return done, err
	}
	// A file written here is merged again only while it is small, or deletes would keep this going.
	original := map[string]bool{}
	for _, part := range t.Committed().Parts {
		original[part.Key] = true
	}
	written := map[string]bool{}
	candidate := func(p Part) bool { return original[p.Key] || (written[p.Key] && p.isSmall()) }
	for {
		outputs, err := t.compactOnce(ctx, func(s *Snapshot) []Part {
			parts := untidy(s, candidate)
			if len(parts) == 1 && written[parts[0].Key] {
				return nil
			}
			return parts
		}, &done)
		if err != nil || outputs == nil {
			return done, err
		}
		if len(outputs) == 1 {
			written[outputs[0].key] = true
		}
	}
}

var errCompactionOvertaken = errors.New("a commit rewrote the files first")

// compactOnce merges the parts that choose picks from the last commit. It returns nil if there were none.
func (t *Table) compactOnce(ctx context.Context, choose func(*Snapshot) []Part, done *Compacted) ([]*segment, error) {
	w, err := t.Writer(ctx)
	if err != nil {
		return nil, err
	}
	pinned, release := t.env.pin(1, func(int) *Snapshot { return t.Committed() })
	defer release()
	r := &rewrite{inputs: choose(pinned[0])}
	if len(r.inputs) == 0 {
		return nil, nil
	}
	defer t.releaseOutputs(&r.held)
	if err := r.run(ctx, w, pinned[0]); err != nil {
		return nil, err
	}
	if from := r.origin(); from != nil {
		r.outputs[0].origin = from
	}
	if err := w.commitCompaction(ctx, r); errors.Is(err, errCompactionOvertaken) {
		return []*segment{}, nil
	} else if err != nil {
		return nil, err
	}
	w.repoint()
	done.FilesIn, done.FilesOut = done.FilesIn+len(r.inputs), done.FilesOut+len(r.outputs)
	for _, output := range r.outputs {
		done.Rows, done.Bytes = done.Rows+output.file.Stats.Rows, done.Bytes+output.file.Size
	}
	return r.outputs, nil
}

// commitCompaction commits a rewrite alone.
func (w *Writer) commitCompaction(ctx context.Context, r *rewrite) (err error) {
	t := w.table
	if err := t.turn.LockContext(ctx); err != nil {
		return err
	}
	defer t.turn.Unlock()
	t.mu.Lock()
	if err = w.err; slices.ContainsFunc(r.inputs, func(p Part) bool { return p.segment.moved != nil }) {
		err = errCompactionOvertaken
	}
	t.mu.Unlock()
	if err != nil {
		return err
	}
	next := r.carry(t.Committed())
	// Cancelling now would leave the outcome unknown, and cost the writer its uncommitted rows.
	state, err := t.writeLog(context.WithoutCancel(ctx), next, delta.Commit{Operation: "OPTIMIZE"})
	if err != nil {
		return w.abort(err)
	}
	w.land(next.at(state, next.runs), state, func() { w.install(r) })
	return nil
}
