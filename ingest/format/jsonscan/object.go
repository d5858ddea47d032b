package jsonscan

import "encoding/binary"

// Skip is the slot of a member whose value the caller does not want.
const Skip = -1 << 30

// Limits on what a Layout remembers. Members beyond them are merely slower.
const (
	maxSteps     = 4096
	maxStepBytes = 256
)

// Layout remembers how the last object of one kind was written, so that the names in the next, and
// the members that change in their digits alone, are recognised by comparing bytes. It belongs to one goroutine.
type Layout struct {
	// SlotOf gives the number by which the caller knows a name.
	SlotOf func(name []byte) int
	// Within, if set, gives the layout by which to read a slot's value when that is an object.
	Within func(slot int) *Layout
	// Into receives the members, but for those whose slot is Skip.
	Into *[]Member

	steps []step
	name  []byte
	study study
}

// step is what stands before the value of an object's nth member, such as `,"id":`.
type step struct {
	// words and masks hold the first 16 bytes of lead.
	words, masks [2]uint64
	lead         string
	slot         int
	inner        *Layout
	// run, if set, is likely to match this member and some after it.
	run *run
}

// Object reads an object into the layout's members.
func (s *Scanner) Object(l *Layout) {
	data, pos, members := s.data, s.pos, (*l.Into)[:0]
	studying := l.startObject()
	for i := 0; ; i++ {
		var st *step
		rest, start := data[pos:], pos
		if i < len(l.steps) {
			if st = &l.steps[i]; st.run != nil {
				r := st.run
				if r.matches(rest) {
					r.doubt = max(r.doubt-1, 0)
					members, pos, i = r.appendMembers(members, rest), pos+r.size, i+r.span-1
					continue
				}
				r.doubt += missWeight
				l.study.stale = l.study.stale || r.doubt > maxDoubt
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

		members = grow(members)
		m := &members[len(members)-1]
		m.Slot = st.slot
		pos = s.member(m, st, pos)
		if studying && s.failure == 0 {
			l.study.observe(i, st, data[start:pos], m)
		}
		if st.slot == Skip {
			members = members[:len(members)-1]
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
				m.Set(Integer, data[pos:end])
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
		return &step{slot: learnt.slot, inner: learnt.inner}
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
