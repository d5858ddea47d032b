// Package index maps keys to 48-bit values, exactly, in memory that the garbage
// collector does not see and that moves to local disk when the budget is tight.
package index

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"tarn/storage/memory"
)

// MaxValue is the largest value that an index holds.
const MaxValue = 1<<48 - 2

// Shards grow one at a time, which bounds both the pause and the extra memory of growing.
const (
	shardsPerClass = 16
	// Shards is the number of parts that Rewrite can be given.
	Shards = classCount * shardsPerClass
)

// A key's length decides how it is held.
const (
	narrow = iota // up to 8 bytes, in a 14-byte slot
	wide          // up to 16 bytes, in a 22-byte slot
	long          // in the shard's key file, found from a 14-byte slot
	classCount
)

// Index is a hash table for keys of which none is a prefix of another, such as
// those of batch.AppendKey. It is not safe for concurrent use.
type Index struct {
	space   space
	seed    uint64
	classes [classCount]*[shardsPerClass]shard
	count   int
	warmth  byte // keeps Warm's loads from being optimised away
}

// New returns an empty index that counts its memory in budget and spills to files in spillDir.
func New(budget *memory.Budget, spillDir string) *Index {
	return &Index{space: space{budget: budget, dir: spillDir}, seed: rand.Uint64()}
}

// probe is a key prepared for searching.
type probe struct {
	key           []byte
	first, second uint64
	hash          uint32
}

func mix(first, second, seed uint64) uint64 {
	high, low := bits.Mul64(first^seed, second^bits.RotateLeft64(seed, 31))
	high, low = bits.Mul64(high^low^second, 0xD6E8FEB86659FD93)
	return high ^ low
}

func (x *Index) prepare(key []byte, p *probe) *shard {
	var class int
	var hash uint64
	switch {
	case len(key) == 8:
		p.first = binary.LittleEndian.Uint64(key)
		hash = mix(p.first, 0, x.seed)
	case len(key) <= 16:
		var padded [16]byte
		if copy(padded[:], key) > 8 {
			class = wide
		}
		p.first, p.second = binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])
		hash = mix(p.first, p.second, x.seed)
	default:
		class, p.key = long, key
		hash = xxh3.HashSeed(key, x.seed)
	}
	p.hash = uint32(hash >> 32)
	if x.classes[class] == nil {
		x.classes[class] = newShards(class, x.seed)
	}
	return &x.classes[class][hash%shardsPerClass]
}

// Reserve makes room for so many keys in all, each as long as a sample, so that adding them moves none.
func (x *Index) Reserve(sample []byte, count int) error {
	class, capacity := x.prepare(sample, &probe{}).class, count/shardsPerClass*100/reservedLoadPercent
	for i := range x.classes[class] {
		if s := &x.classes[class][i]; s.capacity < capacity {
			if err := s.resize(&x.space, capacity); err != nil {
				return err
			}
		}
	}
	return nil
}

// Len returns the number of keys.
func (x *Index) Len() int { return x.count }

// Bytes returns the size of the slots, whether in memory or spilled. The bytes of
// keys longer than 16 are not in it: those always live in files.
func (x *Index) Bytes() (total int64) {
	x.eachShard(func(s *shard) { total += int64(len(s.slots.bytes)) })
	return total
}

// Warm starts loading the slots of the next count keys. Done for a few hundred keys
// ahead of their use, the cache misses overlap instead of being paid one by one.
func (x *Index) Warm(count int, key func(i int) []byte) {
	const keysAtOnce, cacheLine = 32, 64
	var homes [2 * keysAtOnce]*byte
	for start := 0; start < count; start += keysAtOnce {
		found := 0
		for i := start; i < min(start+keysAtOnce, count); i++ {
			var p probe
			if s := x.prepare(key(i), &p); s.capacity > 0 {
				// A search seldom ends in the cache line where it starts.
				home, bytes := s.home(p.hash)*s.width, s.slots.bytes
				homes[found], homes[found+1] = &bytes[home], &bytes[min(home+cacheLine, len(bytes)-1)]
				found += 2
			}
		}
		var sum byte
		for _, home := range homes[:found] {
			sum += *home
		}
		x.warmth += sum
	}
}

// Get returns a key's value.
func (x *Index) Get(key []byte) (value uint64, found bool) {
	var p probe
	_, stored := x.prepare(key, &p).find(&p)
	return stored - 1, stored != 0
}

// Put sets a key's value and returns the one that it replaces.
func (x *Index) Put(key []byte, value uint64) (old uint64, found bool, err error) {
	var p probe
	s := x.prepare(key, &p)
	at, stored := s.find(&p)
	if stored != 0 {
		s.setValue(at, value+1)
		return stored - 1, true, nil
	}
	if err := s.insert(&x.space, &p, at, value+1); err != nil {
		return 0, false, err
	}
	x.count++
	return 0, false, nil
}

// Rewrite lets change alter the values of one shard, a block at a time. A key never changes shard.
func (x *Index) Rewrite(shard int, change func(values []uint64)) {
	shards := x.classes[shard/shardsPerClass]
	if shards == nil {
		return
	}
	const block = 1024
	s, values, slots := &shards[shard%shardsPerClass], make([]uint64, block), make([]int, block)
	for start := 0; start < s.capacity; start += block {
		count := 0
		for at := start; at < min(start+block, s.capacity); at++ {
			stored := valueOf(s.slot(at))
			values[count], slots[count] = stored-1, at
			count += int(min(stored, 1))
		}
		change(values[:count])
		for i, value := range values[:count] {
			s.setValue(slots[i], value+1)
		}
	}
}

// Delete removes a key and returns the value that it had.
func (x *Index) Delete(key []byte) (old uint64, found bool) {
	var p probe
	s := x.prepare(key, &p)
	at, stored := s.find(&p)
	if stored == 0 {
		return 0, false
	}
	s.remove(at)
	x.count--
	return stored - 1, true
}

// Close frees the index, which is empty afterwards.
func (x *Index) Close() {
	x.eachShard(func(s *shard) {
		x.space.free(s.slots)
		x.space.free(s.keys)
	})
	x.classes, x.count = [classCount]*[shardsPerClass]shard{}, 0
}

func (x *Index) eachShard(visit func(*shard)) {
	for _, shards := range x.classes {
		if shards != nil {
			for i := range shards {
				visit(&shards[i])
			}
		}
	}
}
