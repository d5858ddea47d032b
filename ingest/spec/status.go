package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tarn/ingest/source"
)

// The states of a pipeline or of one of its tables.
const (
	Running   = "running"
	Idle      = "idle" // its mode is once or it has a schedule, and no run is under way
	Paused    = "paused"
	Retrying  = "retrying"  // after a fault that may pass
	Repairing = "repairing" // it streams on, and may differ from its source until a repair has ended
	Held      = "held"      // a table that streams on, and whose repair waits for a person
	Degraded  = "degraded"  // a pipeline with some tables stopped or held
	Stopped   = "stopped"   // until its cause is removed
)

// Status describes a pipeline.
type Status struct {
	Name, State string
	// Restarts counts how often its tables went back to their checkpoints after a fault.
	Restarts int64
	// LastError is what is wrong now, or else the fault behind the last restart.
	LastError string
	Note      string
	// RetainedBytes is how much of its log the source keeps for the pipeline, or nil if it keeps none or cannot say.
	RetainedBytes *int64
	Tables        []TableStatus
}

// TableStatus describes one stream of a pipeline, whose table may not exist yet.
type TableStatus struct {
	Database, Table, Source, State string
	// Reason says why the table is in its state, or else holds its notes.
	Reason string
	// Applied and Committed are the source's times of the newest change that is so, where it tells them.
	Applied, Committed time.Time
	// Waiting reports that the source is known to hold changes that are not yet applied.
	Waiting bool
	// Size is set for a table that is worked on by itself.
	Group string
	Size  source.Size
}

// Summarise lets the worst of its tables decide a pipeline's state and error. Before the call they
// describe the pipeline itself: Running, Idle, Retrying for a source out of reach, or Stopped.
func (s *Status) Summarise() {
	var stopped int
	first := map[string]string{}
	for _, t := range s.Tables {
		if t.State == Stopped {
			stopped++
		}
		if first[t.State] == "" && t.Reason != "" {
			first[t.State] = fmt.Sprintf("table %s.%s: %s", t.Database, t.Table, t.Reason)
		}
	}
	switch worst := cmp.Or(first[Stopped], first[Held]); {
	case s.State == Stopped || s.State == Paused:
	case stopped > 0 && stopped == len(s.Tables):
		s.State, s.LastError = Stopped, worst
	case worst != "":
		s.State, s.LastError = Degraded, worst
	case s.State == Retrying:
	case first[Retrying] != "":
		s.State, s.LastError = Retrying, first[Retrying]
	case first[Repairing] != "":
		s.State = Repairing
	}
}

// Abridge joins the first few of what may be thousands of items.
func Abridge(items []string, separator string) string {
	const shownMax = 5
	if len(items) > shownMax {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:shownMax], separator), separator, len(items)-shownMax)
	}
	return strings.Join(items, separator)
}

// JoinFailures joins the faults of several tables into one line.
func JoinFailures(failures []error) error {
	if len(failures) <= 1 {
		return errors.Join(failures...)
	}
	texts := make([]string, len(failures))
	for i, err := range failures {
		texts[i] = err.Error()
	}
	slices.Sort(texts)
	return errors.New(Abridge(texts, "; "))
}
