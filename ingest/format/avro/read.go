package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/google/uuid"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

var (
	errShort   = errors.New("it is cut short, or gives a length beyond its end")
	errInteger = errors.New("it has an integer that is too large for its type")
	errIndex   = errors.New("it has a branch, a symbol or a truth value that its schema lacks")
)

// reader is one message being read. After an error it reads nothing more.
type reader struct {
	data []byte
	pos  int
	err  error
	out  *connect.Buffer
}

// Read implements connect.Plan.
func (s *Schema) Read(data []byte, selection *connect.Selection, into *connect.Buffer) error {
	r := reader{data: data, out: into}
	into.Text = into.Text[:0]
	switch root := s.root; {
	case root.value().kind != recordKind:
		r.record([]field{fieldOf(root)}, selection)
	case root.kind == unionKind && r.branch(root).kind == nullKind:
		r.fail(errors.New("it is a null in place of a record"))
	default:
		r.record(root.value().fields, selection)
	}
	switch {
	case r.err != nil:
		return fmt.Errorf("invalid Avro: %w", r.err)
	case r.pos < len(data):
		return fmt.Errorf("invalid Avro: %d bytes follow the end that its schema gives", len(data)-r.pos)
	}
	return nil
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.data)
}

func unzigzag(word uint64) int64 { return int64(word>>1) ^ -int64(word&1) }

// long reads a zigzag varint.
func (r *reader) long() int64 {
	word, size := binary.Uvarint(r.data[r.pos:])
	switch {
	case size == 0:
		r.fail(errShort)
	case size < 0:
		r.fail(errInteger)
	default:
		r.pos += size
	}
	return unzigzag(word)
}

func (r *reader) take(size int64) []byte {
	if uint64(size) > uint64(len(r.data)-r.pos) {
		r.fail(errShort)
		return nil
	}
	r.pos += int(size)
	return r.data[r.pos-int(size) : r.pos]
}

// branch reads which branch of a union follows. After an error it gives the union, which is read as null.
func (r *reader) branch(union *node) *node {
	if at := r.long(); uint64(at) < uint64(len(union.branches)) {
		return union.branches[at]
	}
	r.fail(errIndex)
	return union
}

// record reads each field into its member. The commonest values are read in place, where there
// is room to look ahead, and all others by value.
func (r *reader) record(fields []field, selection *connect.Selection) {
	const lookAhead = 10
	members, slots := r.out.Members[selection.At:][:len(fields)], selection.Slots[:len(fields)]
	data, pos := r.data, r.pos
	for i := range fields {
		f, m, slot := &fields[i], &members[i], slots[i]
		m.Slot = slot
		if rest := data[pos:]; len(rest) >= lookAhead {
			if f.optional && rest[0] == f.presentMark^2 {
				m.Set(jsonscan.Null, nil)
				pos++
				continue
			}
			mark := 0
			if f.optional {
				mark = 1
			}
			word := binary.LittleEndian.Uint64(rest[mark:])
			switch {
			case f.optional && rest[0] != f.presentMark:
			case f.kind == longKind || f.kind == intKind:
				stops := ^word & 0x8080808080808080
				size := bits.TrailingZeros64(stops)>>3 + 1
				if size > 8 && rest[mark+8] >= 0x80 {
					break
				}
				if slot != jsonscan.Skip {
					value := varint(word, stops, rest[mark+8])
					if f.kind == intKind && value != int64(int32(value)) {
						break
					}
					m.SetWord(jsonscan.Whole, value)
				}
				pos += mark + size
				continue
			case f.kind == stringKind && word&0x81 == 0:
				end := mark + 1 + int(byte(word)>>1)
				if end > len(rest) || (slot != jsonscan.Skip && !jsonscan.ValidUTF8(rest[mark+1:end])) {
					break
				}
				m.Set(jsonscan.Raw, rest[mark+1:end])
				pos += end
				continue
			}
		}
		r.pos = pos
		r.value(f.node, m, selection.Within(i))
		pos = r.pos
	}
	r.pos = pos
}

// varint closes up the groups of seven bits in a word, as far as the first of its stops, or else with a ninth.
func varint(word, stops uint64, ninth byte) int64 {
	word &= (stops ^ (stops - 1)) & 0x7F7F7F7F7F7F7F7F
	word = word&0x007F007F007F007F | word&0x7F007F007F007F00>>1
	word = word&0x00003FFF00003FFF | word&0x3FFF00003FFF0000>>2
	word = word&0x000000000FFFFFFF | word&0x0FFFFFFF00000000>>4
	if stops == 0 {
		word |= uint64(ninth) << 56
	}
	return unzigzag(word)
}

