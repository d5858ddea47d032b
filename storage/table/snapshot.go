package table

import (
	"time"

	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/foreign"
)

// Snapshot is an immutable state of a table.
type Snapshot struct {
	// Version and Time are those of the last commit that it includes.
	Version    int64
	Time       time.Time
	Schema     *batch.Schema
	Properties map[string]string
	Parts      []Part
	// Checkpoint is the source's resume state after these rows.
	Checkpoint []byte

	table *Table
	// step counts the writer's changes that the snapshot includes.
	step uint64
	runs ledgerRuns
	// rounds is set in committed snapshots only.
	rounds roundMarks
	// logged is set in those of an attached table only.
	logged *delta.State
}

// Rows returns the number of live rows.
func (s *Snapshot) Rows() (rows int64) {
	for _, part := range s.Parts {
		rows += int64(part.LiveRows())
	}
	return rows
}

// at returns the same rows, as they stand after a commit.
func (s *Snapshot) at(state *delta.State, runs ledgerRuns) *Snapshot {
	next := *s
	next.Version, next.Time, next.runs = state.Version, state.Time, runs
	return &next
}

// paths appends the files that the snapshot needs, relative to the table's root.
func (s *Snapshot) paths(dst []string) []string {
	for _, part := range s.Parts {
		if part.Tail == nil {
			dst = append(dst, part.segment.file.Path)
		}
	}
	return s.runs.paths(dst)
}

// Part is a Parquet file, or rows of the live tail, with those of its rows that are deleted.
type Part struct {
	// Key, Size and Stats describe a file. Its columns match by field id: it may
	// lack newer ones, hold a narrower type, and has hidden ones.
	Key   string
	Size  int64
	Stats batch.Stats
	// Tail holds rows in memory, possibly under an earlier schema.
	Tail *batch.Batch
	// Foreign stands in for Key in a file that another engine wrote.
	Foreign *foreign.File

	segment *segment
	dead    *deadView
}

// Rows returns the number of physical rows.
func (p Part) Rows() int {
	if p.Tail != nil {
		return p.Tail.Len()
	}
	return int(p.Stats.Rows)
}

// DeletedRows returns how many of the physical rows are deleted.
func (p Part) DeletedRows() int {
	if p.dead == nil {
		return 0
	}
	return p.dead.count
}

// Deleted returns a read-only bitmap with a bit for each physical row, or nil if none is deleted.
func (p Part) Deleted() []uint64 {
	if p.dead == nil {
		return nil
	}
	return p.dead.bitmap()
}

// LiveRows returns how many of the physical rows are not deleted.
func (p Part) LiveRows() int { return p.Rows() - p.DeletedRows() }

func (p Part) liveBytes() int64 { return p.liveShare(p.Size) }

func (p Part) liveShare(bytes int64) int64 {
	return int64(float64(bytes) * float64(p.LiveRows()) / float64(p.Rows()))
}
