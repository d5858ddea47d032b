package jsonscan

import (
	"bytes"
	"encoding/binary"
)

// Most of a change event is the same as the last one but for its digits: positions, times and the names
// around them. A layout studies a few objects to find such members, and then checks each run of
// them against a pattern, eight bytes at a time, in place of reading them one by one.
const (
	// studied is how many objects are studied at a time, and studyEvery the fewest from one study to the next.
	studied, studyEvery = 16, 1024
	// A miss outweighs missWeight matches, and a pattern whose misses come to maxDoubt calls for a new study.
	missWeight, maxDoubt = 3, 100
)

// study is what a layout knows of how its members change.
type study struct {
	// objects counts those since the study began.
	objects int
	stale   bool
	samples []sample
}

// sample is a member as it was first studied.
type sample struct {
	// low and high bound each of its bytes. They are nil if another has not fitted.
	low, high []byte
	seen      int
	part      part
}

// part is a member of a run, whose text is from start to end in that.
type part struct {
	start, end, slot int
	kind             Kind
}

// run is the pattern of span members in a row, which take size bytes.
type run struct {
	size, span int
	doubt      int
	// words cover the text in order, and the last of them ends where it does.
	words []bounds
	parts []part
}

// bounds are the lowest of each of eight bytes, and what would carry each into its top bit from above its highest.
type bounds struct{ low, margin uint64 }

// outside sets the top bit of each of eight bytes that is out of bounds. Only such a byte disturbs its neighbour.
func (b *bounds) outside(text []byte) uint64 {
	above := binary.LittleEndian.Uint64(text) - b.low
	return above | (above + b.margin)
}

// startObject reports whether the next object is to be studied.
func (l *Layout) startObject() (studying bool) {
	s := &l.study
	switch s.objects++; {
	case s.objects == studied+1:
		l.makeRuns()
	case s.objects > studyEvery && (s.stale || s.objects > 64*studyEvery):
		for i := range l.steps {
			l.steps[i].run = nil
		}
		*s = study{objects: 1}
	}
	return s.objects <= studied
}

// observe takes in member i, whose whole text starts with its step's lead.
func (s *study) observe(i int, st *step, text []byte, m *Member) {
	if i == len(s.samples) && i < maxSteps {
		s.samples = append(s.samples, sampleOf(st, text, m))
	}
	if i >= len(s.samples) {
		return
	}
	sample := &s.samples[i]
	fits := len(text) == len(sample.low)
	for at := 0; fits && at < len(text); at++ {
		fits = sample.low[at] <= text[at] && text[at] <= sample.high[at]
	}
	if sample.seen++; !fits {
		sample.low, sample.high = nil, nil
	}
}

// sampleOf lets a value's digits vary only where any would be as valid, and of the same kind.
func sampleOf(st *step, text []byte, m *Member) sample {
	end := len(text)
	if m.IsString() {
		end--
	}
	start := end - len(m.Text)
	if len(text) > maxStepBytes || st.inner != nil || m.Kind == Object || m.Kind == Array || bytes.Contains(m.Text, []byte(`\u`)) {
		return sample{}
	}
	s := sample{low: bytes.Clone(text), high: bytes.Clone(text), part: part{start: start, end: end, slot: st.slot, kind: m.Kind}}
	if st.slot != Skip && (m.Kind == Integer || (m.Kind == Whole && (m.Word < 0 || len(m.Text) > 18))) {
		return sample{}
	}
	for at := start; at < end; at++ {
		switch first := !m.IsString() && (at == start || text[at-1] == '-'); {
		case text[at]-'0' >= 10 || (first && text[at] == '0'):
		case first:
			s.low[at], s.high[at] = '1', '9'
		default:
			s.low[at], s.high[at] = '0', '9'
		}
	}
	return s
}

// makeRuns ends a study.
func (l *Layout) makeRuns() {
	samples := l.study.samples[:min(len(l.study.samples), len(l.steps))]
	for first := 0; first < len(samples); first++ {
		r := &run{}
		var low, high []byte
		for _, s := range samples[first:] {
			if s.low == nil || s.seen < studied/2 {
				break
			}
			if s.part.slot != Skip {
				r.parts = append(r.parts, part{len(low) + s.part.start, len(low) + s.part.end, s.part.slot, s.part.kind})
			}
			low, high, r.span = append(low, s.low...), append(high, s.high...), r.span+1
		}
		if r.size = len(low); r.size >= 8 {
			for at := 0; at < r.size; at += 8 {
				from := min(at, r.size-8)
				lowest, highest := binary.LittleEndian.Uint64(low[from:]), binary.LittleEndian.Uint64(high[from:])
				r.words = append(r.words, bounds{lowest, 0x7F*ones - (highest - lowest)})
			}
			l.steps[first].run = r
		}
		first += r.span
	}
	l.study.samples = nil
}

// matches reports whether text starts with the run, and its last value goes no further.
func (r *run) matches(text []byte) bool {
	if len(text) <= r.size || (text[r.size] != ',' && text[r.size] != '}') {
		return false
	}
	outside, words := r.words[len(r.words)-1].outside(text[r.size-8:]), r.words[:len(r.words)-1]
	for ; len(words) >= 4 && len(text) > 32; words, text = words[4:], text[32:] {
		outside |= words[0].outside(text[:8]) | words[1].outside(text[8:16]) | words[2].outside(text[16:24]) | words[3].outside(text[24:32])
	}
	for ; len(words) > 0 && len(text) > 8; words, text = words[1:], text[8:] {
		outside |= words[0].outside(text)
	}
	return outside&highs == 0
}

func (r *run) appendMembers(members []Member, text []byte) []Member {
	for i := range r.parts {
		p := &r.parts[i]
		members = grow(members)
		m := &members[len(members)-1]
		m.Text, m.Kind, m.Word, m.Slot = text[p.start:p.end], p.kind, 0, p.slot
		if p.kind == Whole {
			m.Word = knownDigits(text[p.start:], p.end-p.start)
		}
	}
	return members
}

// knownDigits is Digits for text that is known to start with count of them.
func knownDigits(text []byte, count int) int64 {
	if len(text) < 8 {
		value, _ := Digits(text)
		return int64(value)
	}
	first := (count-1)%8 + 1
	value := eightDigits((binary.LittleEndian.Uint64(text) ^ '0'*ones) << (64 - 8*uint(first)))
	for text = text[first:count]; len(text) >= 8; text = text[8:] {
		value = value*1e8 + eightDigits(binary.LittleEndian.Uint64(text)^'0'*ones)
	}
	return int64(value)
}

// grow adds a member that is yet to be set.
func grow(members []Member) []Member {
	if len(members) == cap(members) {
		return append(members, Member{})
	}
	return members[:len(members)+1]
}
