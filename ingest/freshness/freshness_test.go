package freshness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/ingest/alert"
	"tarn/ingest/spec"
	"tarn/storage/table"
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

func TestIdleLateAndStuck(t *testing.T) {
	w := newWorld(t)
	def, status, progress := w.feed("bets")
	w.commit(def, w.now, table.Change{})
	progress.Read, progress.End = 10, 10
	w.pass(0)
	w.expect(Fresh, 0, "")
	w.pass(300 * 24 * hour)
	w.expect(Idle, 0, "")

	// A record after a quiet year has waited only since it came.
	status.Waiting, progress.End = true, 100
	w.pass(second)
	w.expect(Fresh, 0, "")
	progress.Read, progress.End = 50, 200
	w.pass(40 * second)
	w.expect(Fresh, 40*second, "")
	progress.Read = 60
	w.pass(40 * second)
	w.expect(Late, 80*second, "it trails its source by 1m 20s, and its freshness is 1m", alert.Behind)
	progress.Read = 100
	w.pass(second)
	w.expect(Fresh, 41*second, "")
	w.pass(minute)
	w.expect(Stuck, 101*second, "changes are waiting, and none has been applied for 1m", alert.Behind)

	status.Waiting, progress.Read = false, 200
	w.commit(def, w.now, table.Change{})
	w.pass(second)
	w.expect(Fresh, 0, "")
}

func TestABusyTableThatIsNeverCaughtUpIsFresh(t *testing.T) {
	w := newWorld(t)
	_, status, progress := w.feed("bets")
	for status.Waiting = true; progress.Read < 1e6; {
		progress.Read, progress.End = progress.Read+1000, progress.Read+1010
		w.pass(second)
		require.Less(t, w.monitor.Latest().Tables[0].Lag, 2*second)
	}
}

func TestMarksAreBoundedAndNeverUnderstate(t *testing.T) {
	var track track
	began := time.Unix(0, 0)
	for i := range int64(10_000) {
		track.mark(0, i+1, began.Add(time.Duration(i)*second))
	}
	require.Len(t, track.marks, marksMax)
	track.mark(5000, 10_000, began.Add(10_000*second))
	require.WithinRange(t, track.marks[0].at, began.Add(4500*second), began.Add(5000*second))
}

func TestFaults(t *testing.T) {
	w := newWorld(t)
	_, status, progress := w.feed("bets")
	w.feeder.Trouble = "no broker"
	w.pass(0)
	w.pass(29 * second)
	w.expect(Fresh, 29*second, "it is retrying: no broker")
	w.pass(second)
	w.expect(Stuck, 30*second, "it has been retrying for 30s: no broker", alert.Behind)

	w.feeder.Trouble, progress.Committing = "", true
	w.pass(0)
	w.pass(minute)
	w.expect(Stuck, minute, "a commit to the lake has not ended after 1m", alert.Behind)

	status.State, status.Reason = spec.Stopped, "a bad record"
	w.pass(second)
	require.False(t, w.expect(Failed, 0, "a bad record", alert.Failed).LagKnown)
	status.State = spec.Paused
	w.pass(second)
	w.expect(Paused, 0, "it is paused")
}

func TestAScheduledTableTrailsFromWhenItWasDue(t *testing.T) {
	w := newWorld(t)
	_, status, progress := w.feed("bets")
	status.State, status.Waiting, progress.Oldest, progress.Due = spec.Idle, true, w.now, w.now.Add(6*hour)
	w.pass(5 * hour)
	w.expect(Fresh, 0, "")
	w.pass(hour + 30*second)
	w.expect(Fresh, 30*second, "")
	w.pass(minute)
	w.expect(Late, 90*second, "its run was due 1m 30s ago", alert.Behind)
}

func TestABacklogAtTheStartGetsTimeBeforeItsAlert(t *testing.T) {
	w := newWorld(t)
	_, status, _ := w.feed("bets")
	status.Waiting, status.Applied = true, w.now.Add(-hour)
	w.pass(0)
	w.expect(Late, hour, "trails")
	status.Applied = status.Applied.Add(2 * minute)
	w.pass(minute)
	w.expect(Late, 59*minute, "trails", alert.Behind)
}

func TestExpectEveryNeedsNeitherScanNorOpenTable(t *testing.T) {
	w := newWorld(t)
	def := w.create("odds", map[string]string{"expect_every": "1h", "timestamp_column": "AT"})
	w.pass(2 * hour)
	w.expect(Late, 0, "it has no rows, and one is expected every 1h", alert.Behind)
	newest := w.now.Add(-10 * minute).UTC()
	w.commit(def, w.now.Add(-3*hour), table.Change{})
	w.pass(0)
	w.expect(Late, 0, "its newest row is 3h old", alert.Behind)
	writer := w.write(def, newest, table.Change{})
	w.pass(0)
	require.Equal(t, newest, w.expect(Fresh, 0, "").NewestRow)

	require.NoError(t, writer.Commit(t.Context(), table.StreamingOperation))
	w.restart()
	w.pass(hour)
	require.Equal(t, newest, w.expect(Late, 0, "its newest row is 1h 10m old", alert.Behind).NewestRow)
	opened, _ := w.catalog.Peek(def)
	require.Nil(t, opened)

	w.commit(def, w.now.Add(100*hour), table.Change{})
	w.pass(0)
	w.expect(Fresh, 0, "expect_every cannot tell", alert.Check)
}

