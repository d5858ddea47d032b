package jsonscan

import (
	"encoding/binary"
	"iter"
)

// End is what Next returns after an object's last member.
const End = -1 << 31

// Limits on what a Shape remembers. Members beyond them are merely slower.
const (
	maxLeads     = 4096
	maxLeadBytes = 128
)

// Shape remembers how the last object of one kind was written, so that the names in
// the next are recognised by comparing bytes. It belongs to one goroutine.
type Shape struct {
	// SlotOf gives the number by which the caller knows a name.
	SlotOf func(name []byte) int
	leads  []lead
	name   []byte
}

// lead is all that stands before a member's value, such as `,"id":`.
type lead struct {
	// words and masks hold the first 16 bytes.
	words, masks [2]uint64
	text         []byte
	slot         int
}

// Next is Member for an object that is likely to have the shape. It returns the name's slot, or End.
func (s *Scanner) Next(shape *Shape, i int) int {
	rest := s.data[s.pos:]
	if i < len(shape.leads) {
		l := &shape.leads[i]
		if size := len(l.text); size <= 16 && len(rest) >= 16 {
			if (binary.LittleEndian.Uint64(rest)^l.words[0])&l.masks[0]|(binary.LittleEndian.Uint64(rest[8:])^l.words[1])&l.masks[1] == 0 {
				s.pos += size
				return l.slot
			}
		} else if size <= len(rest) && string(rest[:size]) == string(l.text) {
			s.pos += size
			return l.slot
		}
	}
	if i > 0 && len(rest) > 0 && rest[0] == '}' {
		s.pos++
		return End
	}
	return s.learn(shape, i)
}

func (s *Scanner) learn(shape *Shape, i int) int {
	start := s.pos
	name := s.Member(i)
	if name.Kind == None {
		return End
	}
	slot, text := shape.SlotOf(name.Unescaped(&shape.name)), s.Since(start)
	if i > len(shape.leads) || i >= maxLeads || len(text) > maxLeadBytes {
		shape.name = nil
		return slot
	}
	if i == len(shape.leads) {
		shape.leads = append(shape.leads, lead{})
	}
	var head, mask [16]byte
	for at := range copy(head[:], text) {
		mask[at] = 0xFF
	}
	l := &shape.leads[i]
	l.text, l.slot = append(l.text[:0], text...), slot
	for half := range 2 {
		l.words[half], l.masks[half] = binary.LittleEndian.Uint64(head[8*half:]), binary.LittleEndian.Uint64(mask[8*half:])
	}
	return slot
}

// Members yields the names and values of an Object.
func (t Token) Members() iter.Seq2[Token, Token] {
	return func(yield func(name, value Token) bool) {
		s := Over(t.Text)
		for i := 0; t.Kind == Object; i++ {
			if name := s.Member(i); name.Kind == None || !yield(name, s.Value()) {
				return
			}
		}
	}
}

// Elements yields the positions and values of an Array.
func (t Token) Elements() iter.Seq2[int, Token] {
	return func(yield func(int, Token) bool) {
		s := Over(t.Text)
		for i := 0; t.Kind == Array && s.Element(i); i++ {
			if !yield(i, s.Value()) {
				return
			}
		}
	}
}
