package duckdb

import (
	"fmt"
	"math"

	"tarn/storage/table"
)

// placesMax is how many places a copy has for the rows of its files, deleted or not.
const placesMax = math.MaxUint32

// copyContent says which rows a copy has. It is immutable.
type copyContent struct {
	// slots has every file that was ever put in, and byName those that may still serve.
	slots  []copiedFile
	byName map[string]int
	// rows are there now, written were ever inserted, and places are taken.
	rows, written, places int64
}

// copiedFile is a file in a copy. A row's place there is first plus its position in the file.
type copiedFile struct {
	first, rows int64
	// live counts the rows that the copy has, which are all but the deleted.
	live    int64
	deleted []uint64
}

func fileName(part table.Part) string {
	if f := part.Foreign; f != nil {
		return fmt.Sprint(f.URL(), f.Edition(), f.Partition)
	}
	return part.Key
}

// fit is how a copy stands to a snapshot.
type fit struct {
	// served has, by their positions, those of the snapshot's parts of which a slot holds every live row.
	served map[int]servedPart
	// absent lists the other files with live rows.
	absent []table.Part
	// hidden counts the copy's rows that the snapshot lacks, and missing the live rows of the absent files.
	hidden, missing int64
}

// servedPart is a part as the file in its slot has it.
type servedPart struct {
	slot    int
	name    string
	live    int64
	deleted []uint64
}

func (c copyContent) fit(snapshot *table.Snapshot) fit {
	f := fit{served: make(map[int]servedPart, len(snapshot.Parts)), hidden: c.rows}
	for at, part := range snapshot.Parts {
		if part.Tail != nil || part.LiveRows() == 0 {
			continue
		}
		if served, ok := c.serve(part); ok {
			f.served[at], f.hidden = served, f.hidden-served.live
		} else {
			f.absent, f.missing = append(f.absent, part), f.missing+int64(part.LiveRows())
		}
	}
	return f
}

// serve finds the slot of a file, or of the one that it was compacted from.
func (c copyContent) serve(part table.Part) (served servedPart, ok bool) {
	served = servedPart{name: fileName(part), live: int64(part.LiveRows())}
	if served.slot, ok = c.byName[served.name]; ok {
		served.deleted = part.Deleted()
	} else if served.slot, ok = c.byName[part.Origin()]; ok {
		served.name, served.deleted = part.Origin(), part.DeletedFromOrigin()
	}
	return served, ok && table.DeletesWithin(c.slots[served.slot].deleted, served.deleted)
}

// deadBeside estimates how many rows a scan of some served files passes over, deleted or hidden.
func (c copyContent) deadBeside(f fit, files int) int64 {
	return (c.written - c.rows + f.hidden) * int64(files) / int64(len(f.served))
}

// after returns the content once the absent files are inserted, into the slots that it adds, and perhaps the hidden rows deleted.
func (c copyContent) after(f fit, deleting bool) copyContent {
	next := copyContent{slots: append([]copiedFile(nil), c.slots...), byName: map[string]int{}, rows: c.rows + f.missing, written: c.written + f.missing, places: c.places}
	if deleting {
		clear(next.slots)
		next.rows -= f.hidden
	}
	for _, served := range f.served {
		copied := c.slots[served.slot]
		if deleting {
			copied.live, copied.deleted = served.live, served.deleted
		}
		next.slots[served.slot], next.byName[served.name] = copied, served.slot
	}
	for _, part := range f.absent {
		next.byName[fileName(part)] = len(next.slots)
		next.slots = append(next.slots, copiedFile{first: next.places, rows: int64(part.Rows()), live: int64(part.LiveRows()), deleted: part.Deleted()})
		next.places += blocksFor(int64(part.Rows())) * blockRows
	}
	return next
}

// isWorn reports whether a copy is better made afresh than made current.
func (c copyContent) isWorn(snapshot *table.Snapshot) bool {
	next := c.after(c.fit(snapshot), true)
	return next.written > 2*next.rows || len(c.slots) > 2*len(snapshot.Parts)+slackSlots || next.places > placesMax
}
