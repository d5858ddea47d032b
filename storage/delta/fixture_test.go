package delta

import (
	"maps"
	"math/bits"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
)

const (
	root        = "db/t"
	day         = 24 * time.Hour
	week        = 7 * day
	stateDomain = "tarn.test"
)

// scale returns how many rounds a randomised test runs.
func scale(quick, soak int) int {
	if os.Getenv("TARN_SOAK") == "1" {
		return soak
	}
	return quick
}

// fixture is a table in memory, on a simulated clock, behind a fault hook.
type fixture struct {
	t      testing.TB
	clock  atomic.Int64
	memory blob.Store // without faults
	store  blob.Store
	hook   func(op, key string) blobtest.Fault
	log    *Log
}

func plainSchema() *batch.Schema {
	return &batch.Schema{Key: []int{0}, Fields: []batch.Field{
		{ID: 1, Name: "id", Type: batch.Of(batch.Int64)},
		{ID: 2, Name: "name", Type: batch.Of(batch.String)},
	}}
}

func withFields(schema *batch.Schema, fields ...batch.Field) *Metadata {
	return &Metadata{Schema: &batch.Schema{Key: schema.Key, Fields: slices.Concat(schema.Fields, fields)}}
}

func emptyFixture(t testing.TB) *fixture {
	f := &fixture{t: t}
	f.clock.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	f.memory = blobtest.NewMemory(f.now)
	f.store = blobtest.Faulty(f.memory, func(op, key string) blobtest.Fault {
		if f.hook == nil {
			return blobtest.None
		}
		return f.hook(op, key)
	})
	return f
}

func newFixture(t testing.TB, schema *batch.Schema) *fixture {
	f := emptyFixture(t)
	var err error
	f.log, err = Create(t.Context(), f.store, root, Metadata{Schema: schema}, f.now)
	require.NoError(t, err)
	return f
}

// clone copies the table's bytes and clock, and opens the copy.
func (f *fixture) clone() *fixture {
	c := emptyFixture(f.t)
	objects, err := f.memory.List(f.t.Context(), "", "")
	require.NoError(f.t, err)
	for _, object := range objects {
		path := strings.TrimPrefix(object.Key, root+"/")
		c.clock.Store(object.Modified.UnixNano())
		c.put(path, f.get(path))
	}
	c.clock.Store(f.clock.Load())
	c.log, err = Open(f.t.Context(), c.store, root, c.now)
	require.NoError(f.t, err)
	return c
}

func (f *fixture) now() time.Time          { return time.Unix(0, f.clock.Load()).UTC() }
func (f *fixture) advance(d time.Duration) { f.clock.Add(int64(d)) }

// reopen returns another Log of the table, one that meets no faults.
func (f *fixture) reopen() *Log {
	f.t.Helper()
	l, err := Open(f.t.Context(), f.memory, root, f.now)
	require.NoError(f.t, err)
	return l
}

func (f *fixture) put(path, data string) {
	require.NoError(f.t, f.memory.Put(f.t.Context(), root+"/"+path, strings.NewReader(data)))
}

func (f *fixture) get(path string) string {
	f.t.Helper()
	data, err := f.memory.Get(f.t.Context(), root+"/"+path)
	require.NoError(f.t, err)
	return string(data)
}

func (f *fixture) delete(path string) {
	require.NoError(f.t, f.memory.Delete(f.t.Context(), root+"/"+path))
}

func (f *fixture) paths(prefix string) (paths []string) {
	objects, err := f.memory.List(f.t.Context(), root+"/"+prefix, "")
	require.NoError(f.t, err)
	for _, object := range objects {
		paths = append(paths, strings.TrimPrefix(object.Key, root+"/"))
	}
	return paths
}

// newFile writes a stand-in for a data file, which the log never reads.
func (f *fixture) newFile(rows int64) *File {
	path := "part-" + uuid.NewString() + ".parquet"
	f.put(path, "rows")
	return &File{Path: path, Size: 4, Stats: batch.Stats{Rows: rows, Columns: map[int32]batch.ColumnStats{
		1: {Bounds: words(batch.Of(batch.Int64), 0, rows)},
	}}}
}

func (f *fixture) commit(c Commit) *State {
	f.t.Helper()
	s, err := f.log.Commit(f.t.Context(), c)
	require.NoError(f.t, err)
	return s
}

// deleting returns a commit that gives each of some files a new DV of the given rows.
func (f *fixture) deleting(files []*File, rows ...int) Commit {
	f.t.Helper()
	dvs, err := f.log.WriteDVs(f.t.Context(), slices.Repeat([][]uint64{bitmap(rows...)}, len(files)))
	require.NoError(f.t, err)
	c := Commit{Operation: "DELETE", DataChange: true, Remove: files}
	for i, file := range files {
		changed := *file
		changed.DV = dvs[i]
		c.Add = append(c.Add, &changed)
	}
	return c
}

// churn commits as a busy table does: a new data file and state file, a new DV
// on the last file, and the first file dropped once there are three.
func (f *fixture) churn() *State {
	f.t.Helper()
	s := f.log.State()
	c := f.deleting(slices.Clone(s.Files[max(0, len(s.Files)-1):]), int(s.Version%100))
	if len(s.Files) >= 3 {
		c.Remove = append(c.Remove, s.Files[0])
	}
	stateFile := "_tarn/rejects-" + uuid.NewString() + ".parquet"
	f.put(stateFile, "state")
	c.Add, c.Domains = append(c.Add, f.newFile(100)), map[string]string{stateDomain: stateFile}
	return f.commit(c)
}

func (f *fixture) churnEvery(interval time.Duration, commits int) {
	for range commits {
		f.advance(interval)
		f.churn()
	}
}

func namedByTest(domains map[string]string) []string { return strings.Fields(domains[stateDomain]) }

func policy(retention, grace time.Duration) Vacuum {
	return Vacuum{Retention: retention, Grace: grace, Named: namedByTest}
}

func (f *fixture) vacuum(v Vacuum) Vacuumed {
	f.t.Helper()
	result, err := f.log.Vacuum(f.t.Context(), v)
	require.NoError(f.t, err)
	return result
}

// ownFiles returns the data, DV and state files in the store.
func (f *fixture) ownFiles() []string {
	return slices.DeleteFunc(f.paths(""), func(path string) bool { return !ownFile.MatchString(path) })
}

func pathsOf(states ...*State) []string {
	paths := map[string]bool{}
	for _, s := range states {
		for _, path := range s.paths(namedByTest) {
			paths[path] = true
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// requireSame compares all that callers see of two states.
func requireSame(t testing.TB, want, got *State) {
	t.Helper()
	visible := func(s *State) State {
		v := State{Version: s.Version, Time: s.Time, Metadata: s.Metadata, Domains: s.Domains}
		for _, f := range s.Files {
			v.Files = append(v.Files, &File{Path: f.Path, Size: f.Size, Stats: f.Stats, Tags: f.Tags, DV: f.DV})
		}
		return v
	}
	require.Equal(t, visible(want), visible(got))
}

func words(t batch.Type, values ...int64) batch.Column {
	c := batch.Column{Type: t}
	for _, value := range values {
		c.AppendWord(value)
	}
	return c
}

func bitmap(rows ...int) []uint64 {
	flat := make([]uint64, slices.Max(rows)/64+1)
	for _, row := range rows {
		flat[row/64] |= 1 << (row % 64)
	}
	return flat
}

func countBits(flat []uint64) (count int64) {
	for _, word := range flat {
		count += int64(bits.OnesCount64(word))
	}
	return count
}
