package delta

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/storage/checksum"
)

func everyType() *batch.Schema {
	schema := &batch.Schema{Key: []int{5, 1}}
	for kind := batch.Unknown; kind <= batch.Binary; kind++ {
		f := batch.Field{ID: 100 - 3*int32(kind), Name: kind.String(), Type: batch.Of(kind)}
		if kind == batch.Decimal {
			f.Type, f.Declared, f.NotNull = batch.DecimalOf(20, 0), "bigint unsigned", true
		}
		schema.Fields = append(schema.Fields, f)
	}
	return schema
}

func TestMetadataSurvivesReopening(t *testing.T) {
	f := newFixture(t, everyType())
	want := *withFields(everyType(), batch.Field{ID: 200, Name: `odd "name", é`, Type: batch.Of(batch.String)})
	want.Properties = map[string]string{"retention": "3d", "key": "not the table's", "empty": ""}
	file := f.newFile(3)
	file.Tags = map[string]string{"sorted": "id"}
	s := f.commit(Commit{Metadata: &want, Add: []*File{file}, Domains: map[string]string{"tarn.source": `{"0":7}`}})
	require.Equal(t, want, s.Metadata)
	require.Equal(t, file.Tags, s.Files[0].Tags)
	require.Equal(t, "col-200", s.PhysicalName(200))
	requireSame(t, s, f.reopen().State())

	require.NoError(t, f.log.checkpoint(t.Context(), s))
	f.delete(commitPath(0))
	f.delete(commitPath(1))
	f.log = f.reopen()
	requireSame(t, s, f.log.State())

	want.Properties = map[string]string{}
	s = f.commit(Commit{Metadata: &want, Domains: map[string]string{"tarn.source": ""}})
	require.Equal(t, want, s.Metadata)
	require.Empty(t, s.Domains)
	require.NotContains(t, f.get(commitPath(2)), "null,")
	requireSame(t, s, f.reopen().State())
}

func TestTableMayStartWithoutColumns(t *testing.T) {
	f := newFixture(t, &batch.Schema{})
	s := f.reopen().State()
	require.Contains(t, s.metaData.SchemaString, `"name":"_no_columns"`)
	require.Empty(t, s.Metadata.Schema.Fields)
	require.Equal(t, plainSchema(), f.commit(Commit{Metadata: &Metadata{Schema: plainSchema()}}).Metadata.Schema)
}

func TestProtocolGrowsOnFirstUse(t *testing.T) {
	f := newFixture(t, plainSchema())
	check := func(reader int32, readerFeatures, writerFeatures string) {
		t.Helper()
		p := f.reopen().State().protocol
		require.Equal(t, reader, p.MinReaderVersion)
		require.Equal(t, readerFeatures, strings.Join(p.ReaderFeatures, " "))
		require.Equal(t, writerFeatures, strings.Join(p.WriterFeatures, " "))
	}
	grow := func(field batch.Field) { f.commit(Commit{Metadata: withFields(f.log.State().Metadata.Schema, field)}) }
	check(1, "", "inCommitTimestamp")
	grow(batch.Field{ID: 3, Name: "n", Type: batch.Of(batch.Bool), NotNull: true})
	s := f.commit(Commit{Add: []*File{f.newFile(9)}, Domains: map[string]string{"d": "x"}})
	check(1, "", "inCommitTimestamp invariants domainMetadata")
	require.NotContains(t, s.metaData.Configuration, configDeletionVectors)
	s = f.commit(f.deleting(s.Files, 1))
	require.Equal(t, "true", s.metaData.Configuration[configDeletionVectors])
	grow(batch.Field{ID: 4, Name: "at", Type: batch.Of(batch.Timestamp)})
	grow(batch.Field{ID: 7, Name: "unit price", Type: batch.Of(batch.Int32)})
	check(3, "deletionVectors timestampNtz columnMapping",
		"inCommitTimestamp invariants domainMetadata deletionVectors timestampNtz columnMapping")

	s = f.log.State()
	require.Equal(t, "7", s.metaData.Configuration[configMaxColumnID])
	require.Contains(t, s.metaData.SchemaString, `"delta.columnMapping.id":1,"delta.columnMapping.physicalName":"id"`)
	require.Contains(t, s.Files[0].Stats.Columns, int32(1))
	s = f.commit(f.deleting(s.Files, 1, 2))
	require.NotRegexp(t, "protocol|metaData", f.get(commitPath(s.Version)))
}

