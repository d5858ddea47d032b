package delta

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/storage/blob/blobtest"
)

func (f *fixture) savepoints() (versions []int64) {
	objects, err := f.log.list(f.t.Context(), "", "")
	require.NoError(f.t, err)
	for _, s := range savepointsIn(objects) {
		versions = append(versions, s.version)
	}
	return versions
}

func (f *fixture) logStart() int64 {
	e, err := f.log.listLog(f.t.Context(), 0)
	require.NoError(f.t, err)
	return e.commits[0]
}

// TestRetentionMatchesItsRule runs a random history against the rule spelled out over every version.
func TestRetentionMatchesItsRule(t *testing.T) {
	for seed := range uint64(scale(2, 40)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func(durations ...time.Duration) time.Duration { return durations[random.IntN(len(durations))] }
			f := newFixture(t, plainSchema())
			retention := []time.Duration{week, 2 * day, time.Minute}[seed%3]
			states := []*State{f.log.State()}
			floor, saved := 0, []int{}
			superseded := func(version int) time.Time { return states[version+1].Time }
			age := func(version int) time.Duration { return f.now().Sub(superseded(version)) }
			for range 14 {
				interval := pick(time.Second, time.Minute, 3*time.Minute)
				for range random.IntN(900) {
					f.advance(interval)
					states = append(states, f.churn())
				}
				f.advance(pick(0, time.Minute, time.Hour, day))
				if random.IntN(3) == 0 {
					f.log = f.reopen()
				}
				f.vacuum(policy(retention, time.Hour))

				saved = slices.DeleteFunc(saved, func(version int) bool { return age(version) >= retention })
				for ; floor+1 < len(states); floor++ {
					if age(floor) < time.Hour || (age(floor) < retention && floor >= len(states)-1000) {
						break
					}
					sameDay := func(other int) bool { return superseded(other).YearDay() == superseded(floor).YearDay() }
					if age(floor) < retention && !slices.ContainsFunc(saved, sameDay) {
						saved = append(saved, floor)
					}
				}
				require.EqualValues(t, floor, f.logStart())
				require.Len(t, f.savepoints(), len(saved))
				kept := slices.Clone(states[floor:])
				for _, version := range slices.Concat(saved, []int{floor}) {
					s, err := f.log.At(t.Context(), int64(version))
					require.NoError(t, err)
					requireSame(t, states[version], s)
					kept = append(kept, s)
				}
				require.Equal(t, pathsOf(kept...), f.ownFiles())
			}
		})
	}
}

func TestGoneVersionNamesItsNeighbours(t *testing.T) {
	f := newFixture(t, plainSchema())
	f.churnEvery(10*time.Hour, 10) // of those within retention, 1, 2, 4, 7 and 9 are the first superseded on their days
	f.churnEvery(time.Second, versionsKept)
	f.advance(time.Hour)
	f.vacuum(policy(3*day+12*time.Hour, time.Hour))
	require.Equal(t, []int64{1, 2, 4, 7, 9}, f.savepoints())
	for version, want := range map[int64]string{
		0:  "version 0 is no longer kept: the nearest kept is 1",
		5:  "version 5 is no longer kept: the nearest kept are 4 and 7",
		10: "version 10 is no longer kept: the nearest kept are 9 and 11",
	} {
		_, err := f.log.At(t.Context(), version)
		require.ErrorIs(t, err, ErrGone)
		require.EqualError(t, err, want)
	}
}

func TestAgeCountsFromSupersession(t *testing.T) {
	f := newFixture(t, plainSchema())
	old := f.churn()
	f.advance(30 * day)
	f.commit(Commit{Remove: old.Files})
	f.advance(time.Hour - time.Millisecond)
	result := f.vacuum(policy(0, time.Hour))
	require.Equal(t, Vacuumed{Due: f.now().Add(time.Millisecond)}, result)
	f.advance(time.Millisecond)
	require.Equal(t, Vacuumed{Files: 1, Bytes: 4}, f.vacuum(policy(0, time.Hour)))
}

func TestIdleTableDrainsAndHoldsNothing(t *testing.T) {
	f := newFixture(t, plainSchema())
	f.churnEvery(5*time.Minute, 1300)
	runs := 0
	for due := f.now(); !due.IsZero(); runs++ {
		f.advance(due.Sub(f.now()))
		due = f.vacuum(policy(week, time.Hour)).Due
		require.True(t, due.IsZero() || due.After(f.now()))
		if f.now().Sub(f.log.State().Time) >= time.Hour {
			require.Nil(t, f.log.ledger)
			require.Empty(t, f.log.State().tombstones)
		}
	}
	require.Less(t, runs, idleRounds)
	require.Equal(t, pathsOf(f.log.State()), f.ownFiles())
	require.Equal(t, []string{checkpointPath(1300), commitPath(1300), hintPath}, f.paths(logFolder))
	require.Empty(t, f.savepoints())
}

