package metrics

import (
	"cmp"
	"slices"
	"strings"

	"tarn/ingest/alert"
	"tarn/ingest/freshness"
)

const (
	// These bound the series, however many tables and pipelines there are.
	tablesMax    = 50
	pipelinesMax = 50
	// otherPipelines labels the sum of the pipelines beyond the limit.
	otherPipelines = "(other)"
)

// family is one metric. Its name has no prefix.
type family struct {
	name, help string
	labels     []string
	counter    bool
	samples    []sample
}

type sample struct {
	value  float64
	labels []string
}

func (f *family) add(value float64, labels ...string) {
	f.samples = append(f.samples, sample{value, labels})
}

// families describes the tables that mayRead allows. A pipeline's own figures need all of its tables.
func (m *Metrics) families(mayRead func(database, table string) bool) []family {
	report := m.report()
	var tables []*freshness.Table
	hidden := map[string]bool{}
	for i := range report.Tables {
		if t := &report.Tables[i]; mayRead(t.Database, t.Name) {
			tables = append(tables, t)
		} else {
			hidden[t.Pipeline] = true
		}
	}
	return slices.Concat(tableFamilies(tables), pipelineFamilies(report.Pipelines, tables, hidden), alertFamilies(m.alerts(), mayRead))
}

func tableFamilies(tables []*freshness.Table) []family {
	states := family{name: "tables", help: "Tables in each state of tarn.freshness.", labels: []string{"state"}}
	rejects := family{name: "tables_with_rejects", help: "Tables that have open rejects."}
	rate := family{name: "changes_per_second", help: "Rows written or deleted a second, in all tables."}
	lag := family{name: "table_lag_seconds", help: "How far the tables that trail most do.", labels: []string{"database", "table"}}
	counts := map[string]float64{}
	var rejecting, changes float64
	var trailing []*freshness.Table
	for _, t := range tables {
		counts[t.State]++
		changes += t.Rate
		if t.OpenRejects {
			rejecting++
		}
		if t.LagKnown {
			trailing = append(trailing, t)
		}
	}
	for _, state := range freshness.States() {
		states.add(counts[state], state)
	}
	rejects.add(rejecting)
	rate.add(changes)
	// In a larger lake only a table that is past its limit gets a series, or each would have one sooner or later.
	if len(trailing) > tablesMax {
		trailing = slices.DeleteFunc(trailing, func(t *freshness.Table) bool { return t.Lag <= t.Limit })
	}
	slices.SortFunc(trailing, func(a, b *freshness.Table) int {
		return cmp.Or(cmp.Compare(b.Lag, a.Lag), strings.Compare(a.Database, b.Database), strings.Compare(a.Name, b.Name))
	})
	for _, t := range trailing[:min(len(trailing), tablesMax)] {
		lag.add(t.Lag.Seconds(), t.Database, t.Name)
	}
	return []family{states, rejects, rate, lag}
}

type pipelineSums struct {
	label                                         string
	lag, rate, unread, behind, restarts, retained float64
	hasSlot                                       bool
}

func pipelineFamilies(pipelines []freshness.Pipeline, tables []*freshness.Table, hidden map[string]bool) []family {
	shown := map[string]bool{}
	for _, t := range tables {
		shown[t.Pipeline] = !hidden[t.Pipeline]
	}
	var all []*pipelineSums
	byName := map[string]*pipelineSums{}
	for _, p := range pipelines {
		switch {
		case !shown[p.Name]:
			continue
		case len(all) < pipelinesMax:
			all = append(all, &pipelineSums{label: p.Name})
		case len(all) == pipelinesMax:
			all = append(all, &pipelineSums{label: otherPipelines})
		}
		sums := all[len(all)-1]
		byName[p.Name] = sums
		if sums.restarts += float64(p.Restarts); p.RetainedBytes != nil {
			sums.retained, sums.hasSlot = sums.retained+float64(*p.RetainedBytes), true
		}
	}
	for _, t := range tables {
		if sums := byName[t.Pipeline]; sums != nil {
			sums.lag, sums.rate, sums.unread = max(sums.lag, t.Lag.Seconds()), sums.rate+t.Rate, sums.unread+float64(max(t.Unread, 0))
			if t.State == freshness.Late || t.State == freshness.Stuck || t.State == freshness.Failed {
				sums.behind++
			}
		}
	}
	labels := []string{"pipeline"}
	lag := family{name: "pipeline_lag_seconds", help: "The highest lag among a pipeline's tables.", labels: labels}
	rate := family{name: "pipeline_changes_per_second", help: "Rows that a pipeline's tables write or delete a second.", labels: labels}
	unread := family{name: "pipeline_unread_records", help: "Records that wait in Kafka.", labels: labels}
	behind := family{name: "pipeline_tables_behind", help: "A pipeline's tables that are late, stuck or failed.", labels: labels}
	restarts := family{name: "pipeline_restarts_total", help: "Returns to a checkpoint after a fault.", labels: labels, counter: true}
	retained := family{name: "pipeline_retained_wal_bytes", help: "WAL that Postgres keeps for a pipeline's slot.", labels: labels}
	for _, sums := range all {
		lag.add(sums.lag, sums.label)
		rate.add(sums.rate, sums.label)
		unread.add(sums.unread, sums.label)
		behind.add(sums.behind, sums.label)
		if restarts.add(sums.restarts, sums.label); sums.hasSlot {
			retained.add(sums.retained, sums.label)
		}
	}
	return []family{lag, rate, unread, behind, restarts, retained}
}

func alertFamilies(alerts []alert.Alert, mayRead func(database, table string) bool) []family {
	firing := family{name: "alerts_firing", help: "Alerts that are not resolved.", labels: []string{"kind"}}
	failing := family{name: "alerts_undelivered", help: "Alerts whose last attempt at some connection failed."}
	counts, undelivered := map[alert.Kind]float64{}, 0.0
	for _, a := range alerts {
		if !slices.ContainsFunc(a.Members, func(m alert.Member) bool { return mayRead(m.Database, m.Table) }) {
			continue
		}
		if a.State() == alert.Firing {
			counts[a.Kind]++
		}
		if slices.ContainsFunc(a.Deliveries, func(to alert.Delivery) bool { return to.Error != "" }) {
			undelivered++
		}
	}
	for _, kind := range alert.Kinds() {
		firing.add(counts[kind], string(kind))
	}
	failing.add(undelivered)
	return []family{firing, failing}
}
