// Package rowdiff finds how a table's snapshot differs from the rows that it should hold,
// which may come in any order, from any number of goroutines.
//
// It keeps each stored row's key and a digest of its cells, paging to disk under the memory
// budget, so either side is read once. It knows nothing of where the right rows come from.
package rowdiff

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"tarn/storage/batch"
	"tarn/storage/index"
	"tarn/storage/memory"
	"tarn/storage/table"
)

const (
	// warmRows is how far ahead the index's slots are fetched.
	warmRows = 256
	// matched takes the place of a digest, and is above them all.
	matched = index.MaxValue
)

// Diff matches right rows with stored ones. In a table without a key, equal rows are matched by their number.
type Diff struct {
	snapshot *table.Snapshot
	compared []int
	loaded   Selection
	seed     uint64
	budget   *memory.Budget
	scratch  sync.Pool

	mu sync.Mutex
	// A keyed row's digest is in spine or in hashed. Without a key, hashed counts the unmatched rows of each identity.
	spine      spine
	spineBytes int64
	hashed     *index.Index
	unmatched  int
}

// New returns an empty diff over a pinned snapshot. Rows are equal if they are in the compared
// columns, or in all where there is no key. The caller must Close it.
func New(snapshot *table.Snapshot, compared []int, budget *memory.Budget, spillDir string) *Diff {
	key := snapshot.Schema.Key
	return &Diff{
		snapshot: snapshot, seed: rand.Uint64(), budget: budget, hashed: index.New(budget, spillDir),
		compared: slices.DeleteFunc(slices.Clone(compared), func(at int) bool { return len(key) == 0 || slices.Contains(key, at) }),
		scratch:  sync.Pool{New: func() any { return newPrints() }},
	}
}

// Close frees the diff's memory.
func (d *Diff) Close() {
	d.hashed.Close()
	d.budget.Release(d.spineBytes)
	d.spine, d.spineBytes = spine{}, 0
}

func (d *Diff) keyless() bool { return len(d.snapshot.Schema.Key) == 0 }

