package table

import (
	"fmt"
	"math"
	"time"

	"tarn/storage/batch"
)

// The properties that say how recent a table's rows should be, and who hears when they are not.
const (
	ExpectEveryProperty     = "expect_every"
	TimestampColumnProperty = "timestamp_column"
	AlertToProperty         = "alert_to"
)

// checkExpectation is CheckProperty for those three. An empty value turns one off.
func checkExpectation(name, value string) error {
	if name != ExpectEveryProperty || value == "" {
		return nil
	}
	if _, err := ParseDuration(value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// HoldsTimes reports whether Newest can read a field.
func HoldsTimes(field batch.Field) bool {
	kind := field.Type.Kind
	return kind == batch.Date || kind == batch.Timestamp || kind == batch.TimestampTZ
}

// Newest returns a column's latest value, from the statistics of files and the rows in memory, deleted ones included.
// It is zero if none is known. A time with no zone is taken as UTC.
func (s *Snapshot) Newest(field batch.Field) time.Time {
	newest := int64(math.MinInt64)
	for _, part := range s.Parts {
		column := part.Stats.Columns[field.ID].Bounds
		if part.Tail != nil {
			column = tailColumn(part.Tail, field.ID)
		}
		scale := int64(1)
		if column.Type.Kind == batch.Date {
			scale = day.Microseconds()
		}
		for row, word := range column.Words {
			if column.States[row] == batch.Present {
				newest = max(newest, word*scale)
			}
		}
	}
	if newest == math.MinInt64 {
		return time.Time{}
	}
	return time.UnixMicro(newest).UTC()
}

func tailColumn(tail *batch.Batch, id int32) batch.Column {
	for i, field := range tail.Schema.Fields {
		if field.ID == id {
			return tail.Columns[i]
		}
	}
	return batch.Column{}
}

// NewestTimes returns Newest for each column that holds times, by field id.
func (s *Snapshot) NewestTimes() map[int32]time.Time {
	times := map[int32]time.Time{}
	for _, field := range s.Schema.Fields {
		if !HoldsTimes(field) {
			continue
		}
		// JSON takes no other years.
		if newest := s.Newest(field); !newest.IsZero() && newest.Year() >= 0 && newest.Year() <= 9999 {
			times[field.ID] = newest
		}
	}
	return times
}
