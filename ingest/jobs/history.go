package jobs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"tarn/storage/guard"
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
	// Progress is what the run last reported of how far it had come.
	Progress string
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
	record.Progress = h.running[record.ID].Progress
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

type reporterKey struct{}

// Report records how far the job that ctx belongs to has come. Outside a job it does nothing.
func Report(ctx context.Context, progress string) {
	guard.Beat(ctx)
	if report, ok := ctx.Value(reporterKey{}).(func(string)); ok {
		report(progress)
	}
}

// reporting returns a context through which Report reaches a run's record.
func (h *history) reporting(ctx context.Context, id int64) context.Context {
	return context.WithValue(ctx, reporterKey{}, func(progress string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if record, running := h.running[id]; running {
			record.Progress = progress
			h.running[id] = record
		}
	})
}