// value reads any field. A record is read by inner, if that is set.
func (r *reader) value(n *node, m *jsonscan.Member, inner *connect.Selection) {
	if n.kind == unionKind && !n.tagged {
		n = r.branch(n)
	}
	switch {
	case n.kind < arrayKind:
		r.scalar(n, m)
	case n.kind == recordKind && inner != nil:
		m.Set(jsonscan.Object, nil)
		r.record(n.fields, inner)
	default:
		start := len(r.out.Text)
		r.json(n, 1)
		m.SetJSON(r.out.Text[start:])
	}
}

// scalar reads a value of a type that has no parts.
func (r *reader) scalar(n *node, m *jsonscan.Member) {
	switch n.kind {
	case nullKind:
		m.Set(jsonscan.Null, nil)
	case booleanKind:
		if value := r.take(1); len(value) == 1 && value[0] <= 1 {
			m.Set(jsonscan.False+jsonscan.Kind(value[0]), nil)
		} else {
			r.fail(errIndex)
		}
	case intKind, longKind:
		if m.SetWord(jsonscan.Whole, r.long()); n.kind == intKind && m.Word != int64(int32(m.Word)) {
			r.fail(errInteger)
		}
	case floatKind:
		if value := r.take(4); value != nil {
			m.SetReal(jsonscan.Real32, float64(math.Float32frombits(binary.LittleEndian.Uint32(value))))
		}
	case doubleKind:
		if value := r.take(8); value != nil {
			m.SetWord(jsonscan.Real64, int64(binary.LittleEndian.Uint64(value)))
		}
	case bytesKind:
		m.Set(jsonscan.Bytes, r.take(r.long()))
	case stringKind:
		m.Set(jsonscan.Raw, r.text())
	case fixedKind:
		if m.Set(jsonscan.Bytes, r.take(int64(n.size))); n.uuid && r.err == nil {
			m.Set(jsonscan.Raw, []byte(uuid.UUID(m.Text).String()))
		}
	case enumKind:
		if at := r.long(); uint64(at) < uint64(len(n.symbols)) {
			m.Set(jsonscan.Raw, n.symbols[at])
		} else {
			r.fail(errIndex)
		}
	}
}

func (r *reader) text() []byte {
	text := r.take(r.long())
	if !jsonscan.ValidUTF8(text) {
		r.fail(connect.ErrNotUTF8)
	}
	return text
}

func (r *reader) write(text ...byte) { r.out.Text = append(r.out.Text, text...) }

// json appends a value to the buffer's text.
func (r *reader) json(n *node, depth int) {
	switch {
	case r.err != nil:
		return
	case depth > connect.MaxDepth:
		r.fail(connect.ErrTooDeep)
		return
	case len(r.out.Text) > connect.TextLimit(len(r.data)):
		r.fail(connect.ErrTooLarge)
		return
	}
	switch n.kind {
	case unionKind:
		branch := r.branch(n)
		if !n.tagged || branch.kind == nullKind {
			r.json(branch, depth)
			return
		}
		r.write('{')
		r.write(branch.label...)
		r.json(branch, depth+1)
		r.write('}')
	case recordKind:
		r.write('{')
		for i := 0; i < len(n.fields) && r.err == nil; i++ {
			if i > 0 {
				r.write(',')
			}
			r.write(n.fields[i].label...)
			r.json(n.fields[i].node, depth+1)
		}
		r.write('}')
	case arrayKind:
		r.write('[')
		r.blocks(n, depth)
		r.write(']')
	case mapKind:
		r.write('{')
		r.blocks(n, depth)
		r.write('}')
	default:
		var m jsonscan.Member
		r.scalar(n, &m)
		r.out.Text = m.AppendJSON(r.out.Text)
	}
}

// blocks reads the items of an array or a map. Each adds to the text, whose limit ends a count that is absurd.
func (r *reader) blocks(n *node, depth int) {
	start := len(r.out.Text)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size in bytes
		}
		if uint64(count) > uint64(connect.TextLimit(len(r.data))) {
			r.fail(errShort)
		}
		for ; count > 0 && r.err == nil; count-- {
			if len(r.out.Text) > start {
				r.write(',')
			}
			if n.kind == mapKind {
				r.out.Text = append(jsonscan.AppendQuoted(r.out.Text, r.text()), ':')
			}
			r.json(n.items, depth+1)
		}
	}
}