func TestPhysicalNamesNeverCollide(t *testing.T) {
	for name, want := range map[string]string{
		"plain": "plain", "a.b": "a.b", "größe": "größe", "col-x": "col-x",
		"a b": "col-7", "f(x)": "col-7", "a\tb": "col-7", "col-3": "col-7", "COL-3": "col-7",
	} {
		require.Equal(t, want, PhysicalName(batch.Field{ID: 7, Name: name}))
	}
}

func TestCommitTimesRiseWhenTheClockDoesNot(t *testing.T) {
	f := newFixture(t, plainSchema())
	created := f.now()
	f.advance(-time.Hour)
	require.Equal(t, created.Add(time.Millisecond), f.churn().Time)
	require.True(t, strings.HasPrefix(f.get(commitPath(1)), commitOpening))
}

func TestEveryVersionReplays(t *testing.T) {
	f := newFixture(t, plainSchema())
	states := []*State{f.log.State()}
	for range 2*checkpointInterval + 5 {
		f.advance(time.Second)
		states = append(states, f.churn())
	}
	require.Subset(t, f.paths(logFolder), []string{checkpointPath(100), checkpointPath(200)})
	require.JSONEq(t, fmt.Sprintf(`{"version":200,"size":%d}`, len(states[200].actions())), f.get(hintPath))
	for _, version := range []int64{0, 1, 99, 100, 101, 200, 205} {
		s, err := f.log.At(t.Context(), version)
		require.NoError(t, err)
		requireSame(t, states[version], s)
	}
	_, err := f.log.At(t.Context(), 206)
	require.EqualError(t, err, "version 206 does not exist: the newest is 205")
	for _, hint := range []string{`{"version":100}`, `{"version":203}`, `{"version":999}`, `{"vers`, ""} {
		f.put(hintPath, hint)
		requireSame(t, states[205], f.reopen().State())
		f.log = f.reopen()
		other := f.clone()
		require.EqualValues(t, 206, other.churn().Version, "with the hint %s", hint)
	}
}

func TestTombstonesNameEachDeadFileForAnHour(t *testing.T) {
	f := newFixture(t, plainSchema())
	s := f.commit(Commit{Add: []*File{f.newFile(9), f.newFile(9), f.newFile(9)}})
	s = f.commit(f.deleting(s.Files, 1))
	require.Empty(t, s.tombstones, "no file is dead yet")
	dead := s.Files[0].DV
	s = f.commit(f.deleting(s.Files, 1, 2))
	gone := s.Files[2]
	s = f.commit(Commit{Remove: []*File{gone}})
	require.NoError(t, f.log.checkpoint(t.Context(), s))
	tombstones := f.reopen().State().tombstones
	require.Len(t, tombstones, 2)
	require.ElementsMatch(t, []fileKey{keyOf(gone.Path, gone.DV.descriptor()), keyOf(s.Files[0].Path, dead.descriptor())},
		[]fileKey{tombstones[0].key(), tombstones[1].key()})

	s = f.commit(Commit{Add: []*File{gone}})
	require.Len(t, s.actions(), 2+3+1, "a file that is back has no tombstone")
	f.advance(tombstoneLife + time.Second)
	require.Len(t, f.commit(Commit{}).actions(), 2+3)
}

