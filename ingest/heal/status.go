package heal

import (
	"fmt"
	"strings"

	"tarn/catalog"
	"tarn/ingest/spec"
)

func heldReason(r catalog.Repair) string {
	return fmt.Sprintf("its repair has stopped: %s (it was needed because: %s)", r.Held, r.Cause)
}

// Describe adds to a pipeline's status what its tables are owed.
func (h *Healer) Describe(status *spec.Status) {
	var notes []string
	for i := range status.Tables {
		t := &status.Tables[i]
		def, _ := h.config.Catalog.Table(t.Database, t.Table)
		if def.Source != t.Source || def.Repair.Cause == "" && def.Repair.Differs == "" {
			continue
		}
		state, reason := h.stateOf(def)
		if state != "" && (t.State == spec.Running || t.State == spec.Idle) {
			t.State, t.Reason = state, reason
		} else {
			t.Reason = strings.TrimPrefix(t.Reason+"; "+reason, "; ")
		}
		if state == "" || state == spec.Repairing {
			notes = append(notes, fmt.Sprintf("table %s: %s", def.FullName(), reason))
		}
	}
	if len(notes) > 0 {
		status.Note = strings.TrimPrefix(status.Note+"; "+spec.Abridge(notes, "; "), "; ")
	}
}

// stateOf returns no state where there is only something to note.
func (h *Healer) stateOf(def catalog.Table) (state, reason string) {
	switch r, fault := def.Repair, h.fault(def); {
	case r.Cause == "":
		return "", r.Differs
	case r.Held != "":
		return spec.Held, heldReason(r)
	case fault != nil:
		return spec.Retrying, fmt.Sprintf("its repair failed: %v (it is needed because: %s)", fault, r.Cause)
	case r.Resync != 0 || h.Pending(def):
		return spec.Repairing, r.Cause
	}
	way := "set backfill_from to have the table repaired"
	if settings, _ := h.config.Pipelines.Settings(def); settings != nil && settings.Repairable() {
		way = "CALL backfill repairs the table"
	}
	return "", fmt.Sprintf("%s; %s; SKIP GAP accepts it as it is", def.Repair.Cause, way)
}
