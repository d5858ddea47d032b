package delta

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

// busyTable has 50 files of ten columns, and the given number of commits that each change every DV.
func busyTable(b *testing.B, commits int) *fixture {
	schema := plainSchema()
	for id := int32(3); id <= 10; id++ {
		schema.Fields = append(schema.Fields, batch.Field{ID: id, Name: fmt.Sprint("column_", id), Type: batch.Of(batch.TimestampTZ)})
	}
	f := newFixture(b, schema)
	var files []*File
	for range 50 {
		file := f.newFile(1000)
		for _, field := range schema.Fields[2:] {
			file.Stats.Columns[field.ID] = batch.ColumnStats{Bounds: words(field.Type, 1, 1e15)}
		}
		files = append(files, file)
	}
	f.commit(Commit{Add: files})
	f.changeEveryDV(commits)
	return f
}

func (f *fixture) changeEveryDV(commits int) {
	for range commits {
		f.advance(5 * time.Second)
		f.commit(f.deleting(f.log.State().Files, 7))
	}
}

func BenchmarkCommit(b *testing.B) {
	f := busyTable(b, 1000)
	for b.Loop() {
		f.changeEveryDV(1)
	}
}

func BenchmarkOpen(b *testing.B) {
	f := busyTable(b, 998)
	for b.Loop() {
		require.EqualValues(b, 999, f.reopen().State().Version)
	}
}

func BenchmarkVacuum(b *testing.B) {
	f := busyTable(b, 1100)
	f.vacuum(policy(week, time.Hour))
	for b.Loop() {
		b.StopTimer()
		f.changeEveryDV(120)
		b.StartTimer()
		f.vacuum(policy(week, time.Hour))
	}
}

func BenchmarkVacuumAfterRestart(b *testing.B) {
	f := busyTable(b, 998)
	for b.Loop() {
		f.log.ledger = nil
		f.vacuum(policy(week, time.Hour))
	}
}
