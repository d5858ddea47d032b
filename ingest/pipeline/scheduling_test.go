package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tarn/catalog"
	"tarn/ingest/jobs"
	"tarn/ingest/source"
	"tarn/ingest/spec"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
)

// silentStore takes the writes to tables whose names begin with "hung", and never answers.
type silentStore struct {
	blob.Store
	silent atomic.Bool
}

func (s *silentStore) Create(ctx context.Context, key string, body io.ReadSeeker) error {
	if s.silent.Load() && strings.HasPrefix(key, "raw/hung") {
		<-ctx.Done()
		return ctx.Err()
	}
	return s.Store.Create(ctx, key, body)
}

// silentLake restarts the server on a lake that can fall silent, with a scheduler that soon notices.
func (w *world) silentLake(patience time.Duration) *silentStore {
	store := &silentStore{Store: w.lake}
	w.lake, w.patience = store, patience
	w.restart()
	return store
}

// seed makes a topic with one row for each table.
func (w *world) seed(tables ...string) {
	for _, name := range tables {
		w.topic("pg.public."+name, 1)
		w.produce("pg.public."+name, upsert(1, "a", 10))
	}
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func (w *world) tableStatus(name string) (spec.TableStatus, spec.Progress) {
	feeder := w.manager.Feeders()[0]
	if at := slices.IndexFunc(feeder.Tables, func(t spec.TableStatus) bool { return t.Table == name }); at >= 0 {
		return feeder.Tables[at], feeder.Progress[at]
	}
	return spec.TableStatus{}, spec.Progress{}
}

func (w *world) commits(name string, rows ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprint(name, " holds ", rows), func() bool {
		opened := w.table(name)
		return opened != nil && slices.Equal(sorted(rows), w.rows(opened.Committed()))
	})
}

// runs returns what the scheduled runs that have ended said.
func (w *world) runs() (details []string) {
	for _, record := range w.jobs.History() {
		if record.Kind == "run" && record.State == jobs.Done {
			details = append(details, record.Detail)
		}
	}
	return details
}

func (w *world) dueAfterARun(table string) (due time.Time) {
	w.eventually("a run", func() bool {
		ran := len(w.runs()) > 0
		_, progress := w.tableStatus(table)
		due = progress.Due
		return ran && due.After(time.Now())
	})
	return due
}

