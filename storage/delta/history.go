package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"tarn/storage/batch"
)

// ErrGone means that a version has passed out of retention.
var ErrGone = errors.New("no longer kept")

// timeLayout is how errors give a commit's time.
const timeLayout = "2006-01-02 15:04:05.000 MST"

// kept lists the log, and returns the oldest version from which it can be read up to newest.
func (l *Log) kept(ctx context.Context, newest int64) (e entries, oldest int64, err error) {
	if e, err = l.listLog(ctx, 0); err != nil {
		return e, 0, err
	}
	oldest, err = e.oldest(newest)
	return e, max(oldest, l.holds.oldest()), err
}

// CheckExists refuses a version that has not been committed.
func (l *Log) CheckExists(version int64) error {
	if newest := l.State().Version; version < 0 || version > newest {
		return fmt.Errorf("version %d does not exist: the newest is %d", version, newest)
	}
	return nil
}

// At returns an earlier version, from the log or from a savepoint. It holds no
// file against Vacuum. For a version that is gone, the error wraps ErrGone and
// names the nearest ones kept.
func (l *Log) At(ctx context.Context, version int64) (*State, error) {
	s, _, err := l.at(ctx, version)
	return s, err
}

func (l *Log) at(ctx context.Context, version int64) (s *State, saved bool, err error) {
	if err := l.CheckExists(version); err != nil {
		return nil, false, err
	}
	current := l.State()
	if version == current.Version {
		return current, false, nil
	}
	s, err = againIfTrimmed(func() (*State, error) {
		e, oldest, err := l.kept(ctx, current.Version)
		if err != nil {
			return nil, err
		}
		if saved = version < oldest; saved {
			return l.atSavepoint(ctx, version, oldest)
		}
		return l.load(ctx, emptyState(), e, version)
	})
	return s, saved, err
}

