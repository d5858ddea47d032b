// Package rowdiff finds how a table's snapshot differs from the rows that it should hold,
// which may come in any order, from any number of goroutines.
//
// It keeps each stored row's key and a digest of its cells in an index that pages to disk under the
// memory budget, so either side is read once. It knows nothing of where the right rows come from.
package rowdiff

import (
	"context"
	"math/rand/v2"
	"sync"

	"tarn/storage/batch"
	"tarn/storage/index"
	"tarn/storage/memory"
	"tarn/storage/table"
)

const (
	// warmRows is how far ahead the index's slots are fetched.
	warmRows = 256
	// matched is above every digest.
	matched = index.MaxValue
)

// Diff matches right rows with stored ones.
// In a table without a key, equal rows are matched by their number.
type Diff struct {
	snapshot *table.Snapshot
	compared []int
	loaded   Selection
	seed     uint64
	scratch  sync.Pool

	mu sync.Mutex
	// rows holds a digest or matched by key, or where there is no key, the number of unmatched rows by identity.
	rows      *index.Index
	unmatched int64
}

// New returns an empty diff over a pinned snapshot. Rows are equal if they are in the compared
// columns, or in all where there is no key. The caller must Close it.
func New(snapshot *table.Snapshot, compared []int, budget *memory.Budget, spillDir string) *Diff {
	return &Diff{
		snapshot: snapshot, compared: compared, seed: rand.Uint64(),
		scratch: sync.Pool{New: func() any { return newPrints() }}, rows: index.New(budget, spillDir),
	}
}

// Close frees the index.
func (d *Diff) Close() { d.rows.Close() }

func (d *Diff) keyless() bool { return len(d.snapshot.Schema.Key) == 0 }

// Load reads the stored rows that are to be compared. It comes once, before the other methods.
func (d *Diff) Load(ctx context.Context, rows Selection) error {
	d.loaded = rows
	columns := append(IdentityColumns(d.snapshot.Schema), d.compared...)
	return rows.eachChunk(ctx, d.snapshot, table.Reading{Columns: distinct(columns)}, func(_ int, chunk table.Chunk) error {
		return d.eachPrint(chunk.Rows, chunk.Live, true, func(_ uint32, key []byte, value uint64) error {
			if d.keyless() {
				value = d.count(key) + 1
			}
			d.unmatched++
			_, _, err := d.rows.Put(key, value)
			return err
		})
	})
}

func (d *Diff) count(identity []byte) uint64 {
	if count, found := d.rows.Get(identity); found {
		return count
	}
	return 0
}

// take matches one stored row, and returns its digest.
func (d *Diff) take(key []byte) (digest uint64, found bool, err error) {
	if !d.keyless() {
		digest, found, err = d.rows.Put(key, matched)
	} else if count := d.count(key); count > 0 {
		_, found, err = d.rows.Put(key, count-1)
	}
	if found && digest != matched {
		d.unmatched--
	}
	return digest, found, err
}

// Matches sorts right rows that are not equal to stored ones.
type Matches struct {
	Missing, Different []uint32
	// Repeated are the rows whose key an earlier right row had.
	Repeated []uint32
}

// Match takes right rows under the snapshot's schema.
func (d *Diff) Match(rows *batch.Batch) (Matches, error) { return d.match(rows, true) }

// MatchKeys is Match for rows whose other cells are not to be compared. They need only the key's columns.
func (d *Diff) MatchKeys(rows *batch.Batch) (Matches, error) { return d.match(rows, false) }

func (d *Diff) match(rows *batch.Batch, digested bool) (m Matches, err error) {
	err = d.eachPrint(rows, nil, digested, func(row uint32, key []byte, digest uint64) error {
		stored, found, err := d.take(key)
		switch {
		case !found:
			m.Missing = append(m.Missing, row)
		case stored == matched:
			m.Repeated = append(m.Repeated, row)
		case digested && stored != digest:
			m.Different = append(m.Different, row)
		}
		return err
	})
	return m, err
}

// Spare matches the stored row of an encoded key with nothing.
func (d *Diff) Spare(key []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _, err := d.take(key)
	return err
}

// Holds reports whether an encoded key has a stored row that is unmatched.
func (d *Diff) Holds(key []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	digest, found := d.rows.Get(key)
	return found && digest != matched
}

// Unmatched returns the loaded rows that nothing matched. It comes once, last.
func (d *Diff) Unmatched(ctx context.Context) (Selection, error) {
	if d.unmatched == 0 {
		return Nothing(d.snapshot), nil
	}
	reading := table.Reading{Columns: IdentityColumns(d.snapshot.Schema)}
	return d.loaded.Narrow(ctx, d.snapshot, reading, func(rows *batch.Batch, live []uint32) (chosen []uint32, err error) {
		err = d.eachPrint(rows, live, false, func(row uint32, key []byte, _ uint64) error {
			digest, found, err := d.take(key)
			if found && digest != matched {
				chosen = append(chosen, row)
			}
			return err
		})
		return chosen, err
	})
}

// eachPrint works out the identities and digests of some rows, or of all, and then visits them under the lock.
func (d *Diff) eachPrint(rows *batch.Batch, only []uint32, digested bool, visit func(row uint32, key []byte, digest uint64) error) error {
	p := d.scratch.Get().(*prints)
	defer d.scratch.Put(p)
	if only == nil {
		only = p.every(rows.Len())
	}
	compared := d.compared
	if digested = digested && !d.keyless(); !digested {
		compared = nil
	}
	p.take(rows, only, compared, d.seed)

	d.mu.Lock()
	defer d.mu.Unlock()
	for i, row := range only {
		if i%warmRows == 0 {
			d.rows.Warm(min(warmRows, len(only)-i), func(ahead int) []byte { return p.keys.Bytes(i + ahead) })
		}
		var digest uint64
		if digested {
			digest = p.digests[i] >> (64 - digestBits)
		}
		if err := visit(row, p.keys.Bytes(i), digest); err != nil {
			return err
		}
	}
	return nil
}
