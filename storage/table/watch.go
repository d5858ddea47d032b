package table

import (
	"errors"
	"slices"

	"tarn/storage/index"
)

// Watch is a pinned snapshot and the keys that have changed since, so that a change
// worked out from that snapshot can yield to newer ones.
type Watch struct {
	Snapshot *Snapshot

	writer  *Writer
	release func()
	keys    *index.Index
	// overtaken says that rows were removed without their keys, so any key may have changed.
	overtaken bool
}

// Watch starts a watch on the table with every change applied so far. The caller must Close it.
func (w *Writer) Watch() (*Watch, error) {
	t := w.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	watch := &Watch{Snapshot: w.view(), writer: w, keys: index.New(t.env.Budget, t.env.SpillDir)}
	_, watch.release = t.env.pin(1, func(int) *Snapshot { return watch.Snapshot })
	w.watches = append(w.watches, watch)
	return watch, nil
}

// Close ends the watch. It reports whether a truncate, a delete by address or a rollback
// overtook it, after which a change that is conditional on it applies nothing.
func (watch *Watch) Close() (overtaken bool) {
	w := watch.writer
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	w.watches = slices.DeleteFunc(w.watches, func(other *Watch) bool { return other == watch })
	overtaken, watch.overtaken = watch.overtaken || w.err != nil, true
	watch.keys.Close()
	watch.release()
	return overtaken
}

func (watch *Watch) changed(key []byte) bool {
	_, changed := watch.keys.Get(key)
	return changed || watch.overtaken || watch.writer.err != nil
}

func (watch *Watch) note(key []byte, by *Change) error {
	if by.Unless == watch {
		return nil
	}
	_, _, err := watch.keys.Put(key, 0)
	return err
}

func (w *Writer) overtakeWatches() {
	for _, watch := range w.watches {
		watch.overtaken = true
	}
}

// Address names physical rows of one part of a snapshot. It stays good through compaction.
type Address struct {
	Part Part
	Rows []uint32
}

func (w *Writer) deleteAddresses(addresses []Address) error {
	for _, address := range addresses {
		if address.Part.segment == nil || address.Part.segment.owner != w {
			return errors.New("the rows to delete were found before the table was reloaded")
		}
		for _, row := range address.Rows {
			if int(row) >= address.Part.Rows() {
				return errors.New("a row to delete is past the end of its part")
			}
			if at, alive := (location{address.Part.segment, row}).follow(); alive {
				at.kill()
				w.noteKeylessKills(1)
			}
		}
		w.overtakeWatches()
	}
	return nil
}