func TestAScheduleKeepsItsTimeThroughRestartsAndMakesUpOneRun(t *testing.T) {
	w := newWorld(t)
	w.seed("items")
	w.put(mirror(options{"schedule": "1h"}))
	due := w.dueAfterARun("items")
	require.WithinDuration(t, time.Now().Add(time.Hour), due, patience)
	w.holds("items", "1 a")
	require.Contains(t, w.reaches(spec.Idle).Note, "next run at "+due.UTC().Format(time.DateTime))

	w.produce(items, upsert(1, "b", 11))
	w.restart()
	w.eventually("the same due time", func() bool {
		_, progress := w.tableStatus("items")
		return progress.Due.Equal(due)
	})
	require.Empty(t, w.runs())
	w.holds("items", "1 a")

	w.stop()
	w.ahead.Store(int64(5 * time.Hour))
	w.start()
	require.WithinDuration(t, time.Now().Add(6*time.Hour), w.dueAfterARun("items"), patience)
	require.Equal(t, []string{"1 in step"}, w.runs())
	w.holds("items", "1 b")

	w.drop("p")
	left, err := w.lake.List(t.Context(), "_tarn/schedules/", "")
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestACronLineWaitsForItsTimeAndAPauseHoldsItsRun(t *testing.T) {
	w := newWorld(t)
	w.seed("items", "live")
	def := mirror(options{"schedule": "@yearly"})
	def.Tables = map[string]catalog.PipelineTable{"live": {Options: options{"mode": "continuous"}}}
	w.put(def)
	w.shows("live", "1 a")
	w.eventually("the due time", func() bool {
		_, progress := w.tableStatus("items")
		return progress.Due.YearDay() == 1 && !progress.Due.IsZero()
	})
	def.Paused = true
	w.put(def)
	w.stop()
	w.ahead.Store(int64(367 * 24 * time.Hour))
	w.start()
	require.Equal(t, spec.Paused, w.status().State)
	require.Nil(t, w.table("items"))

	def.Paused = false
	w.put(def)
	w.commits("items", "1 a")
}

func TestScheduledRunsGoOnBesideAHungTableWhichStaysDue(t *testing.T) {
	w := newWorld(t)
	lake := w.silentLake(2 * time.Second)
	w.seed("items", "hung")
	w.put(mirror(options{"schedule": "1s"}))
	w.commits("hung", "1 a")

	lake.silent.Store(true)
	w.produce("pg.public.hung", upsert(1, "b", 11))
	w.eventually("the hang shows", func() bool {
		status, _ := w.tableStatus("hung")
		return status.State == spec.Retrying
	})
	_, before := w.tableStatus("hung")
	for i, value := range []string{"b", "c"} {
		w.produce(items, upsert(1, value, 11+i))
		w.commits("items", "1 "+value)
	}
	_, after := w.tableStatus("hung")
	_, healthy := w.tableStatus("items")
	require.Equal(t, before.Due, after.Due)
	require.True(t, healthy.Due.After(after.Due))

	lake.silent.Store(false)
	w.commits("hung", "1 b")
}

func TestHungTablesAreRestartedAndDoNotStopTheirNeighbours(t *testing.T) {
	w := newWorld(t)
	lake := w.silentLake(3 * time.Second)
	hung := numbered("hung", 6)
	w.seed(append(hung, "items")...)
	w.put(mirror(options{"commit_interval": "10ms", "concurrency": "2"}))
	w.sync()

	lake.silent.Store(true)
	for _, name := range hung {
		w.produce("pg.public."+name, upsert(1, "b", 11))
	}
	w.eventually("a restart", func() bool { return w.status().Restarts > 0 })
	require.Contains(t, w.reaches(spec.Retrying).LastError, "made no progress")
	w.produce(items, upsert(1, "b", 11))
	w.commits("items", "1 b")

	lake.silent.Store(false)
	for _, name := range hung {
		w.commits(name, "1 b")
	}
	w.reaches(spec.Running)
}

func TestBackloggedTablesThatHangLeaveRoomForAQuietOne(t *testing.T) {
	w := newWorld(t)
	hung := numbered("hung", 12)
	w.seed(append(hung, "items")...)
	w.put(mirror(options{"size": "large"}))
	w.sync()

	// A statement's hold keeps each table from applying anything.
	producer := w.client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(100_000))
	filler := upsert(2, strings.Repeat("x", 50_000), 11)
	for _, name := range hung {
		hold, err := w.table(name).Hold(t.Context())
		require.NoError(t, err)
		defer hold.Release()
		for range 160 {
			producer.Produce(t.Context(), record("pg.public."+name, 0, filler), nil)
		}
		require.NoError(t, producer.Flush(t.Context()))
	}
	w.eventually("a full buffer", func() bool { return w.budget.Used() > 32<<20 })
	for i := range 3 {
		w.produce(items, upsert(1, fmt.Sprint(i), 11+i))
		w.shows("items", fmt.Sprint("1 ", i))
	}
	require.Less(t, w.budget.Used(), int64(64<<20))
	require.Zero(t, w.status().Restarts)
}

func TestAGroupsLowestConcurrencyHoldsAcrossPipelines(t *testing.T) {
	w := newWorld(t)
	w.patience = time.Hour // so that no commit counts as stuck
	w.restart()
	tables := slices.Concat(numbered("a", 4), numbered("b", 4))
	w.seed(tables...)
	w.put(mirror(options{"topics": "pg.public.a*", "group": "narrow", "concurrency": "5", "commit_interval": "10ms"}))
	other := mirror(options{"topics": "pg.public.b*", "group": "Narrow", "concurrency": "2", "commit_interval": "10ms"})
	other.Name = "q"
	w.put(other)
	for _, name := range tables {
		w.commits(name, "1 a")
	}

	var committing atomic.Int64
	proceed := make(chan struct{})
	w.inject(func(op, key string) blobtest.Fault {
		if op == "create" && strings.Contains(key, "_delta_log") {
			committing.Add(1)
			<-proceed
		}
		return blobtest.None
	})
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	for _, name := range tables {
		w.produce("pg.public."+name, upsert(1, "b", 11))
	}
	w.eventually("all want to commit", func() bool {
		return committing.Load() >= 2 && !slices.ContainsFunc(w.manager.Feeders(), func(feeder spec.Feeder) bool {
			return slices.ContainsFunc(feeder.Progress, func(p spec.Progress) bool { return !p.Committing })
		})
	})
	require.EqualValues(t, 2, committing.Load())
	release()
	for _, name := range tables {
		w.commits(name, "1 b")
	}
}

