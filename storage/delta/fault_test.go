package delta

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/blob/blobtest"
)

// eachFault runs an action on copies of a table, failing each of its store
// operations in turn: before and after the effect, once and for good. Then it checks the copy.
func eachFault(t *testing.T, original *fixture, act func(f *fixture) error, check func(f *fixture, err error)) {
	for _, fault := range []blobtest.Fault{blobtest.FailBefore, blobtest.FailAfter} {
		for _, crash := range []bool{false, true} {
			for at, reached := int64(1), true; reached; at++ {
				reached = false
				t.Run(fmt.Sprintf("fault %d at %d crash %t", fault, at, crash), func(t *testing.T) {
					f := original.clone()
					f.t = t
					var operations atomic.Int64
					f.hook = func(string, string) blobtest.Fault {
						switch n := operations.Add(1); {
						case n == at:
							return fault
						case n > at && crash:
							return blobtest.FailBefore
						}
						return blobtest.None
					}
					err := act(f)
					f.hook, reached = nil, operations.Load() >= at
					if err != nil {
						require.ErrorIs(t, err, blobtest.ErrInjected)
					}
					if crash {
						f.log = f.reopen()
					}
					check(f, err)
				})
			}
		}
	}
}

// requireSound checks that every version that the table offers is whole, and
// that an outside reader who starts from any checkpoint, or the hint, meets no gap.
func requireSound(f *fixture) {
	t, l := f.t, f.reopen()
	newest, files := l.State().Version, f.ownFiles()
	for version := range newest + 1 {
		s, err := l.At(t.Context(), version)
		if !errors.Is(err, ErrGone) {
			require.NoError(t, err)
			require.Subset(t, files, pathsOf(s))
		}
	}
	e, err := l.listLog(t.Context(), 0)
	require.NoError(t, err)
	starts := slices.Clone(e.checkpoints)
	if e.commits[0] == 0 {
		starts = append(starts, 0)
	}
	for version := slices.Min(starts); version <= newest; version++ {
		require.Contains(t, e.commits, version)
	}
	hinted, err := l.readHint(t.Context())
	require.NoError(t, err)
	require.True(t, hinted < 0 || slices.Contains(e.checkpoints, hinted))
}

func TestCommitUnderFaults(t *testing.T) {
	original := newFixture(t, plainSchema())
	original.churnEvery(time.Second, checkpointInterval-1)
	original.vacuum(policy(5*time.Second, 0))
	before := original.log.State()
	eachFault(t, original, func(f *fixture) error {
		f.log.checkpointed = 0 // so that this commit is due a checkpoint
		dvs, err := f.log.WriteDVs(t.Context(), [][]uint64{bitmap(5)})
		if err != nil {
			return err
		}
		changed := *before.Files[0]
		changed.DV = dvs[0]
		_, err = f.log.Commit(t.Context(), Commit{
			Remove: before.Files[:1], Add: []*File{&changed, f.newFile(1)}, Domains: map[string]string{"offset": "new"},
		})
		return err
	}, func(f *fixture, failure error) {
		f.vacuum(policy(0, 0))
		s, err := f.log.Refresh(f.t.Context())
		require.NoError(f.t, err)
		if failure != nil && s.Version == before.Version {
			requireSame(f.t, before, s)
		} else {
			require.Equal(f.t, before.Version+1, s.Version)
			require.Equal(f.t, "new", s.Domains["offset"])
			deleted, err := f.log.ReadDVs(f.t.Context(), s.Files)
			require.NoError(f.t, err)
			require.Equal(f.t, []uint64{1 << 5, 0}, deleted[0])
		}
		requireSound(f)
		s = f.churn()
		f.vacuum(policy(0, 0))
		require.Equal(f.t, pathsOf(s), f.ownFiles())
	})
}

func TestFailedCheckpointIsTriedAgain(t *testing.T) {
	f := newFixture(t, plainSchema())
	f.hook = func(_, key string) blobtest.Fault {
		if strings.HasSuffix(key, checkpointPath(checkpointInterval)) {
			return blobtest.FailBefore
		}
		return blobtest.None
	}
	f.churnEvery(time.Second, checkpointInterval+5)
	e, err := f.log.listLog(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, []int64{checkpointInterval + 1}, e.checkpoints)
}

func TestCommitThatLandsLateKeepsItsFiles(t *testing.T) {
	f := newFixture(t, plainSchema())
	c := f.deleting(f.churn().Files, 1)
	c.Add = append(c.Add, f.newFile(1))
	delayed, _, err := prepare(f.log.State(), c, f.now())
	require.NoError(t, err)
	f.hook = func(op, _ string) blobtest.Fault {
		if op == "create" {
			return blobtest.FailBefore
		}
		return blobtest.None
	}
	_, err = f.log.Commit(t.Context(), c)
	require.ErrorContains(t, err, "outcome unknown")
	f.hook = nil
	f.vacuum(policy(0, 0))
	f.put(commitPath(2), string(delayed))
	requireSound(f)
}

func TestVacuumUnderFaults(t *testing.T) {
	original := newFixture(t, plainSchema())
	for range 2 {
		original.churnEvery(time.Hour, 2)
		require.NoError(t, original.log.checkpoint(t.Context(), original.log.State()))
	}
	original.churnEvery(time.Hour, 3)
	v := policy(90*time.Minute, time.Hour)
	clean := original.clone()
	clean.vacuum(v)
	require.EqualValues(t, 5, clean.logStart())
	eachFault(t, original, func(f *fixture) error {
		_, err := f.log.Vacuum(t.Context(), v)
		return err
	}, func(f *fixture, _ error) {
		requireSound(f)
		f.vacuum(v)
		require.Equal(f.t, clean.paths(""), f.paths(""))
	})
}

func TestSavepointIsDurableBeforeItsVersionGoes(t *testing.T) {
	original := newFixture(t, plainSchema())
	first := original.churn()
	original.advance(day)
	original.commit(Commit{Remove: first.Files})
	for range versionsKept {
		original.commit(Commit{})
	}
	original.advance(2 * time.Hour)
	for _, fault := range []blobtest.Fault{blobtest.FailBefore, blobtest.FailAfter} {
		f := original.clone()
		f.hook = func(op, key string) blobtest.Fault {
			if op == "create" && strings.Contains(key, savepointFolder) {
				return fault
			}
			return blobtest.None
		}
		_, err := f.log.Vacuum(t.Context(), policy(day, time.Hour))
		require.ErrorIs(t, err, blobtest.ErrInjected)
		require.Zero(t, f.logStart())
		f.hook = nil
		f.vacuum(policy(day, time.Hour))
		require.Equal(t, []int64{1}, f.savepoints())
		require.Subset(t, f.ownFiles(), pathsOf(first))
	}
}
