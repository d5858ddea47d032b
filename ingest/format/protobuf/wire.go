package protobuf

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// Fields come in any order and any number of times, so a message is indexed before it is read. The
// index is on the buffer's stack: a head for each field, and then an entry for each value that came.
// They refer to each other by places on the stack, of which zero is never an entry's.
const (
	headFirst = iota
	headLast
	headChosen // in the first field of a oneof, one more than the place of the field that is set
	headSize
)

const (
	entryNext = iota
	entryStart
	entryEnd
	entryPacked
)

// reader is one message being read. After an error it reads nothing more.
type reader struct {
	err error
	out *connect.Buffer
	// limit bounds the buffer's text.
	limit int
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (f *field) wireType() protowire.Type {
	switch f.kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

func (f *field) packable() bool {
	return f.repeated && f.message == nil && f.kind != protoreflect.StringKind && f.kind != protoreflect.BytesKind
}

// index pushes a message's index and returns where its heads are. The caller pops it.
func (r *reader) index(m *Message, data []byte) (heads int) {
	heads = len(r.out.Stack)
	stack := slices.Grow(r.out.Stack, headSize*len(m.fields))[:heads+headSize*len(m.fields)]
	clear(stack[heads:])
	for pos := 0; pos < len(data) && r.err == nil; {
		number, wireType, start, end, next := r.locate(data, pos)
		pos = next
		at := m.place(number)
		if at < 0 || r.err != nil {
			continue
		}
		f, packed := &m.fields[at], int32(0)
		if wireType == protowire.BytesType && f.packable() {
			packed = 1
		} else if wireType != f.wireType() {
			r.fail(fmt.Errorf("its field %s is not written as its type, %s, is", f.descriptor.Name(), f.kind))
		}
		head := heads + headSize*at
		if f.oneof >= 0 {
			chosen := &stack[heads+headSize*f.oneof+headChosen]
			if *chosen > 0 && int(*chosen) != at+1 {
				stack[heads+headSize*int(*chosen-1)+headFirst] = 0
			}
			*chosen = int32(at + 1)
		}
		if entry := int32(len(stack)); stack[head+headFirst] == 0 {
			stack[head+headFirst], stack[head+headLast] = entry, entry
		} else {
			stack[stack[head+headLast]+entryNext], stack[head+headLast] = entry, entry
		}
		stack = append(stack, 0, int32(start), int32(end), packed)
	}
	r.out.Stack = stack
	return heads
}

// locate reads the tag at pos, and returns where its value's content is and where the next tag.
func (r *reader) locate(data []byte, pos int) (number protowire.Number, wireType protowire.Type, start, end, next int) {
	number, wireType, size := protowire.ConsumeTag(data[pos:])
	if size >= 0 {
		start = pos + size
		var content []byte
		switch wireType {
		case protowire.BytesType:
			content, size = protowire.ConsumeBytes(data[start:])
			next = start + size
			start, end = next-len(content), next
		case protowire.StartGroupType:
			content, size = protowire.ConsumeGroup(number, data[start:])
			end, next = start+len(content), start+size
		default:
			size = protowire.ConsumeFieldValue(number, wireType, data[start:])
			end, next = start+size, start+size
		}
	}
	if size < 0 {
		r.fail(fmt.Errorf("at byte %d it is cut short, or gives a length beyond its end or an impossible tag", pos))
		return 0, 0, 0, 0, len(data)
	}
	return number, wireType, start, end, next
}

// content returns the bytes of an entry.
func (r *reader) content(data []byte, entry int32) []byte {
	return data[r.out.Stack[entry+entryStart]:r.out.Stack[entry+entryEnd]]
}

// single returns the value of a field that is not repeated: the last, or for a message all of them merged.
func (r *reader) single(f *field, data []byte, head int) []byte {
	first, last := r.out.Stack[head+headFirst], r.out.Stack[head+headLast]
	if f.message == nil || first == last {
		return r.content(data, last)
	}
	var merged []byte
	for entry := first; entry != 0; entry = r.out.Stack[entry+entryNext] {
		merged = append(merged, r.content(data, entry)...)
	}
	return merged
}

// next reads one value that is not a message from the start of content, and returns the rest.
func (r *reader) next(f *field, content []byte, m *jsonscan.Member, digits *[]byte) (rest []byte) {
	var word uint64
	size := len(content)
	switch f.wireType() {
	case protowire.VarintType:
		word, size = protowire.ConsumeVarint(content)
	case protowire.Fixed64Type:
		word, size = protowire.ConsumeFixed64(content)
	case protowire.Fixed32Type:
		var half uint32
		half, size = protowire.ConsumeFixed32(content)
		word = uint64(half)
	}
	switch {
	case size < 0:
		r.fail(fmt.Errorf("its field %s is cut short", f.descriptor.Name()))
		return nil
	case f.kind == protoreflect.StringKind && !jsonscan.ValidUTF8(content):
		r.fail(connect.ErrNotUTF8)
	}
	f.scalar(word, content, m, digits)
	return content[size:]
}

// scalar gives a member the value that a word or content stands for. A number that has to be text is appended to digits.
func (f *field) scalar(word uint64, content []byte, m *jsonscan.Member, digits *[]byte) {
	start := len(*digits)
	switch f.kind {
	case protoreflect.BoolKind:
		m.Set(jsonscan.False+jsonscan.Kind(min(word, 1)), nil)
	case protoreflect.StringKind:
		m.Set(jsonscan.Raw, content)
	case protoreflect.BytesKind:
		m.Set(jsonscan.Bytes, content)
	case protoreflect.FloatKind:
		m.SetReal(jsonscan.Real32, float64(math.Float32frombits(uint32(word))))
	case protoreflect.DoubleKind:
		m.SetWord(jsonscan.Real64, int64(word))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		m.SetWord(jsonscan.Whole, int64(int32(word)))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		m.SetWord(jsonscan.Whole, int64(uint32(word)))
	case protoreflect.Sint32Kind:
		m.SetWord(jsonscan.Whole, protowire.DecodeZigZag(word&math.MaxUint32))
	case protoreflect.Sint64Kind:
		m.SetWord(jsonscan.Whole, protowire.DecodeZigZag(word))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		if m.SetWord(jsonscan.Whole, int64(word)); word > math.MaxInt64 {
			*digits = strconv.AppendUint(*digits, word, 10)
			m.Set(jsonscan.Integer, (*digits)[start:])
		}
	case protoreflect.EnumKind:
		// An enum is open: a number that it does not name is kept as its digits.
		if m.Set(jsonscan.Raw, f.symbols[int64(int32(word))]); m.Text == nil {
			*digits = strconv.AppendInt(*digits, int64(int32(word)), 10)
			m.Text = (*digits)[start:]
		} else if string(m.Text) == "NULL_VALUE" && f.descriptor.Enum().FullName() == "google.protobuf.NullValue" {
			m.Set(jsonscan.Null, nil)
		}
	default:
		m.SetWord(jsonscan.Whole, int64(word))
	}
}