func TestVacuumDoesNotRereadTheWindow(t *testing.T) {
	f := newFixture(t, plainSchema())
	f.churnEvery(5*time.Second, 1100)
	f.vacuum(policy(week, time.Hour))
	f.churnEvery(5*time.Second, 120)
	var reads atomic.Int64
	f.hook = func(op, _ string) blobtest.Fault {
		if op == "get" {
			reads.Add(1)
		}
		return blobtest.None
	}
	require.Equal(t, 3*120, f.vacuum(policy(week, time.Hour)).Files)
	require.Less(t, reads.Load(), int64(120+checkpointInterval))
}

func TestVacuumLeavesWhatIsHeldYoungOrForeign(t *testing.T) {
	f := newFixture(t, plainSchema())
	id := uuid.NewString()
	foreign := []string{
		"notes.txt", "part-00000-" + id + "-c000.snappy.parquet", "sub/part-" + id + ".parquet", "_tarn/mine.parquet",
		"_iceberg/v1.metadata.json", savepointFolder + "named-" + id + ".parquet", versionPrefix(0) + ".crc",
		"deletion_vector_" + id + ".bin.bak",
	}
	for _, path := range foreign {
		f.put(path, "theirs")
	}
	neighbour := root + "2/part-" + id + ".parquet"
	require.NoError(t, f.memory.Put(t.Context(), neighbour, strings.NewReader("theirs")))
	s := f.churn()
	held, abandoned := f.newFile(1), f.newFile(1)
	waiting := f.deleting(s.Files, 1)
	f.advance(2 * time.Hour)
	young := f.newFile(1)

	v := policy(0, time.Hour)
	v.Held = func() []string { return []string{held.Path} }
	require.Equal(t, Vacuumed{Files: 1, Bytes: 4, Due: f.now().Add(time.Hour)}, f.vacuum(v))
	require.NotContains(t, f.ownFiles(), abandoned.Path)
	require.Subset(t, f.ownFiles(), []string{held.Path, young.Path, waiting.Add[0].DV.Path()})

	s = f.commit(waiting)
	f.vacuum(Vacuum{})
	require.Equal(t, pathsOf(s), f.ownFiles())
	require.Subset(t, f.paths(""), foreign)
	_, err := f.memory.Get(t.Context(), neighbour)
	require.NoError(t, err)

	f.deleting(s.Files, 2)
	f.advance(stagedLife)
	require.Equal(t, 1, f.vacuum(Vacuum{}).Files, "a DV file that no commit ever takes")
}

func TestVacuumKeepsAFileThatCameBack(t *testing.T) {
	f := newFixture(t, plainSchema())
	files := f.commit(Commit{Add: []*File{f.newFile(1)}}).Files
	f.commit(Commit{Remove: files})
	f.commit(Commit{Add: files})
	f.vacuum(policy(week, time.Hour))
	f.advance(2 * week)
	f.commit(Commit{Remove: files})
	require.Zero(t, f.vacuum(policy(week, time.Hour)).Files)
	require.Equal(t, 1, f.vacuum(policy(0, 0)).Files)
}

func TestVacuumSeesCommitsThatItsLogHasNot(t *testing.T) {
	f := newFixture(t, plainSchema())
	behind := f.reopen()
	f.churnEvery(time.Second, 5)
	f.advance(day)
	_, err := behind.Vacuum(t.Context(), policy(0, 0))
	require.NoError(t, err)
	require.Subset(t, f.ownFiles(), pathsOf(f.log.State()))
	require.Zero(t, behind.State().Version)
}

func TestVacuumBesideCommitsAndReaders(t *testing.T) {
	f := newFixture(t, plainSchema())
	var writing sync.Mutex // stands in for holding the files of a commit in progress
	v := policy(0, 0)
	v.Held = func() []string {
		writing.Lock()
		defer writing.Unlock()
		return nil
	}
	var others errgroup.Group
	for range scale(100, 3000) {
		f.advance(5 * time.Minute)
		others.Go(func() error {
			_, err := f.log.Vacuum(t.Context(), v)
			return err
		})
		others.Go(func() error {
			_, err := Open(t.Context(), f.store, root, f.now)
			return err
		})
		for range 3 {
			writing.Lock()
			s := f.churn()
			writing.Unlock()
			require.Subset(t, f.ownFiles(), pathsOf(s))
		}
		require.NoError(t, others.Wait())
	}
	f.vacuum(v)
	require.Equal(t, pathsOf(f.reopen().State()), f.ownFiles())
}
