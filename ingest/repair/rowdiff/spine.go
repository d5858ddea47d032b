package rowdiff

import (
	"cmp"
	"encoding/binary"
	"slices"

	"tarn/storage/batch"
)

// Most keys are one integer, files are sorted by it, and the right rows come nearly in its order too.
// So stretches of stored rows that do not overlap are kept as they are read, and searched from
// where the last search ended. That costs a tenth of hashing them.

// stretch is stored rows in rising order of their keys.
type stretch struct {
	keys    []int64
	digests []uint64
}

const stretchRowBytes = 16

func (s *stretch) first() int64 { return s.keys[0] }
func (s *stretch) last() int64  { return s.keys[len(s.keys)-1] }

// gap is the mean distance between keys.
func (s *stretch) gap() uint64 { return uint64(s.last()-s.first()) / uint64(len(s.keys)) }

// hasWordKey reports whether keys compare as the words of one column do.
func hasWordKey(schema *batch.Schema) bool {
	if len(schema.Key) != 1 {
		return false
	}
	of := schema.Fields[schema.Key[0]].Type
	return of.InWords() && !of.Kind.IsFloat()
}

// newStretch returns nil for rows that are out of order.
func newStretch(words []int64, rows []uint32, digests []uint64) *stretch {
	keys := make([]int64, len(rows))
	for i, row := range rows {
		keys[i] = words[row]
	}
	if !slices.IsSorted(keys) {
		return nil
	}
	return &stretch{keys, slices.Clone(digests)}
}

// spine holds stretches that do not overlap, in order.
type spine struct {
	stretches []*stretch
	// at and next are where the next key is likely to be.
	at, next int
}

// newSpine takes the densest of some stretches, and returns those that overlap them.
func newSpine(stretches []*stretch) (s spine, others []*stretch) {
	slices.SortFunc(stretches, func(a, b *stretch) int {
		return cmp.Or(cmp.Compare(a.gap(), b.gap()), cmp.Compare(a.first(), b.first()))
	})
	for _, candidate := range stretches {
		if at := s.reaching(candidate.first()); at < len(s.stretches) && s.stretches[at].first() <= candidate.last() {
			others = append(others, candidate)
		} else {
			s.stretches = slices.Insert(s.stretches, at, candidate)
		}
	}
	return s, others
}

// reaching returns the first stretch that does not end before a key.
func (s *spine) reaching(key int64) int {
	at, _ := slices.BinarySearchFunc(s.stretches, key, func(in *stretch, key int64) int { return cmp.Compare(in.last(), key) })
	return at
}

// find returns a key's digest, or nil.
func (s *spine) find(key int64) *uint64 {
	if len(s.stretches) == 0 {
		return nil
	}
	in := s.stretches[s.at]
	if s.next >= len(in.keys) || in.keys[s.next] != key {
		s.at = min(s.reaching(key), len(s.stretches)-1)
		in = s.stretches[s.at]
		var found bool
		if s.next, found = slices.BinarySearch(in.keys, key); !found {
			return nil
		}
	}
	s.next++
	return &in.digests[s.next-1]
}

// findEncoded is find for a key that is encoded, which flips a word's sign.
func (s *spine) findEncoded(key []byte) *uint64 {
	if len(s.stretches) == 0 {
		return nil
	}
	return s.find(int64(binary.BigEndian.Uint64(key) ^ 1<<63))
}
