package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The states of a pipeline or of one of its tables.
const (
	Running  = "running"
	Idle     = "idle" // its mode is once, and no Sync is running
	Paused   = "paused"
	Retrying = "retrying" // after a fault that may pass
	Degraded = "degraded" // a pipeline with some tables stopped
	Stopped  = "stopped"  // until its cause is removed
)

// Status describes a pipeline.
type Status struct {
	Name, State string
	// Restarts counts how often its tables went back to their checkpoints after a fault.
	Restarts int64
	// LastError is what is wrong now, or else the fault behind the last restart.
	LastError string
	Note      string
	Tables    []TableStatus
}

// TableStatus describes one stream of a pipeline, whose table may not exist yet.
type TableStatus struct {
	Database, Table, Source, State string
	// Reason says why the table is stopped or retrying, or else holds its notes.
	Reason string
}

func (r *runner) status() Status {
	status := Status{Name: r.def.Name, State: Running}
	var stop, fault string
	var stopped int
	var notes, untyped []string
	for _, f := range r.sortedFeeds() {
		report := f.observe()
		if report.dormant {
			continue
		}
		status.Tables = append(status.Tables, report.tableStatus(f))
		switch {
		case report.stop != nil:
			stopped++
			stop = cmp.Or(stop, f.describe(report.stop).Error())
		case report.fault != nil:
			fault = cmp.Or(fault, f.describe(report.fault).Error())
		}
		if report.note != "" {
			notes = append(notes, report.note)
		}
		if report.untyped {
			untyped = append(untyped, f.target.String())
		}
	}
	if len(untyped) > 0 {
		notes = slices.Insert(notes, 0, untypedNote+" in "+abridge(untyped, ", "))
	}
	status.Note = abridge(notes, "; ")

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trouble != nil {
		fault = r.trouble.Error()
	}
	status.Restarts, status.LastError = r.restarts, cmp.Or(stop, fault, r.lastRestart)
	switch {
	case r.broken != nil:
		status.State, status.LastError = Stopped, r.broken.Error()
	case r.def.Paused:
		status.State = Paused
	case stopped > 0 && stopped == len(status.Tables):
		status.State = Stopped
	case stopped > 0:
		status.State = Degraded
	case fault != "":
		status.State = Retrying
	case !r.continuous() && r.syncs == 0:
		status.State = Idle
	}
	return status
}

const untypedNote = "messages carry no schema, so JSON's own types are kept"

func (r report) tableStatus(f *feed) TableStatus {
	status := TableStatus{Database: f.target.Database, Table: f.target.Table, Source: f.name, State: Running, Reason: r.note}
	if r.untyped {
		status.Reason = strings.TrimSuffix(untypedNote+"; "+r.note, "; ")
	}
	switch {
	case f.settings.paused:
		status.State = Paused
	case r.stop != nil:
		status.State, status.Reason = Stopped, r.stop.Error()
	case r.fault != nil:
		status.State, status.Reason = Retrying, r.fault.Error()
	case f.settings.once && r.stream == nil:
		status.State = Idle
	}
	return status
}

// abridge joins the first few of what may be thousands of items.
func abridge(items []string, separator string) string {
	const shownMax = 5
	if len(items) > shownMax {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:shownMax], separator), separator, len(items)-shownMax)
	}
	return strings.Join(items, separator)
}
