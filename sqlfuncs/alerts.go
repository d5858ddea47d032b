package sqlfuncs

import (
	"context"
	"slices"
	"strings"

	"tarn/ingest/alert"
	"tarn/storage/batch"
)

func newAlertRows() rows {
	return newRows(text("id"), text("kind"), text("state"), text("severity"), text("summary"), text("detail"), number("table_count"),
		moment("started_at"), moment("resolved_at"), text("sent_to"), text("delivery_error"))
}

// alertRows words each alert from the tables that the caller may read. Only an administrator sees where it went.
func alertRows(ctx context.Context, alerts []alert.Alert) *batch.Batch {
	result, all := newAlertRows(), isAdministrator(ctx)
	for _, a := range alerts {
		if !all {
			a.Members = slices.DeleteFunc(a.Members, func(m alert.Member) bool { return m.Table == "" || !mayRead(ctx, m.Database, m.Table) })
			a.Omitted, a.Deliveries = 0, nil
		}
		if len(a.Members) == 0 {
			continue
		}
		var told, faults []string
		for _, to := range a.Deliveries {
			if to.Told == a.State() {
				told = append(told, to.Connection)
			} else if to.Error != "" {
				faults = append(faults, to.Connection+": "+to.Error)
			}
		}
		result.add(a.ID, a.Kind, a.State(), a.Kind.Severity(), a.Summary(), a.Detail(), a.Size(),
			a.Started, a.Resolved, strings.Join(told, ", "), strings.Join(faults, "; "))
	}
	return result.Batch
}
