package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

const (
	valueBytes = 6
	// A large shard grows by a fifth when 85% full, so it is never under 70% full:
	// at most 20 bytes a key for 14-byte slots, and 31.1 for 22-byte ones.
	maxLoadPercent = 85
	// reservedLoadPercent leaves room for the keys that fall unevenly among the shards.
	reservedLoadPercent = 78
	doubleBelow         = 1 << 14
)

// shard is an open-addressing table with linear probing. A slot is the key and then the
// value plus one, so zero marks it empty. For a long key the slot holds, in place of the
// key, its hash and its offset in keys.
type shard struct {
	class, width    int
	seed            uint64
	slots           region
	capacity, count int

	keys              region // each long key as a uvarint length and its bytes
	keysEnd, keysLive int
}

func newShards(class int, seed uint64) *[shardsPerClass]shard {
	width := 8 + valueBytes
	if class == wide {
		width += 8
	}
	shards := new([shardsPerClass]shard)
	for i := range shards {
		shards[i] = shard{class: class, width: width, seed: seed}
	}
	return shards
}

// home keeps slots in hash order at any capacity, so growing copies sequentially.
func (s *shard) home(hash uint32) int { return int(uint64(hash) * uint64(s.capacity) >> 32) }

func (s *shard) slot(at int) []byte { return s.slots.bytes[at*s.width : (at+1)*s.width] }

func (s *shard) next(at int) int {
	if at+1 == s.capacity {
		return 0
	}
	return at + 1
}

func valueOf(slot []byte) uint64 { return binary.LittleEndian.Uint64(slot[len(slot)-8:]) >> 16 }

func (s *shard) setValue(at int, value uint64) {
	tail := s.slot(at)[s.width-valueBytes:]
	binary.LittleEndian.PutUint32(tail, uint32(value))
	binary.LittleEndian.PutUint16(tail[4:], uint16(value>>32))
}

func (s *shard) hashOf(slot []byte) uint32 {
	first, second := binary.LittleEndian.Uint64(slot), uint64(0)
	switch s.class {
	case long:
		return uint32(first >> 32)
	case wide:
		second = binary.LittleEndian.Uint64(slot[8:])
	}
	return uint32(mix(first, second, s.seed) >> 32)
}

// longKey returns a slot's key, and the whole entry that holds it.
func (s *shard) longKey(slot []byte) (key, entry []byte) {
	entry = s.keys.bytes[binary.LittleEndian.Uint32(slot):]
	length, header := binary.Uvarint(entry)
	entry = entry[:header+int(length)]
	return entry[header:], entry
}

// find returns the key's slot and stored value, or the empty slot where it belongs and zero.
func (s *shard) find(p *probe) (at int, stored uint64) {
	if s.capacity == 0 {
		return 0, 0
	}
	// The first word rules out nearly every slot: all of it, or for a long key its hash.
	want, compared := p.first, uint64(math.MaxUint64)
	if s.class == long {
		want, compared = uint64(p.hash)<<32, math.MaxUint32<<32
	}
	slots, width := s.slots.bytes, s.width
	for at = s.home(p.hash); ; at = 0 {
		for rest := slots[at*width:]; len(rest) > 0; rest, at = rest[width:], at+1 {
			stored = valueOf(rest[:width])
			if stored == 0 || (binary.LittleEndian.Uint64(rest)&compared == want && (s.class == narrow || s.restMatches(rest, p))) {
				return at, stored
			}
		}
	}
}

func (s *shard) restMatches(slot []byte, p *probe) bool {
	if s.class == wide {
		return binary.LittleEndian.Uint64(slot[8:]) == p.second
	}
	key, _ := s.longKey(slot)
	return bytes.Equal(key, p.key)
}

func (s *shard) insert(space *space, p *probe, at int, stored uint64) error {
	if (s.count+1)*100 > s.capacity*maxLoadPercent {
		if err := s.grow(space); err != nil {
			return err
		}
		at, _ = s.find(p)
	}
	if s.class == long {
		offset, err := s.storeKey(space, p.key)
		if err != nil {
			return err
		}
		p.first = uint64(p.hash)<<32 | uint64(offset)
	}
	slot := s.slot(at)
	binary.LittleEndian.PutUint64(slot, p.first)
	if s.class == wide {
		binary.LittleEndian.PutUint64(slot[8:], p.second)
	}
	s.setValue(at, stored)
	s.count++
	return nil
}

func (s *shard) grow(space *space) error {
	capacity := max(8, s.capacity*2)
	if s.capacity >= doubleBelow {
		capacity = s.capacity + s.capacity/5
	}
	return s.resize(space, capacity)
}

func (s *shard) resize(space *space, capacity int) error {
	grown, err := space.allocate(capacity*s.width, false)
	if err != nil {
		return err
	}
	old := s.slots
	s.slots, s.capacity = grown, capacity
	for rest := old.bytes; len(rest) > 0; rest = rest[s.width:] {
		if slot := rest[:s.width]; valueOf(slot) != 0 {
			at := s.home(s.hashOf(slot))
			for valueOf(s.slot(at)) != 0 {
				at = s.next(at)
			}
			copy(s.slot(at), slot)
		}
	}
	space.free(old)
	return nil
}

// remove empties a slot and moves later ones back, so that no tombstones build up.
func (s *shard) remove(hole int) {
	if s.class == long {
		_, entry := s.longKey(s.slot(hole))
		s.keysLive -= len(entry)
	}
	for at := s.next(hole); valueOf(s.slot(at)) != 0; at = s.next(at) {
		home := s.home(s.hashOf(s.slot(at)))
		if s.distance(home, at) >= s.distance(hole, at) {
			copy(s.slot(hole), s.slot(at))
			hole = at
		}
	}
	s.setValue(hole, 0)
	s.count--
}

func (s *shard) distance(from, to int) int {
	if to < from {
		return to + s.capacity - from
	}
	return to - from
}

func (s *shard) storeKey(space *space, key []byte) (offset int, err error) {
	need := binary.MaxVarintLen32 + len(key)
	if s.keysEnd+need > len(s.keys.bytes) {
		if err := s.repackKeys(space, need); err != nil {
			return 0, err
		}
	}
	offset = s.keysEnd
	s.keysEnd += binary.PutUvarint(s.keys.bytes[offset:], uint64(len(key)))
	s.keysEnd += copy(s.keys.bytes[s.keysEnd:], key)
	s.keysLive += s.keysEnd - offset
	return offset, nil
}

// repackKeys moves the keys still in use to a region with room for as many again.
func (s *shard) repackKeys(space *space, need int) error {
	size := 2*(s.keysLive+need) + s.capacity
	if size > math.MaxUint32 {
		return errors.New("the table's keys pass the key index's limit of 32 GB")
	}
	packed, err := space.allocate(size, true)
	if err != nil {
		return err
	}
	end := 0
	for at := range s.capacity {
		if slot := s.slot(at); valueOf(slot) != 0 {
			_, entry := s.longKey(slot)
			binary.LittleEndian.PutUint32(slot, uint32(end))
			end += copy(packed.bytes[end:], entry)
		}
	}
	space.free(s.keys)
	s.keys, s.keysEnd = packed, end
	return nil
}