// Keep is At, and Vacuum leaves the version's rows until release is called.
func (l *Log) Keep(ctx context.Context, version int64) (s *State, release func(), err error) {
	release = l.holds.take(&hold{version: version})
	s, saved, err := l.at(ctx, version)
	if err == nil && saved {
		// Vacuum deletes a savepoint before it looks at the holds, so one that is still there now is safe.
		defer release()
		release = l.holds.take(&hold{version: version, paths: s.filePaths(nil)})
		_, err = l.At(ctx, version)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return s, release, nil
}

// KeepFrom returns the version before first. Until release is called, Vacuum leaves
// that one and all that follow it.
func (l *Log) KeepFrom(ctx context.Context, first int64) (before *State, release func(), err error) {
	release = l.holds.take(&hold{version: first - 1})
	before, err = againIfTrimmed(func() (*State, error) {
		e, oldest, err := l.kept(ctx, l.State().Version)
		if err != nil {
			return nil, err
		}
		if first == 0 && oldest == 0 { // only another engine's table has rows in it
			return l.beforeFirst(ctx, e)
		}
		if first <= oldest {
			return nil, fmt.Errorf("the changes of version %d are %w: the nearest kept are those from %d on", first, ErrGone, oldest+1)
		}
		return l.load(ctx, emptyState(), e, first-1)
	})
	if err != nil {
		release()
		return nil, nil, err
	}
	return before, release, nil
}

// beforeFirst returns a table with no rows and the columns of version 0.
func (l *Log) beforeFirst(ctx context.Context, e entries) (*State, error) {
	s, err := l.load(ctx, emptyState(), e, 0)
	if err != nil {
		return nil, err
	}
	s.Version, s.Files = -1, nil
	return s, nil
}

// Walk visits each version after s, up to the last, with the one before it and whether its commit did more than move rows between files.
func (l *Log) Walk(ctx context.Context, s *State, last int64, visit func(before, after *State, dataChange bool) error) error {
	return l.eachCommit(ctx, s.Version+1, last, false, func(version int64, actions []action) (err error) {
		before, r := s, newReplay(s)
		if err := l.replayCommit(ctx, r, version, actions); err != nil {
			return err
		}
		if s, err = l.finish(ctx, r); err != nil {
			return err
		}
		return visit(before, s, slices.ContainsFunc(actions, func(a action) bool {
			return (a.Add != nil && a.Add.DataChange) || (a.Remove != nil && a.Remove.DataChange)
		}))
	})
}

// Schemas returns each schema that the table had, from s up to a version.
func (l *Log) Schemas(ctx context.Context, s *State, last int64) ([]*batch.Schema, error) {
	schemas, p := []*batch.Schema{s.Metadata.Schema}, s.protocol
	err := l.eachCommit(ctx, s.Version+1, last, true, func(_ int64, actions []action) error {
		var changed *metaData
		for _, a := range actions {
			p, changed = cmp.Or(a.Protocol, p), cmp.Or(a.MetaData, changed)
		}
		if changed == nil {
			return nil
		}
		decode := decodeMetadata
		if l.Foreign() {
			decode = l.decodeForeignMetadata
		}
		m, err := decode(p, changed)
		schemas = append(schemas, m.Schema)
		return err
	})
	return schemas, err
}

// ErrTooEarly means that a table had not been created at some time.
var ErrTooEarly = errors.New("the table did not exist yet")

// VersionAt returns the version that was the newest at a time.
func (l *Log) VersionAt(ctx context.Context, at time.Time) (int64, error) {
	current := l.State()
	if !at.Before(current.Time) {
		return current.Version, nil
	}
	return againIfTrimmed(func() (int64, error) {
		_, oldest, err := l.kept(ctx, current.Version)
		if err != nil {
			return 0, err
		}
		later := current.Time // of the first version after at
		earlier := sort.Search(int(current.Version-oldest), func(i int) bool {
			actions, failure := l.readCommit(ctx, oldest+int64(i), true)
			millis, undated := l.timeOf(ctx, oldest+int64(i), actions)
			committed := time.UnixMilli(millis).UTC()
			if err = cmp.Or(err, failure, undated); committed.After(at) {
				later = committed
			}
			return committed.After(at)
		})
		switch {
		case err != nil || earlier > 0:
			return oldest + int64(earlier) - 1, err
		case oldest == 0:
			return 0, fmt.Errorf("at %s %w: it was created at %s", at.UTC().Format(timeLayout), ErrTooEarly, later.Format(timeLayout))
		}
		return l.savedVersionAt(ctx, at, Savepoint{Version: oldest, Time: later})
	})
}

// Entry describes one commit.
type Entry struct {
	Version   int64
	Time      time.Time
	Operation string
}

// Timeline returns the commits that are in the log, oldest first. The caller must not change them.
// Each is read once, as the log remembers them from then on.
func (l *Log) Timeline(ctx context.Context) ([]Entry, error) {
	newest := l.State().Version
	return againIfTrimmed(func() ([]Entry, error) {
		e, oldest, err := l.kept(ctx, newest)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(e.commits, oldest) { // its checkpoint is all that another engine kept
			oldest++
		}
		var timeline []Entry
		if known := l.timeline.Load(); known != nil {
			timeline = slices.DeleteFunc(slices.Clone(*known), func(e Entry) bool { return e.Version < oldest })
		}
		if len(timeline) > 0 && timeline[0].Version > oldest {
			timeline = nil
		}
		err = l.eachCommit(ctx, oldest+int64(len(timeline)), newest, true, func(version int64, actions []action) error {
			millis, err := l.timeOf(ctx, version, actions)
			timeline = append(timeline, Entry{Version: version, Time: time.UnixMilli(millis).UTC(), Operation: infoOf(actions).Operation})
			return err
		})
		if err != nil {
			return nil, err
		}
		l.timeline.Store(&timeline)
		return timeline, nil
	})
}