func TestAutoSizeFollowsTheRate(t *testing.T) {
	w := newWorld(t)
	w.seed("items", "quiet", "fixed")
	def := mirror(nil)
	def.Tables = map[string]catalog.PipelineTable{"fixed": {Options: options{"size": "large"}}}
	w.put(def)
	w.sync()
	var lines []string
	for i := range 5000 {
		lines = append(lines, upsert(i, "a", 11+i))
	}
	w.produce(items, lines...)
	w.sync()
	for name, want := range map[string]source.Size{"items": source.Medium, "quiet": source.Small, "fixed": source.Large} {
		w.eventually(name+" is "+want.String(), func() bool {
			status, _ := w.tableStatus(name)
			return status.Size == want
		})
	}
	w.eventually("it is small again", func() bool {
		status, _ := w.tableStatus("items")
		return status.Size == source.Small
	})
}

func TestAlteringOneTableLeavesTheOthersAlone(t *testing.T) {
	w := newWorld(t)
	w.seed("items", "other")
	def := mirror(options{"commit_interval": "1h"})
	w.put(def)
	w.shows("items", "1 a")
	w.shows("other", "1 a")
	var asked atomic.Int64
	w.inject(func(_, key string) blobtest.Fault {
		if strings.HasPrefix(key, "raw/other") {
			asked.Add(1)
		}
		return blobtest.None
	})

	def.Tables = map[string]catalog.PipelineTable{"items": {Paused: true}}
	w.put(def)
	w.holds("items", "1 a")
	w.produce(items, upsert(1, "b", 11))
	status, _ := w.tableStatus("items")
	require.Equal(t, spec.Paused, status.State)

	def.Tables = map[string]catalog.PipelineTable{"items": {Options: options{"commit_interval": "10ms"}}}
	w.put(def)
	w.commits("items", "1 b")
	require.Zero(t, asked.Load(), "a restart would have committed it")
}

func TestASyncOutlastsChangesToItsTables(t *testing.T) {
	w := newWorld(t)
	w.seed("items", "other")
	def := mirror(nil)
	w.put(def)
	for i := range 20 {
		w.produce(items, upsert(1, fmt.Sprint(i), 11+i))
		synced := make(chan error, 1)
		go func() {
			_, err := w.manager.Sync(t.Context(), "p")
			synced <- err
		}()
		def.Tables = map[string]catalog.PipelineTable{"items": {Options: options{"commit_interval": fmt.Sprint(i+1, "h")}}}
		w.put(def)
		require.NoError(t, <-synced)
		w.holds("items", fmt.Sprint("1 ", i))
	}
}

func TestShutdownEndsAlthoughACommitNeverReturns(t *testing.T) {
	w := newWorld(t)
	w.seed("items", "hung")
	w.put(mirror(options{"commit_interval": "1h"}))
	w.shows("items", "1 a")
	w.shows("hung", "1 a")
	never := make(chan struct{})
	defer close(never)
	w.inject(func(op, key string) blobtest.Fault {
		if op == "create" && strings.HasPrefix(key, "raw/hung") && strings.Contains(key, "_delta_log") {
			<-never
			return blobtest.FailBefore
		}
		return blobtest.None
	})
	ctx, giveUp := context.WithCancel(t.Context())
	closed, manager := make(chan error), w.manager
	w.manager = nil
	go func() { closed <- manager.Close(ctx) }()
	w.commits("items", "1 a")
	giveUp()
	require.ErrorContains(t, <-closed, "raw.hung: its last commit did not end in time")
	require.NoError(t, w.jobs.Close(t.Context()))
}

func TestAFetchThatIsNeverAnsweredIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	w.seed("items")
	w.put(mirror(nil))
	w.shows("items", "1 a")
	swallowed := make(chan struct{})
	w.cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(swallowed)
		return nil, nil, true
	})
	<-swallowed
	w.produce(items, upsert(1, "b", 11))
	w.shows("items", "1 b")
}
