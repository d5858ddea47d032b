package jsonscan

import (
	"encoding/binary"
	"slices"
)

// Skip is the slot of a member whose value the caller does not want.
const Skip = -1 << 30

// Limits on what a Layout remembers. Members beyond them are merely slower.
const (
	maxSteps     = 4096
	maxStepBytes = 256
	// patience is how many unwanted values must repeat before they are expected to.
	patience = 16
)

// Layout remembers how the last object of one kind was written, so that the names in the next, and
// the unwanted values that never change, are recognised by comparing bytes. It belongs to one goroutine.
type Layout struct {
	// SlotOf gives the number by which the caller knows a name.
	SlotOf func(name []byte) int
	// Within, if set, gives the layout by which to read a slot's value when that is an object.
	Within func(slot int) *Layout
	// Into receives the members, but for those whose slot is Skip.
	Into *[]Member

	steps []step
	name  []byte
}

// step is what stands before the value of an object's nth member, such as `,"id":`.
type step struct {
	// words and masks hold the first 16 bytes of lead.
	words, masks [2]uint64
	lead         string
	slot         int
	inner        *Layout

	// run is this member and those after it, as far as they are unwanted and constant, and span their count.
	run  string
	span int
	// last is an unwanted member as it was last written, and repeats how often in a row. One that changes is never tried again.
	last    string
	repeats int
}

// Object reads an object into the layout's members.
func (s *Scanner) Object(l *Layout) {
	data, pos, members := s.data, s.pos, (*l.Into)[:0]
	for i := 0; ; i++ {
		var st *step
		rest, start := data[pos:], pos
		if i < len(l.steps) {
			if st = &l.steps[i]; st.span > 0 {
				if len(rest) > len(st.run) && string(rest[:len(st.run)]) == st.run {
					pos, i = pos+len(st.run), i+st.span-1
					continue
				}
				l.forgetRun(i)
			}
			if size := len(st.lead); size <= 16 && len(rest) >= 16 {
				if (binary.LittleEndian.Uint64(rest)^st.words[0])&st.masks[0]|(binary.LittleEndian.Uint64(rest[8:])^st.words[1])&st.masks[1] != 0 {
					st = nil
				}
			} else if size > len(rest) || string(rest[:size]) != st.lead {
				st = nil
			}
		}
		if st != nil {
			pos += len(st.lead)
		} else if i > 0 && len(rest) > 0 && rest[0] == '}' {
			pos++
			break
		} else {
			s.pos = pos
			st = s.learn(l, i)
			if pos = s.pos; st == nil {
				break
			}
		}

		if len(members) == cap(members) {
			members = slices.Grow(members, 1)
		}
		members = members[:len(members)+1]
		m := &members[len(members)-1]
		m.Slot = st.slot
		pos = s.member(m, st, pos)
		if st.slot == Skip {
			if members = members[:len(members)-1]; st.repeats >= 0 && st.repeats < patience && s.failure == 0 {
				l.noteUnwanted(st, data[start:pos], m.Kind)
			}
		}
	}
	s.pos, *l.Into = pos, members
}

// member reads the value at pos, and returns its end.
func (s *Scanner) member(m *Member, st *step, pos int) int {
	data := s.data
	if pos+1 < len(data) {
		switch c := data[pos]; {
		case c == '"':
			if end := plainEnd(data, pos+1); end < len(data) && data[end] == '"' {
				m.Set(String, data[pos+1:end])
				return end + 1
			}
		case c-'1' < 9 && st.slot == Skip:
			if end := digitsEnd(data, pos+1); end < len(data) && data[end] != '.' && data[end]|0x20 != 'e' {
				m.Kind = Integer
				return end
			}
		case c-'1' < 9:
			value, count := Digits(data[pos:])
			if end := pos + count; count <= 18 && end < len(data) && data[end] != '.' && data[end]|0x20 != 'e' {
				m.Text, m.Kind, m.Word = data[pos:end], Whole, int64(value)
				return end
			}
		case c == 'n' && pos+4 <= len(data) && string(data[pos:pos+4]) == "null":
			m.Set(Null, data[pos:pos+4])
			return pos + 4
		}
	}
	if s.pos = pos; st.inner != nil && s.Peek() == '{' {
		pos = s.pos
		s.Object(st.inner)
		m.Set(Object, data[pos:s.pos])
		return s.pos
	}
	token := s.Value()
	m.Set(token.Kind, token.Text)
	if value, ok := token.Int(); ok && (value != 0 || len(token.Text) == 1) {
		m.Kind, m.Word = Whole, value
	}
	return s.pos
}

// learn reads up to the value of member i, or past the object's end, where it returns nil.
func (s *Scanner) learn(l *Layout, i int) *step {
	start := s.pos
	name := s.Member(i)
	if name.Kind == None {
		return nil
	}
	learnt := step{lead: string(s.data[start:min(s.pos, start+maxStepBytes)]), slot: l.SlotOf(name.Unescaped(&l.name))}
	if l.Within != nil {
		learnt.inner = l.Within(learnt.slot)
	}
	if i > len(l.steps) || i >= maxSteps || len(learnt.lead) == maxStepBytes {
		l.name = nil
		return &step{slot: learnt.slot, inner: learnt.inner, repeats: -1}
	}
	var head, mask [16]byte
	for at := range copy(head[:], learnt.lead) {
		mask[at] = 0xFF
	}
	for half := range 2 {
		learnt.words[half], learnt.masks[half] = binary.LittleEndian.Uint64(head[8*half:]), binary.LittleEndian.Uint64(mask[8*half:])
	}
	if i == len(l.steps) {
		l.steps = append(l.steps, step{})
	}
	l.steps[i] = learnt
	return &l.steps[i]
}

// noteUnwanted learns whether a member is constant. A number never counts, since a longer one starts the same.
func (l *Layout) noteUnwanted(st *step, text []byte, kind Kind) {
	switch {
	case st.repeats == 0 && len(text) <= maxStepBytes && kind != Integer && kind != Whole && kind != Number:
		st.last = string(text)
	case st.last != string(text):
		st.repeats = -1
		return
	}
	if st.repeats++; st.repeats < patience {
		return
	}
	// Runs are joined from the back, and kept short so that joining them stays cheap.
	st.run, st.span = st.last, 1
	for at := min(len(l.steps), maxRunSteps) - 2; at >= 0; at-- {
		if this, next := &l.steps[at], &l.steps[at+1]; this.span > 0 && next.span > 0 && len(next.run) < maxStepBytes {
			this.run, this.span = this.last+next.run, 1+next.span
		}
	}
}

// maxRunSteps bounds the members among which runs are joined.
const maxRunSteps = 64

// forgetRun shortens a run that did not come to its first member, or if it was that already, gives it up.
func (l *Layout) forgetRun(i int) {
	if st := &l.steps[i]; st.span > 1 {
		st.run, st.span = st.last, 1
	} else {
		st.run, st.span, st.repeats = "", 0, -1
	}
}