// Load reads the stored rows that are to be compared. It comes once, before the other methods.
func (d *Diff) Load(ctx context.Context, rows Selection) error {
	d.loaded = rows
	schema := d.snapshot.Schema
	var stretches []*stretch
	err := rows.eachChunk(ctx, d.snapshot, table.Reading{Columns: distinct(append(IdentityColumns(schema), d.compared...))}, func(_ int, chunk table.Chunk) error {
		p := d.scratch.Get().(*prints)
		defer d.scratch.Put(p)
		p.digest(chunk.Rows, chunk.Live, d.compared, d.seed)
		var sorted *stretch
		if hasWordKey(schema) && d.hasRoom() {
			sorted = newStretch(chunk.Rows.Columns[schema.Key[0]].Words, chunk.Live, p.digests)
		}
		if sorted == nil {
			p.identify(chunk.Rows, chunk.Live)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.unmatched += len(chunk.Live)
		if sorted == nil {
			return d.hash(&p.keys, p.digests)
		}
		stretches = append(stretches, sorted)
		d.account(len(chunk.Live))
		return nil
	})
	if err != nil {
		return err
	}
	d.spine, stretches = newSpine(stretches)
	p := newPrints()
	for i, other := range stretches {
		p.identify(&batch.Batch{Schema: table.KeySchema(schema), Columns: []batch.Column{{Type: schema.Fields[schema.Key[0]].Type, Words: other.keys}}}, p.every(len(other.keys)))
		if err := d.hash(&p.keys, other.digests); err != nil {
			return err
		}
		d.account(-len(other.keys))
		stretches[i] = nil
	}
	return nil
}

// hasRoom keeps the spine, which cannot page, from taking more than is to spare.
func (d *Diff) hasRoom() bool { return d.budget.Used() < d.budget.Limit()/3*2 }

func (d *Diff) account(rows int) {
	d.spineBytes += int64(rows) * stretchRowBytes
	d.budget.Take(int64(rows) * stretchRowBytes)
}

func (d *Diff) hash(keys *batch.Column, digests []uint64) error {
	if d.keyless() && d.hashed.Len() == 0 && keys.Len() > 0 {
		if err := d.hashed.Reserve(keys.Bytes(0), d.loaded.Len()); err != nil {
			return err
		}
	}
	for i, value := range digests {
		if d.warm(keys, i); d.keyless() {
			value = d.count(keys.Bytes(i)) + 1
		}
		if _, _, err := d.hashed.Put(keys.Bytes(i), value); err != nil {
			return err
		}
	}
	return nil
}

func (d *Diff) warm(keys *batch.Column, at int) {
	if at%warmRows == 0 {
		d.hashed.Warm(min(warmRows, keys.Len()-at), func(ahead int) []byte { return keys.Bytes(at + ahead) })
	}
}

func (d *Diff) count(identity []byte) uint64 {
	if count, found := d.hashed.Get(identity); found {
		return count
	}
	return 0
}

// takeHashed matches one stored row, and returns its digest.
func (d *Diff) takeHashed(key []byte) (digest uint64, found bool, err error) {
	if !d.keyless() {
		return d.hashed.Put(key, matched)
	}
	if count := d.count(key); count > 0 {
		_, found, err = d.hashed.Put(key, count-1)
	}
	return 0, found, err
}

// Matches sorts right rows that are not equal to stored ones. Each list is in order.
type Matches struct {
	Missing, Different []uint32
	// Repeated are the rows whose key an earlier right row had.
	Repeated []uint32
}

// Match takes right rows under the snapshot's schema.
func (d *Diff) Match(rows *batch.Batch) (Matches, error) { return d.match(rows, nil, true) }

// MatchKeys is Match for rows whose other cells are not to be compared. They need only the key's columns.
func (d *Diff) MatchKeys(rows *batch.Batch) (Matches, error) { return d.match(rows, nil, false) }

// match takes some rows, or with nil, all.
func (d *Diff) match(rows *batch.Batch, which []uint32, digested bool) (m Matches, err error) {
	p := d.scratch.Get().(*prints)
	defer d.scratch.Put(p)
	if which == nil {
		which = p.every(rows.Len())
	}
	var compared []int
	if digested = digested && !d.keyless(); digested {
		compared = d.compared
	}
	p.digest(rows, which, compared, d.seed)
	judge := func(row uint32, stored, digest uint64) {
		if stored == matched {
			m.Repeated = append(m.Repeated, row)
		} else if d.unmatched--; digested && stored != digest {
			m.Different = append(m.Different, row)
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.spine.stretches) > 0 {
		words := rows.Columns[rows.Schema.Key[0]].Words
		p.rest = p.rest[:0]
		for i, row := range which {
			if stored := d.spine.find(words[row]); stored != nil {
				judge(row, *stored, p.digests[i])
				*stored = matched
			} else {
				p.digests[len(p.rest)], p.rest = p.digests[i], append(p.rest, row)
			}
		}
		which = p.rest
	}
	p.identify(rows, which)
	for i, row := range which {
		d.warm(&p.keys, i)
		stored, found, err := d.takeHashed(p.keys.Bytes(i))
		if err != nil {
			return Matches{}, err
		}
		if found {
			judge(row, stored, p.digests[i])
		} else {
			m.Missing = append(m.Missing, row)
		}
	}
	slices.Sort(m.Different)
	slices.Sort(m.Repeated)
	return m, nil
}

// Spare matches the stored row of an encoded key with nothing.
func (d *Diff) Spare(key []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.holds(key) {
		return nil
	}
	d.unmatched--
	if stored := d.spine.findEncoded(key); stored != nil {
		*stored = matched
		return nil
	}
	_, _, err := d.takeHashed(key)
	return err
}

// Holds reports whether an encoded key has a stored row that is unmatched.
func (d *Diff) Holds(key []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.holds(key)
}

func (d *Diff) holds(key []byte) bool {
	if stored := d.spine.findEncoded(key); stored != nil {
		return *stored != matched
	}
	digest, found := d.hashed.Get(key)
	return found && digest != matched
}

// Unmatched returns the loaded rows that nothing matched. It comes once, last.
func (d *Diff) Unmatched(ctx context.Context) (Selection, error) {
	if d.unmatched == 0 {
		return Nothing(d.snapshot), nil
	}
	// An unmatched row is one that can still be matched, with itself.
	unmatched, _, err := d.Find(ctx, d.loaded)
	return unmatched, err
}

// Seek takes the place of Load, for finding a few given rows with one reading of the table.
func (d *Diff) Seek(rows *batch.Batch) error {
	p := d.scratch.Get().(*prints)
	defer d.scratch.Put(p)
	all := p.every(rows.Len())
	p.digest(rows, all, nil, d.seed)
	p.identify(rows, all)
	d.unmatched += len(all)
	return d.hash(&p.keys, p.digests)
}

// Find returns one of the candidates for each row that is sought, and whether it found them all.
func (d *Diff) Find(ctx context.Context, candidates Selection) (found Selection, all bool, err error) {
	reading := table.Reading{Columns: IdentityColumns(d.snapshot.Schema)}
	found, err = candidates.Narrow(ctx, d.snapshot, reading, func(rows *batch.Batch, live []uint32) ([]uint32, error) {
		m, err := d.match(rows, live, false)
		return Without(Without(live, m.Repeated), m.Missing), err
	})
	return found, d.unmatched == 0, err
}