func TestWarnings(t *testing.T) {
	w := newWorld(t)
	def, _, progress := w.feed("bets")
	w.commit(def, w.now, table.Change{Rejects: []table.Reject{{Position: "p", Cause: "bad"}}})
	require.NoError(t, w.catalog.UpdateRepair(t.Context(), def.ID, func(r *catalog.Repair) { r.Cause, r.Differs = "records expired", "3 rows differ" }))
	progress.FailedCheck, progress.Expectation.Column = "handle >= 0 fails", "nope"
	w.pass(0)
	w.expect(Fresh, 0, `timestamp_column names "nope", which is not one of its columns; it may differ from its source: records expired; `+
		"3 rows differ; handle >= 0 fails; rejects are open", alert.Check, alert.Gap, alert.Check, alert.Check, alert.Rejects)
}

func TestRetainedWAL(t *testing.T) {
	const mb = 1 << 20
	for name, c := range map[string]struct {
		state    string
		retained func(seconds int64) int64
		warns    bool
	}{
		"a busy slot rises and falls":      {spec.Running, func(s int64) int64 { return 100*mb + s%40*20*mb }, false},
		"one that gets busier settles":     {spec.Running, func(s int64) int64 { return min(s/600, 1) * (500*mb + s%40*20*mb) }, false},
		"a little is no danger":            {spec.Paused, func(s int64) int64 { return s * 1000 }, false},
		"a paused one grows":               {spec.Paused, func(s int64) int64 { return s * mb / 20 }, true},
		"a paused one keeps a burst":       {spec.Paused, func(s int64) int64 { return min(s, 1) * 100 * mb }, true},
		"an open transaction holds it too": {spec.Running, func(s int64) int64 { return s * mb / 10 }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.feed("bets")
			warned := func() bool {
				return slices.ContainsFunc(w.problems, func(p alert.Problem) bool { return p.Kind == alert.WAL && !p.Doubtful })
			}
			w.feeder.State = c.state
			ever := false
			for s := int64(0); s < 3600; s += 5 {
				w.feeder.RetainedBytes = new(c.retained(s))
				w.pass(5 * second)
				ever = ever || warned()
			}
			require.Equal(t, []bool{c.warns, c.warns}, []bool{ever, warned()})
			w.feeder.RetainedBytes = new(int64(0))
			w.pass(second)
			require.False(t, warned())
		})
	}
}

func TestHistoryIsBoundedAndKeepsPeaksAndTotals(t *testing.T) {
	var still, busy history
	now := time.Unix(1_800_000_000, 0)
	for i := range 2 * 86400 {
		now = now.Add(second)
		still.add(now, 0, 0)
		lag := time.Duration(i%7) * second
		if i == 100_000 {
			lag = hour
		}
		busy.add(now, lag, float64(i%3*100))
		require.LessOrEqual(t, len(busy), pointsMax)
	}
	require.Len(t, still.points(now), 2)
	points := busy.points(now)
	require.Equal(t, now.Add(-historyAge).UTC(), points[0].At)
	require.LessOrEqual(t, now.Sub(points[len(points)-12].At), minute)
	var peak, rows float64
	for i, p := range points[1:] {
		peak, rows = max(peak, p.LagSeconds), rows+p.Rate*p.At.Sub(points[i].At).Seconds()
	}
	require.InDelta(t, 3600, peak, 0)
	require.InEpsilon(t, 100*86400, rows, 0.01)
}

func TestRate(t *testing.T) {
	w := newWorld(t)
	def := w.create("bets", nil)
	w.pass(0)
	for range 30 {
		w.write(def, w.now, table.Change{})
	}
	w.pass(10 * second)
	require.InDelta(t, 3, w.expect(Fresh, 0, "").Rate, 0)
	points := w.monitor.History("RAW", "Bets")
	require.Equal(t, Point{At: w.now.UTC(), Rate: 3}, points[len(points)-1])
}

func TestWatchingAsksNothingOfTheLake(t *testing.T) {
	w := newWorld(t)
	w.feed("bets")
	w.create("plain", nil)
	w.restart()
	require.Len(t, w.monitor.Current(t.Context()).Tables, 2)
	before := w.requests.Load()
	for range 100 {
		w.pass(minute)
	}
	require.Equal(t, before, w.requests.Load())
}

func BenchmarkLook(b *testing.B) {
	w := newWorld(b)
	for i := range 3500 {
		w.feed(fmt.Sprint("t", i))
	}
	b.ReportAllocs()
	for b.Loop() {
		w.now = w.now.Add(5 * second)
		w.monitor.tick()
	}
}
