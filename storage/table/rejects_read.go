package table

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tarn/storage/batch"
)

// RejectReader reads the committed rejects that no later change has retired, oldest first.
// It holds one run at a time, and the keys that were retired.
type RejectReader struct {
	table *Table
	runs  []run // those not yet read
	// retiredAt has each key's last retirement. Entries are numbered through all runs.
	retiredAt map[string]int
	entries   *batch.Batch
	first     int // the number of the first of entries
	row       int // the current one among them
}

// ReadRejects starts before the first reject. The snapshot must stay pinned.
func (s *Snapshot) ReadRejects() *RejectReader {
	return &RejectReader{table: s.table, runs: s.runs[rejectsLedger], entries: batch.New(entrySchema)}
}

func (r *RejectReader) findRetirements(ctx context.Context) error {
	r.retiredAt = map[string]int{}
	first := 0
	for _, run := range r.runs {
		if run.Retirements > 0 {
			entries := batch.New(entrySchema)
			if err := r.table.readRun(ctx, run, entries); err != nil {
				return err
			}
			for row, state := range entries.Columns[entryValue].States {
				if state == batch.Null {
					r.retiredAt[string(entries.Columns[entryKey].Bytes(row))] = first + row
				}
			}
		}
		first += run.Entries
	}
	return nil
}

// Next moves to the next reject, and reports whether there is one.
func (r *RejectReader) Next(ctx context.Context) (bool, error) {
	if r.retiredAt == nil {
		if err := r.findRetirements(ctx); err != nil {
			return false, err
		}
	}
	for r.row++; ; r.row++ {
		for r.row >= r.entries.Len() {
			if len(r.runs) == 0 {
				return false, nil
			}
			r.first, r.entries, r.row = r.first+r.entries.Len(), batch.New(entrySchema), 0
			if err := r.table.readRun(ctx, r.runs[0], r.entries); err != nil {
				return false, err
			}
			r.runs = r.runs[1:]
		}
		if at, retired := r.retiredAt[string(r.entries.Columns[entryKey].Bytes(r.row))]; !retired || at < r.first+r.row {
			return true, nil
		}
	}
}

// At returns when the table took the current reject, at far less cost than Reject.
func (r *RejectReader) At() time.Time {
	return time.UnixMilli(r.entries.Columns[entryTime].Words[r.row]).UTC()
}

// Reject decodes the current reject.
func (r *RejectReader) Reject() (Reject, error) {
	reject := Reject{At: r.At(), stored: true}
	// Two headers whose names are not UTF-8 may have been stored under one.
	if err := json.Unmarshal(r.entries.Columns[entryValue].Bytes(r.row), &reject, jsontext.AllowDuplicateNames(true)); err != nil {
		return Reject{}, fmt.Errorf("a reject of %s is damaged: %w", r.table.root, err)
	}
	if key := r.entries.Columns[entryKey].Bytes(r.row); !slices.Equal(key, reject.ledgerKey()) {
		reject.Key = slices.Clone(key)
	}
	return reject, nil
}

// Rejects returns all that ReadRejects gives.
func (s *Snapshot) Rejects(ctx context.Context) (rejects []Reject, err error) {
	for reader := s.ReadRejects(); ; {
		if more, err := reader.Next(ctx); err != nil {
			return nil, err
		} else if !more {
			return rejects, nil
		}
		reject, err := reader.Reject()
		if err != nil {
			return nil, err
		}
		rejects = append(rejects, reject)
	}
}
