package hudi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"tarn/storage/blob"
	"tarn/storage/memory"
	"tarn/storage/table"
)

// Mirror is the copy of the table under Root, in Hudi's table version 6. docs/storage-format.md describes what is stored.
//
// Each data file has a file group, which gets a new slice when the file's live rows change. The group of a file
// that is gone takes a new file's rows, or else an empty slice, so no replacecommit is needed. A commit is written
// last and lists every group, and the files of an instant that has none are deleted before the next one starts.
type Mirror struct {
	Files  *blob.Files
	Budget *memory.Budget
	Root   string
}

// MirrorVersion describes one commit of a mirror.
type MirrorVersion struct {
	// Source is the version of tarn's table that it shows.
	Source int64 `json:"version"`
	// Columns are those of its files, Hudi's own first.
	Columns []MirrorColumn `json:"columns"`
	Groups  []mirrorGroup  `json:"groups"`

	// Written is when the commit was. Superseded reports that files are kept for earlier ones.
	Written    time.Time `json:"-"`
	Superseded bool      `json:"-"`
}

// mirrorGroup is a file group with its newest slice.
type mirrorGroup struct {
	ID      string `json:"id"`
	Instant string `json:"instant"`
	// File and Fingerprint say whose live rows it holds, and Since when it first held them. An empty group has none.
	File        string `json:"file,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	Since       string `json:"since,omitempty"`
}

func (g mirrorGroup) name() string { return g.ID + "_0-0-0_" + g.Instant + ".parquet" }

type mirrorCommit struct {
	Stats     map[string][]writeStat `json:"partitionToWriteStats"`
	Compacted bool                   `json:"compacted"`
	Extra     struct {
		Schema string `json:"schema"`
		State  string `json:"tarn.state"`
	} `json:"extraMetadata"`
	Operation string `json:"operationType"`
}

type writeStat struct {
	FileID    string `json:"fileId"`
	Path      string `json:"path"`
	Partition string `json:"partitionPath"`
	Previous  string `json:"prevCommit"`
	Writes    int    `json:"numWrites"`
	Inserts   int    `json:"numInserts"`
	Bytes     int64  `json:"totalWriteBytes"`
	Size      int64  `json:"fileSizeInBytes"`
}

// mirrorFolder does not end in the underscore that keeps other engines' vacuum away, as Hadoop takes such a path for hidden.
const mirrorFolder = "/_hudi/table"

func (m Mirror) store() blob.Store { return m.Files.Store() }

func (m Mirror) key(name string) string { return m.Root + mirrorFolder + "/" + name }

// Location returns the URI that readers open.
func (m Mirror) Location() string { return blob.URI(m.store(), m.Root+mirrorFolder) }

func (m Mirror) put(ctx context.Context, name, content string) error {
	return m.store().Put(ctx, m.key(name), bytes.NewReader([]byte(content)))
}

// Current returns the newest commit. The error wraps blob.ErrNotFound if there is none.
func (m Mirror) Current(ctx context.Context) (*MirrorVersion, error) {
	found, err := m.list(ctx)
	if err != nil {
		return nil, err
	}
	return m.newest(ctx, found)
}

func (m Mirror) newest(ctx context.Context, found mirrorListing) (*MirrorVersion, error) {
	if !found.whole || len(found.commits) == 0 {
		return nil, fmt.Errorf("%s: %w", m.Location(), blob.ErrNotFound)
	}
	last := found.commits[len(found.commits)-1]
	v, err := m.readCommit(ctx, last)
	if err == nil {
		v.Written, v.Superseded = last.Modified, len(found.commits) > 1
	}
	return v, err
}

func (m Mirror) readCommit(ctx context.Context, file mirrorFile) (*MirrorVersion, error) {
	data, err := m.store().Get(ctx, file.Key)
	if err != nil {
		return nil, err
	}
	commit, v := mirrorCommit{}, new(MirrorVersion)
	if json.Unmarshal(data, &commit) != nil || json.Unmarshal([]byte(commit.Extra.State), v) != nil {
		return nil, fmt.Errorf("%s was written by another engine, which must only read: set publish = 'none' and then 'hudi' to start again", m.store().URL(file.Key))
	}
	return v, nil
}

// Publish makes the mirror show a committed, pinned snapshot that has columns, or with nil leaves it showing what it
// does. It removes what only commits superseded before the cutoff need, and what a crash left. The names are the table's.
func (m Mirror) Publish(ctx context.Context, database, name string, source *table.Snapshot, now, cutoff time.Time) (*MirrorVersion, error) {
	found, err := m.list(ctx)
	if err != nil {
		return nil, err
	}
	current, err := m.newest(ctx, found)
	if errors.Is(err, blob.ErrNotFound) && source != nil {
		current, err = new(MirrorVersion), m.Remove(ctx) // what an unfinished removal or first commit left
	} else if err == nil {
		err = m.rollBack(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	if source != nil {
		layout := mirrorLayoutOf(source.Schema)
		if err := m.writeProperties(ctx, layout.properties(database, name)); err != nil {
			return nil, err
		}
		if err := m.write(ctx, found.instantAfter(now), current, layout, source); err != nil {
			return nil, err
		}
	}
	return m.trim(ctx, cutoff)
}

func (m Mirror) writeProperties(ctx context.Context, text string) error {
	stored, err := m.store().Get(ctx, m.key(mirrorProperties))
	if errors.Is(err, blob.ErrNotFound) || err == nil && string(stored) != text {
		return m.put(ctx, mirrorProperties, text)
	}
	return err
}

// mirrorSlice is a slice that a commit writes. Its part has no key if it is to be empty.
type mirrorSlice struct {
	mirrorGroup
	place    int // among the groups
	previous string
	part     table.Part
}

// planSlices returns every group as it is after an instant, and the slices that the instant must write.
func planSlices(instant string, before []mirrorGroup, parts []table.Part, all bool) (groups []mirrorGroup, due []mirrorSlice) {
	live, placed := map[string]table.Part{}, map[string]bool{}
	for _, part := range parts {
		live[part.Key] = part
	}
	for _, g := range before {
		placed[g.File] = true
	}
	unplaced := slices.DeleteFunc(slices.Clone(parts), func(part table.Part) bool { return placed[part.Key] })
	// An empty table has one group, from which readers learn its columns.
	for i := 0; i < max(len(before), 1) || len(unplaced) > 0; i++ {
		s := mirrorSlice{mirrorGroup: mirrorGroup{ID: uuid.NewString() + "-0"}, place: i, previous: "null"}
		if i < len(before) {
			s.mirrorGroup, s.previous = before[i], before[i].Instant
		}
		was := s.Fingerprint
		if s.part = live[s.File]; s.part.Key == "" {
			if s.Since = ""; len(unplaced) > 0 {
				s.part, unplaced, s.Since = unplaced[0], unplaced[1:], instant
			}
		}
		if s.File, s.Fingerprint = s.part.Key, ""; s.File != "" {
			s.Fingerprint = s.part.Fingerprint()
		}
		if all || s.Fingerprint != was {
			s.Instant = instant
			due = append(due, s)
		}
		groups = append(groups, s.mirrorGroup)
	}
	return groups, due
}

// write commits an instant, unless nothing has changed.
func (m Mirror) write(ctx context.Context, instant string, base *MirrorVersion, layout mirrorLayout, source *table.Snapshot) error {
	groups, due := planSlices(instant, base.Groups, source.Parts, !slices.Equal(base.Columns, layout.columns))
	if len(due) == 0 {
		return nil
	}
	commit := mirrorCommit{Stats: map[string][]writeStat{}, Operation: "UPSERT"}
	pending, err := json.Marshal(commit)
	if err != nil {
		return err
	}
	if err := m.put(ctx, mirrorTimeline+instant+requestedSuffix, ""); err != nil {
		return err
	}
	if err := m.put(ctx, mirrorTimeline+instant+inflightSuffix, string(pending)); err != nil {
		return err
	}
	if len(base.Groups) == 0 {
		if err := m.put(ctx, ".hoodie_partition_metadata", "commitTime="+instant+"\npartitionDepth=0\n"); err != nil {
			return err
		}
	}
	for _, s := range due {
		size, err := m.writeSlice(ctx, s, layout, source)
		if err != nil {
			return fmt.Errorf("write %s: %w", m.store().URL(m.key(s.name())), err)
		}
		stat := writeStat{FileID: s.ID, Path: s.name(), Previous: s.previous, Writes: s.part.LiveRows(), Bytes: size, Size: size}
		if s.Since == instant {
			stat.Inserts = stat.Writes
		}
		commit.Stats[""] = append(commit.Stats[""], stat)
	}
	state, err := json.Marshal(MirrorVersion{Source: source.Version, Columns: layout.columns, Groups: groups})
	if err != nil {
		return err
	}
	commit.Extra.Schema, commit.Extra.State = avroRecord(layout.columns[hoodieColumns:]), string(state)
	data, err := json.Marshal(commit)
	if err != nil {
		return err
	}
	if err := m.checkNotOvertaken(ctx, instant); err != nil {
		return err
	}
	return blob.Commit(ctx, m.store(), m.key(mirrorTimeline+instant+completedSuffix), data)
}
