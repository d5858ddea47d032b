package poll

import (
	"context"
	"time"

	"tarn/ingest/sourcedb"
)

// maxRemembered bounds a window, at some 40 MB. Rows beyond it may be sent again, which changes no table.
const maxRemembered = 1 << 20

// window is the rows that one read found, as the hash of each by the hash of its key.
type window struct {
	rows     map[uint64]uint64
	digest   uint64
	complete bool
}

func newWindow() window { return window{rows: map[uint64]uint64{}, complete: true} }

func (w *window) add(key, row uint64) {
	if w.digest += row; len(w.rows) < maxRemembered {
		w.rows[key] = row
	} else {
		w.complete = false
	}
}

// maxMarks bounds the marks that wait for one long transaction. Skipping some only holds the floor lower.
const maxMarks = 64

// mark is a value of the cursor that may become the floor.
type mark struct {
	value string
	seen  time.Time
	// open is the transactions that might have written a lower value, once they have been listed.
	open *sourcedb.Transactions
}

// marks are in the order in which they were seen.
type marks []mark

func (m *marks) add(value, floor string, seen time.Time) {
	if len(*m) > 0 {
		floor = (*m)[len(*m)-1].value
	}
	if value != "" && value != floor && len(*m) < maxMarks {
		*m = append(*m, mark{value: value, seen: seen})
	}
}

// settle removes the marks, seen by a time, below which nothing more can be committed. It returns the last one's value, if any.
func (m *marks) settle(ctx context.Context, db *sourcedb.DB, seenBy time.Time) (floor string, err error) {
	if len(*m) == 0 || (*m)[0].seen.After(seenBy) {
		return "", nil
	}
	now, err := db.OpenTransactions(ctx)
	if err != nil {
		return "", err
	}
	for i := range *m {
		if waiting := &(*m)[i]; waiting.open == nil && !waiting.seen.After(seenBy) {
			waiting.open = &now
		}
	}
	for len(*m) > 0 && (*m)[0].open != nil && (*m)[0].open.EndedBy(now) {
		floor, *m = (*m)[0].value, (*m)[1:]
	}
	return floor, nil
}
