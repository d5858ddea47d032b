package jobs

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// HistoryRuns is how many finished runs are remembered.
const HistoryRuns = 1000

// State says how far a run has come.
type State string

// The states of a run.
const (
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Record describes one run of a job.
type Record struct {
	ID           int64
	Kind, Target string
	State        State
	Attempt      int
	// Finished is zero while the job runs.
	Started, Finished time.Time
	Detail, Error     string
}

type history struct {
	mu       sync.Mutex
	lastID   int64
	running  map[int64]Record
	finished []Record
}

func (h *history) begin(record Record) Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		h.running = map[int64]Record{}
	}
	h.lastID++
	record.ID, record.State = h.lastID, Running
	h.running[record.ID] = record
	return record
}

func (h *history) end(record Record, keep bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.running, record.ID)
	if keep {
		h.finished = append(h.finished[max(0, len(h.finished)+1-HistoryRuns):], record)
	}
}

func (h *history) records() []Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := slices.AppendSeq(slices.Clone(h.finished), maps.Values(h.running))
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.ID, b.ID) })
	return records
}
