package delta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tarn/storage/blob"
	"tarn/storage/checksum"
)

// Auditor hears what Audit finds. Paths are relative to the table's root.
type Auditor struct {
	// Fault may hear of a file more than once.
	Fault func(path string, problem error)
	// Version gets each kept version that can be read, for the sake of its data and state files.
	Version func(*State)
}

// Audit reads a table's whole log, its savepoints, records and deletion vectors, and goes on past damage. It writes nothing.
func Audit(ctx context.Context, s blob.Store, root string, auditor Auditor) error {
	l, err := newLog(s, root, time.Now)
	if err != nil {
		return err
	}
	objects, err := l.list(ctx, "", "")
	if err != nil {
		return err
	}
	a := &audit{Auditor: auditor, log: l, entries: logEntries(objects), vectors: map[DV]bool{}}
	first, last := a.checkLog(ctx)
	a.replay(ctx, first, last)
	for _, saved := range savepointsIn(objects) {
		if state, err := l.readSavepoint(ctx, saved); a.passes(saved.path(), err) {
			a.visit(ctx, state)
		}
	}
	for _, object := range objects {
		if path := object.Key; strings.HasPrefix(path, "_tarn/") && strings.HasSuffix(path, ".json") {
			a.passes(path, checksum.VerifyRecord(s.Get(ctx, l.key(path))))
		}
	}
	return ctx.Err()
}

type audit struct {
	Auditor
	log     *Log
	entries entries
	vectors map[DV]bool // those that have been read
	faults  int
}

func (a *audit) passes(path string, err error) bool {
	if err != nil {
		a.faults++
		a.Fault(path, err)
	}
	return err == nil
}

// checkLog reads each file of the log by itself, and returns the versions that it should reach.
// Trimming deletes what a replay starts from before any commit, so no crash leaves a gap after a start.
func (a *audit) checkLog(ctx context.Context) (first, last int64) {
	e, rows := a.entries, map[int64]int{}
	if !slices.Contains(e.commits, 0) && len(e.checkpoints) > 0 {
		first = e.checkpoints[0]
	}
	last = max(highest(e.commits, math.MaxInt64), highest(e.checkpoints, math.MaxInt64), 0)
	for _, version := range e.checkpoints {
		actions, _, err := a.log.readSnapshot(ctx, checkpointPath(version))
		if a.passes(checkpointPath(version), err) {
			rows[version] = len(actions)
		}
	}
	next := first
	for _, version := range append(slices.Clone(e.commits), last+1) {
		if version < first {
			continue
		}
		if version > next {
			a.passes(commitPath(next), fmt.Errorf("the log lacks versions %d to %d", next, version-1))
		}
		if next = version + 1; version <= last {
			_, err := a.log.readActions(ctx, commitPath(version), true)
			a.passes(commitPath(version), err)
		}
	}
	a.passes(hintPath, a.checkHint(ctx, rows))
	return first, last
}

// checkHint serves other engines, since tarn does without a hint that is wrong.
func (a *audit) checkHint(ctx context.Context, rows map[int64]int) error {
	data, err := a.log.store.Get(ctx, a.log.key(hintPath))
	if errors.Is(err, blob.ErrNotFound) {
		return nil
	}
	var h hint
	if err == nil {
		err = json.Unmarshal(data, &h)
	}
	if count, read := rows[h.Version]; err == nil && (!slices.Contains(a.entries.checkpoints, h.Version) || read && count != h.Size) {
		return fmt.Errorf("there is no checkpoint of version %d with %d rows", h.Version, h.Size)
	}
	return err
}

// replay visits the versions of the log. One that fails is a fault only if no other fault explains it.
func (a *audit) replay(ctx context.Context, first, last int64) {
	explained := a.faults > 0
	var state *State
	for version := first; version <= last && ctx.Err() == nil; version++ {
		var err error
		if state == nil {
			state, err = a.log.load(ctx, emptyState(), a.entries, version)
		} else {
			err = a.log.Walk(ctx, state, version, func(_, after *State, _ bool) error { state = after; return nil })
		}
		if err == nil {
			a.visit(ctx, state)
		} else if state = nil; !explained && (version == last || !errors.Is(err, ErrIntruded)) {
			explained = !a.passes(commitPath(version), err)
		}
	}
}

func (a *audit) visit(ctx context.Context, s *State) {
	unread := map[string][]*File{}
	for _, f := range s.Files {
		if path := f.DV.Path(); path != "" && !a.vectors[f.DV] {
			a.vectors[f.DV], unread[path] = true, append(unread[path], f)
		}
	}
	for path, files := range unread {
		_, err := a.log.ReadDVs(ctx, files)
		var head []byte
		if err == nil {
			head, err = a.log.readRange(ctx, path, 0, 1)
		}
		if err == nil && head[0] != dvFileVersion {
			err = errors.New("its first byte is wrong")
		}
		a.passes(path, err)
	}
	a.Version(s)
}
