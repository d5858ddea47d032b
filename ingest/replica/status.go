package replica

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"tarn/catalog"
	"tarn/ingest/spec"
)

// report is what sessions tell Status. It is guarded by Runner.mu.
type report struct {
	restarts  int64
	failing   bool
	lastError string
	note      string
	retained  *int64
	// applied, committed and waiting hold for every table that is in step.
	applied, committed time.Time
	waiting            bool
	tables             []*tableReport
}

// tableReport does not change within a session, but for its count.
type tableReport struct {
	name   catalog.Name
	stream string
	paused bool
	stop   error
	atGap  bool
	note   string
	// outOfStep marks a table that has the source's changes only up to since.
	outOfStep bool
	since     time.Time
	copied    *atomic.Int64
}

func (r *Runner) update(change func(*report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
}

// knownTables describes the pipeline's tables before the source has been asked for them.
func (r *Runner) knownTables() (tables []*tableReport) {
	for _, def := range r.env.Catalog.AllTables() {
		if strings.EqualFold(def.Pipeline, r.routes.Def.Name) && r.routes.Leads(def.Source, def.FullName()) {
			_, settings := r.routes.Route(def.Source)
			tables = append(tables, &tableReport{name: def.FullName(), stream: def.Source, paused: settings.Paused})
		}
	}
	return tables
}

func (m *member) describe() *tableReport {
	t := &tableReport{
		name: m.name, stream: m.String(), paused: m.settings.Paused, stop: m.stop, atGap: m.atGap,
		outOfStep: m.role != streaming, since: m.checkpoint.Time,
	}
	if m.role == copying {
		t.copied = &m.copied
	}
	if len(m.generated) > 0 {
		t.note = "generated columns are not in the source's log, and are left out: " + strings.Join(m.generated, ", ")
	}
	return t
}

// Status describes the pipeline and its tables.
func (r *Runner) Status() spec.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := &r.report
	status := spec.Status{
		Name: r.routes.Def.Name, State: spec.Running, Restarts: now.restarts, LastError: now.lastError, Note: now.note, RetainedBytes: now.retained,
	}
	switch {
	case r.routes.Def.Paused:
		status.State = spec.Paused
	case r.routes.Defaults.Once && len(r.goals) == 0:
		status.State = spec.Idle
	case now.failing:
		status.State = spec.Retrying
	}
	for _, t := range now.tables {
		s := spec.TableStatus{
			Database: t.name.Database, Table: t.name.Table, Source: t.stream, State: status.State, Reason: t.note,
			Applied: now.applied, Committed: now.committed, Waiting: now.waiting, Group: r.routes.Defaults.Group,
		}
		if t.outOfStep || t.since.After(now.applied) {
			s.Applied, s.Committed, s.Waiting = t.since, t.since, now.waiting || t.copied != nil || now.applied.After(t.since)
		}
		switch {
		case t.paused:
			s.State = spec.Paused
		case t.stop != nil:
			s.State, s.Reason = spec.Stopped, t.stop.Error()
		case status.State == spec.Retrying:
			s.Reason = now.lastError
		case t.copied != nil:
			s.Reason = fmt.Sprintf("being copied, %d rows so far", t.copied.Load())
			status.Note = cmp.Or(status.Note, "tables are being copied, and show their new rows once that is complete")
		}
		status.Tables = append(status.Tables, s)
	}
	return status
}