func TestInvalidCommitsWriteNothing(t *testing.T) {
	f := newFixture(t, plainSchema())
	stale := f.commit(Commit{Add: []*File{f.newFile(9)}}).Files
	live := f.commit(f.deleting(stale, 1)).Files
	changed := func(change func(s *batch.Schema)) *Metadata {
		schema := plainSchema()
		change(schema)
		return &Metadata{Schema: schema}
	}
	adding := func(field batch.Field) Commit { return Commit{Metadata: withFields(plainSchema(), field)} }
	widened := changed(func(s *batch.Schema) { s.Fields[0].Type = batch.DecimalOf(30, 2) })
	for _, c := range []struct {
		commit Commit
		want   string
	}{
		{Commit{Remove: stale}, "does not have it with that deletion vector"},
		{Commit{Remove: []*File{live[0], live[0]}}, "cannot remove"},
		{Commit{Add: live}, "already has it"},
		{Commit{Add: []*File{{Path: "../other/part.parquet"}}}, "outside the table"},
		{Commit{Add: []*File{{Path: "a b.parquet"}}}, "escaped"},
		{Commit{Add: []*File{{Path: "empty.parquet", DV: live[0].DV}}}, "1 of its 0 rows"},
		{Commit{Domains: map[string]string{"delta.rowTracking": "x"}}, "reserved"},
		{Commit{Domains: map[string]string{"d": "\xff"}}, "not valid UTF-8"},
		{Commit{Metadata: widened}, "must be rewritten"},
		{Commit{Metadata: changed(func(s *batch.Schema) { s.Fields[1].Name = "label" })}, "renaming"},
		{Commit{Metadata: changed(func(s *batch.Schema) { s.Fields = s.Fields[:1] })}, "dropping"},
		{adding(batch.Field{ID: 3, Name: "NAME"}), "same name"},
		{adding(batch.Field{Name: "x"}), "no field id"},
		{adding(batch.Field{ID: 3, Name: "x", Type: batch.DecimalOf(39, 0)}), "decimal(39,0) is not supported"},
		{adding(batch.Field{ID: 3, Name: "x", Type: batch.Of(batch.Bool), NotNull: true}), "cannot be NOT NULL"},
	} {
		_, err := f.log.Commit(t.Context(), c.commit)
		require.ErrorContains(t, err, c.want)
	}
	require.EqualValues(t, 2, f.reopen().State().Version)

	s := f.commit(Commit{Metadata: widened, Remove: live, Add: []*File{f.newFile(8)}})
	require.Contains(t, s.Files[0].logged.Stats, `"maxValues":{"id":8.00}`)
}

