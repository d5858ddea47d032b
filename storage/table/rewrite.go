package table

import (
	"context"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"strconv"

	"tarn/storage/batch"
	"tarn/storage/guard"
	"tarn/storage/parquet"
)

const (
	minGroupBytes, maxGroupBytes = 4 << 20, 16 << 20
	// A file ends at either size. The second bounds the memory to sort one that is out of order.
	targetFileBytes = 128 << 20
	maxFileRawBytes = 256 << 20
	maxFileRows     = 4 << 20

	// rawBytesTag is the Delta tag that holds the size of a file's rows in memory.
	rawBytesTag = "tarn.rawBytes"

	notKept = math.MaxUint32
)

// rewrite replaces some parts of a base snapshot with new files that hold their live rows.
type rewrite struct {
	step    uint64
	inputs  []Part
	moves   []*move // one for each input
	outputs []*segment
	held    []string
	initial initialCells
}

// move says where the rows of one input went.
type move struct {
	// to holds each row's position among all the outputs' rows, or notKept.
	to      []uint32
	outputs []*segment
}

func (m *move) destination(row uint32) (to location, kept bool) {
	if m.to[row] == notKept {
		return location{}, false
	}
	output, row := m.output(m.to[row])
	return location{m.outputs[output], row}, true
}

func (m *move) output(position uint32) (output int, row uint32) {
	for ; position >= uint32(m.outputs[output].len()); output++ {
		position -= uint32(m.outputs[output].len())
	}
	return output, position
}

// run writes the outputs. It takes no lock, as the base is immutable.
func (r *rewrite) run(ctx context.Context, w *Writer, base *Snapshot) error {
	return guard.Contain(func() error { return r.merge(ctx, w, base) })
}

func (r *rewrite) merge(ctx context.Context, w *Writer, base *Snapshot) error {
	r.step = base.step
	total := 0
	for _, part := range r.inputs {
		total += part.Rows()
	}
	working := int64(4*total + min(total*256, maxGroupBytes+2*mergeChunkBytes*len(r.inputs)))
	w.table.env.Budget.Take(working)
	defer w.table.env.Budget.Release(working)

	merger, err := w.table.newMerger(ctx, base, r.inputs)
	if err != nil {
		return err
	}
	defer merger.close()
	files := fileCutter{writer: w, rewrite: r, tag: merger.sorter.order.tag, group: batch.New(base.Schema)}
	defer files.abort()
	to, position := slices.Repeat([]uint32{notKept}, total), uint32(0)
	for {
		rows, order, origins, err := merger.next()
		if err != nil {
			return err
		}
		if len(order) == 0 {
			break
		}
		for _, origin := range origins {
			to[origin] = position
			position++
		}
		if err := files.add(ctx, r.initial.fill(rows), order); err != nil {
			return err
		}
	}
	if err := files.endGroup(ctx, true); err != nil {
		return err
	}
	for _, part := range r.inputs {
		r.moves, to = append(r.moves, &move{to: to[:part.Rows()], outputs: r.outputs}), to[part.Rows():]
	}
	return nil
}

// groupBytes is the size at which a row group ends. A query may hold a whole one on each core, and has half of what the budget is.
func (e *Env) groupBytes() int {
	return int(min(maxGroupBytes, max(minGroupBytes, e.Budget.Limit()/int64(8*runtime.GOMAXPROCS(0)))))
}

// fileCutter cuts a stream of rows into row groups and files.
type fileCutter struct {
	writer  *Writer
	rewrite *rewrite
	tag     string

	group          *batch.Batch
	out            *output
	rows, rawBytes int
}

