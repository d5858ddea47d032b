package table

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"tarn/storage/batch"
)

// Reject is a record that could not be applied.
type Reject struct {
	Pipeline string `json:"pipeline"`
	Position string `json:"position"`
	Cause    string `json:"cause"`
	// Payload and RecordKey are the record's bytes as they came.
	Payload   []byte `json:"payload"`
	RecordKey []byte `json:"recordKey"`
	// At is when the table took the reject.
	At time.Time `json:"-"`
	// Key is the row's encoded key, if known. A later whole row or delete of it retires the reject.
	Key []byte `json:"-"`
	// Row is how many rows of its Change came before it.
	Row int `json:"-"`
}

// OpenRejects reports, with no read, whether the table may have open rejects.
func (s *Snapshot) OpenRejects() bool { return len(s.runs[rejectsLedger]) > 0 }

// Rejects returns the committed rejects that no later change has retired, oldest first.
func (s *Snapshot) Rejects(ctx context.Context) ([]Reject, error) {
	var rejects []Reject
	err := s.table.eachOpenRun(ctx, s.runs[rejectsLedger], func(_ run, open *batch.Batch) error {
		for row, millis := range slices.Backward(open.Columns[entryTime].Words) {
			reject := Reject{At: time.UnixMilli(millis).UTC()}
			if err := json.Unmarshal(open.Columns[entryValue].Bytes(row), &reject); err != nil {
				return fmt.Errorf("a reject of %s is damaged: %w", s.table.root, err)
			}
			rejects = append(rejects, reject)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(rejects)
	return rejects, nil
}

func (a *applier) reject(reject Reject, order batch.Order) error {
	value, err := json.Marshal(reject)
	if err != nil {
		return err
	}
	key := reject.Key
	if len(key) == 0 {
		key = []byte("no key: " + reject.Position)
	}
	return a.ledgers.rejects.put(key, value, order, a.millis)
}

// takeRejects stores the caller's rejects that came before a row, which may then retire them.
func (a *applier) takeRejects(row int) error {
	for ; len(a.change.Rejects) > 0 && a.change.Rejects[0].Row <= row; a.change.Rejects = a.change.Rejects[1:] {
		if err := a.reject(a.change.Rejects[0], nil); err != nil {
			return err
		}
	}
	return nil
}

// refuse stores a row that the table cannot apply as a reject under key.
func (a *applier) refuse(row int, key []byte, cause string) error {
	if a.change.Refused == nil {
		return fmt.Errorf("row %d: %s", row+1, cause)
	}
	reject, err := a.change.Refused(row, cause)
	if err != nil {
		return err
	}
	reject.Key = key
	return a.reject(reject, a.rows.Order(row))
}

// retireRejects closes a key's rejects, now that a whole row or a delete has superseded them.
func (a *applier) retireRejects(key []byte, order batch.Order) error {
	_, rejected, open := a.ledgers.rejects.get(key)
	if !open || a.outranks(rejected, order) {
		return nil
	}
	return a.ledgers.rejects.retire(key, a.millis)
}