func TestRefusesWhatItCannotHonour(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"writerFeatures":[`, `"writerFeatures":["rowTracking",`, `feature "rowTracking" is not supported`},
		{`"minReaderVersion":1`, `"minReaderVersion":3,"readerFeatures":["variantType"]`, `feature "variantType" is not supported`},
		{`"minReaderVersion":1`, `"minReaderVersion":4`, "reader version 4"},
		{`"partitionColumns":[]`, `"partitionColumns":["name"]`, "partitioned by name"},
		{`"tarn.formatVersion":"1"`, `"tarn.formatVersion":"2"`, "tarn.formatVersion is 2 and this tarn knows 1"},
		{`"tarn.formatVersion":"1"`, `"other":"1"`, "another engine created"},
		{`"tarn.key":"[1]"`, `"tarn.key":"[9]"`, "names field 9"},
		{`"tarn.key"`, `"delta.columnMapping.mode":"id","tarn.key"`, `mode "id" is not supported`},
		{`\"string\"`, `\"variant\"`, `column "name": the type variant is not supported`},
		{`{"protocol"`, `{"unknownAction"`, "no protocol"},
		{`{"protocol"`, `{protocol`, "00000.json is damaged: line 2"},
	} {
		f := newFixture(t, plainSchema())
		require.Contains(t, f.get(commitPath(0)), c.from)
		_, unstamped, _ := strings.Cut(strings.Replace(f.get(commitPath(0)), c.from, c.to, 1), ",")
		f.put(commitPath(0), string(checksum.Stamp([]byte(commitOpening+unstamped), commitOpening)))
		_, err := Open(t.Context(), f.store, root, f.now)
		require.ErrorContains(t, err, c.want)
	}
}

func TestDamageIsNeverTakenForAbsence(t *testing.T) {
	f := newFixture(t, plainSchema())
	_, err := Open(t.Context(), f.store, "db/none", f.now)
	require.ErrorIs(t, err, blob.ErrNotFound)
	f.churnEvery(time.Second, 3)
	require.NoError(t, f.log.checkpoint(t.Context(), f.log.State()))
	whole := f.get(checkpointPath(3))
	for _, damaged := range []string{"", whole[:len(whole)/2], whole[:4] + strings.Repeat("x", 500) + whole[504:]} {
		f.put(checkpointPath(3), damaged)
		_, err = Open(t.Context(), f.store, root, f.now)
		require.ErrorContains(t, err, "checkpoint.parquet is damaged")
	}
	f.delete(checkpointPath(3))
	f.delete(commitPath(2))
	_, err = Open(t.Context(), f.store, root, f.now)
	require.ErrorContains(t, err, "the log has a gap at version 2")
	require.NotErrorIs(t, err, blob.ErrNotFound)
}

func TestOtherWritersStateSurvivesCheckpoints(t *testing.T) {
	f := newFixture(t, plainSchema())
	f.put(commitPath(1), `{"commitInfo":{"inCommitTimestamp":1893456000005,"operationParameters":{"a":"b"}}}
{"txn":{"appId":"theirs","version":42}}`)
	s, err := f.log.Refresh(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.log.checkpoint(t.Context(), s))
	require.Equal(t, map[string]*txn{"theirs": {AppID: "theirs", Version: 42}}, f.reopen().State().txns)
}

func TestSecondWriterLoses(t *testing.T) {
	f := newFixture(t, plainSchema())
	_, err := Create(t.Context(), f.store, root, Metadata{Schema: plainSchema()}, f.now)
	require.ErrorIs(t, err, blob.ErrExists)
	other := f.reopen()
	won := f.churn()
	_, err = other.Commit(t.Context(), Commit{})
	require.ErrorIs(t, err, blob.ErrExists)
	s, err := other.Refresh(t.Context())
	require.NoError(t, err)
	requireSame(t, won, s)
}

func TestPausedWriterCannotRecreateATrimmedVersion(t *testing.T) {
	overtake := func(f *fixture) {
		f.churnEvery(time.Second, 3)
		f.advance(time.Second)
		f.vacuum(policy(0, time.Millisecond))
	}
	t.Run("paused between commits", func(t *testing.T) {
		f := newFixture(t, plainSchema())
		paused := f.reopen()
		overtake(f)
		_, err := paused.Commit(t.Context(), Commit{})
		require.ErrorIs(t, err, blob.ErrExists)
		_, err = Create(t.Context(), f.store, root, Metadata{Schema: plainSchema()}, f.now)
		require.ErrorIs(t, err, blob.ErrExists)
		require.Equal(t, []string{checkpointPath(3), commitPath(3), hintPath}, f.paths(logFolder))
	})
	t.Run("paused inside a commit", func(t *testing.T) {
		f := newFixture(t, plainSchema())
		paused, err := Open(t.Context(), blobtest.Faulty(f.memory, func(op, _ string) blobtest.Fault {
			if op == "create" {
				overtake(f)
			}
			return blobtest.None
		}), root, f.now)
		require.NoError(t, err)
		_, err = paused.Commit(t.Context(), Commit{})
		require.ErrorIs(t, err, blob.ErrExists)
		s, err := paused.Refresh(t.Context())
		require.NoError(t, err)
		requireSame(t, f.log.State(), s)
		_, err = f.log.At(t.Context(), 1)
		require.ErrorIs(t, err, ErrGone)
		f.vacuum(policy(0, time.Hour))
		require.NotContains(t, f.paths(logFolder), commitPath(1))
	})
}