func (f *fileCutter) add(ctx context.Context, rows *batch.Batch, order []uint32) error {
	rowBytes, groupBytes := rows.Size()/rows.Len()+1, f.writer.table.env.groupBytes()
	for len(order) > 0 {
		room := min(parquet.GroupRows-f.group.Len(), (groupBytes-f.group.Size())/rowBytes+1, len(order))
		f.group.AppendRows(rows, order[:room])
		order = order[room:]
		if f.group.Len() == parquet.GroupRows || f.group.Size() >= groupBytes {
			if err := f.endGroup(ctx, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fileCutter) endGroup(ctx context.Context, last bool) (err error) {
	if err := guard.Proceed(ctx); err != nil {
		return err
	}
	if f.group.Len() > 0 {
		if f.out == nil {
			if f.out, err = f.writer.table.createOutput("part", f.group.Schema, &f.rewrite.held); err != nil {
				return err
			}
		}
		if err := f.out.WriteGroup(f.group); err != nil {
			return err
		}
		f.rows, f.rawBytes = f.rows+f.group.Len(), f.rawBytes+f.group.Size()
		f.group.Truncate(0)
	}
	if f.out == nil || (!last && f.out.Size() < targetFileBytes && f.rawBytes < maxFileRawBytes && f.rows < maxFileRows) {
		return nil
	}
	file, err := f.out.finish(ctx)
	if err != nil {
		return err
	}
	file.Tags = map[string]string{rawBytesTag: strconv.Itoa(f.rawBytes)}
	if f.tag != "" {
		file.Tags[sortedTag] = f.tag
	}
	f.rewrite.outputs = append(f.rewrite.outputs, f.writer.fileSegment(file, f.group.Schema))
	f.out, f.rows, f.rawBytes = nil, 0, 0
	return nil
}

func (f *fileCutter) abort() {
	if f.out != nil {
		f.out.file.Abort()
	}
}

// carry returns a snapshot with the outputs in place of the inputs, and on them the deletes
// made since the base. One from before the base is returned as it is.
func (r *rewrite) carry(s *Snapshot) *Snapshot {
	if s.step < r.step {
		return s
	}
	dead := make([][]uint64, len(r.outputs))
	for i, output := range r.outputs {
		dead[i] = make([]uint64, wordsFor(output.len()))
	}
	next := *s
	next.Parts = slices.Clone(s.Parts)
	for i, input := range r.inputs {
		now := slices.Repeat([]uint64{math.MaxUint64}, wordsFor(input.Rows())) // a part that is gone has no live row
		if at := slices.IndexFunc(next.Parts, func(p Part) bool { return p.segment == input.segment }); at >= 0 {
			now = next.Parts[at].Deleted()
			next.Parts = slices.Delete(next.Parts, at, at+1)
		}
		r.moves[i].carry(input.Deleted(), now, dead)
	}
	for i, output := range r.outputs {
		if part := output.part(s.Schema, viewOf(dead[i], output.len())); part.LiveRows() > 0 {
			next.Parts = append(next.Parts, part)
		}
	}
	return &next
}

func (m *move) carry(before, now []uint64, dead [][]uint64) {
	for at, word := range now {
		if before != nil {
			word &^= before[at]
		}
		for ; word != 0; word &= word - 1 {
			if row := at*64 + bits.TrailingZeros64(word); row < len(m.to) {
				output, row := m.output(m.to[row])
				setBit(dead[output], row)
			}
		}
	}
}

// install puts a rewrite into effect for the writer, the commit under way and the live snapshot.
func (w *Writer) install(r *rewrite) {
	working := r.carry(w.view())
	for i, input := range r.inputs {
		s := input.segment
		s.moved, s.rows, s.dead, s.lanes = r.moves[i], nil, deadRows{}, nil
		s.dropUnpacked()
		if w.keys != nil {
			w.keys.forward(s)
		}
	}
	w.segments = slices.DeleteFunc(w.segments, func(s *segment) bool { return s.moved != nil })
	for _, output := range r.outputs {
		at := slices.IndexFunc(working.Parts, func(p Part) bool { return p.segment == output })
		if output.dropped = at < 0; output.dropped {
			continue
		}
		output.dead = deadRowsOf(working.Parts[at].dead)
		w.segments = append(w.segments, output)
		if w.keys != nil {
			w.keys.register(output)
		}
	}
	if w.sealed != nil {
		w.sealed = r.carry(w.sealed)
	}
	w.table.setLive(r.carry(w.table.live.Load()))
}

// rewriteUncommitted rewrites parts into files that the next commit will name.
func (w *Writer) rewriteUncommitted(ctx context.Context, base *Snapshot, parts []Part) error {
	return w.runUncommitted(ctx, base, &rewrite{inputs: parts})
}

func (w *Writer) runUncommitted(ctx context.Context, base *Snapshot, r *rewrite) error {
	defer w.table.releaseOutputs(&r.held)
	if err := r.run(ctx, w, base); err != nil {
		return err
	}
	w.table.mu.Lock()
	if err := w.err; err != nil {
		w.table.mu.Unlock()
		return err
	}
	w.install(r)
	w.table.mu.Unlock()
	w.repoint()
	return nil
}
