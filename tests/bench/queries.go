//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/bench/report"
	"tarn/tests/harness"
)

// measureQueries times panels and lookups while changes arrive steadily, and the panels before that.
func (m *mirror) measureQueries(t harness.T, r *report.Report) {
	const idleRounds, lookupsPerRound = 10, 20
	idle, busy := make([]report.Timings, len(panels)), make([]report.Timings, len(panels))
	round := func(times []report.Timings) {
		for i, p := range panels {
			m.show(t, p, &times[i])
		}
	}
	check := func() {
		for _, p := range panels {
			m.showChecked(t, p)
		}
	}

	check()
	share := m.tarn.AwaitCopies(t, 3*m.steadyFor, panelPattern, len(panels), func() { round(make([]report.Timings, len(panels))) })
	for range idleRounds {
		round(idle)
	}
	r.Note("Idle, a copy served %.0f%% of the files.", 100*share)

	before, random := slices.Clone(m.source.entries), rand.New(rand.NewPCG(m.seed, 1))
	var lookups []lookup
	var times report.Timings
	p, probes := m.startSteadily(t)
	for range probes {
		if len(probes) > 0 {
			continue
		}
		round(busy)
		for range lookupsPerRound {
			lookups = append(lookups, m.lookUp(t, before, random.IntN(len(before)), &times))
		}
		time.Sleep(roundPause)
	}
	r.Note("During ingest, a copy served %.0f%% of the files.", 100*m.tarn.ShareInCopies(t, panelPattern, len(busy[0])*len(panels)))
	p.wait(t)
	m.sync(t)
	check()

	for _, l := range lookups {
		m.checkLookup(t, l, before[l.place], m.source.entries[l.place])
	}
	slices.Sort(times)
	r.AtMost("Lookup by key during ingest, median, µs", 1000*times.Millis(), 1, 2000, "the limit")
	r.Note("Lookups: p99 %.1f ms, of %d.", 1000*times[len(times)*99/100].Seconds(), len(times))
	r.AtMost("Queries during ingest, geometric mean, µs", 1000*report.GeometricMillis(busy), 1.3, 1000*report.GeometricMillis(idle), "idle")
	for i, p := range panels {
		r.Note("Bets by %s: %.1f ms idle, %.1f ms during ingest.", m.encoder.columns[p.by].Name, idle[i].Millis(), busy[i].Millis())
	}
}

const (
	panelPattern = "%SUM(stake)%"
	roundPause   = 200 * time.Millisecond // before a dashboard asks again
)

// A lookup is a query for the generator's row at some place.
type lookup struct {
	place int
	rows  [][]string
}

func (m *mirror) lookUp(t harness.T, entries []entry, place int, times *report.Timings) lookup {
	key := m.encoder.columns[keyColumn].text(int64(entries[place].id))
	query, l := fmt.Sprintf("SELECT SQL_NO_CACHE * FROM %s WHERE id = %s", table, m.literals(key)), lookup{place: place}
	times.Time(func() { l.rows = m.tarn.Query(t, query).Strings() })
	return l
}

// checkLookup requires a state that the row was in at some time from first to last.
func (m *mirror) checkLookup(t harness.T, l lookup, first, last entry) {
	if len(l.rows) == 0 {
		require.True(t, last.isDeleted(), "row %d was not found", first.id)
		return
	}
	require.Len(t, l.rows, 1)
	require.False(t, first.isDeleted(), "the deleted row %d was found", first.id)
	var states [][]string
	for e := first; e.version <= max(last.version, -last.version); e.version++ {
		want := m.source.row(e)
		states = append(states, []string{m.encoder.columns[keyColumn].text(want[keyColumn]), money(want[stakeColumn])})
	}
	require.Contains(t, states, []string{l.rows[0][keyColumn], l.rows[0][stakeColumn]})
}
