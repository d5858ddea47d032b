package protobuf

import (
	"errors"
	"fmt"
	"math"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// Read implements connect.Plan. Fields that the schema lacks are passed over.
func (m *Message) Read(data []byte, selection *connect.Selection, into *connect.Buffer) error {
	r := reader{out: into, limit: connect.TextLimit(len(data))}
	if len(data) > math.MaxInt32/8 {
		r.fail(errors.New("it is over 256 MB"))
	}
	into.Text, into.Stack = into.Text[:0], into.Stack[:0]
	if r.message(m, data, selection); r.err != nil {
		return fmt.Errorf("invalid Protobuf: %w", r.err)
	}
	return nil
}

// message reads each field into its member.
func (r *reader) message(m *Message, data []byte, selection *connect.Selection) {
	heads := r.index(m, data)
	for i := 0; i < len(m.fields) && r.err == nil; i++ {
		f, member, head := &m.fields[i], &r.out.Members[selection.At+i], heads+headSize*i
		if inner := selection.Within(i); inner != nil && r.out.Stack[head+headFirst] != 0 {
			member.Set(jsonscan.Object, nil)
			r.message(f.message, r.single(f, data, head), inner)
		} else {
			r.member(f, data, head, member)
		}
		member.Slot = selection.Slots[i]
	}
	r.out.Stack = r.out.Stack[:heads]
}

func (r *reader) member(f *field, data []byte, head int, member *jsonscan.Member) {
	switch m := f.message; {
	case !f.repeated && r.out.Stack[head+headFirst] == 0:
		*member = f.absent
	case !f.repeated && m == nil:
		r.next(f, r.single(f, data, head), member, &r.out.Text)
	case !f.repeated && m.transparent && len(m.fields) == 1 && m.fields[0].message == nil:
		content := r.single(f, data, head)
		inner := r.index(m, content)
		r.member(&m.fields[0], content, inner, member)
		r.out.Stack = r.out.Stack[:inner]
	default:
		start := len(r.out.Text)
		r.fieldJSON(f, data, head, 1)
		member.SetJSON(r.out.Text[start:])
	}
}

func (r *reader) write(text ...byte) { r.out.Text = append(r.out.Text, text...) }

// fieldJSON appends all of a field's values to the buffer's text.
func (r *reader) fieldJSON(f *field, data []byte, head, depth int) {
	first := r.out.Stack[head+headFirst]
	switch {
	case r.err != nil:
	case f.repeated:
		r.listJSON(f, data, first, depth)
	case first == 0:
		r.out.Text = f.absent.AppendJSON(r.out.Text)
	default:
		r.valueJSON(f, r.single(f, data, head), depth)
	}
}

func (r *reader) listJSON(f *field, data []byte, entry int32, depth int) {
	brackets := "[]"
	if f.isMap {
		brackets = "{}"
	}
	r.write(brackets[0])
	for start := len(r.out.Text); entry != 0; entry = r.out.Stack[entry+entryNext] {
		content := r.content(data, entry)
		for more := len(content) > 0 || r.out.Stack[entry+entryPacked] == 0; more && r.err == nil; more = len(content) > 0 {
			if len(r.out.Text) > start {
				r.write(',')
			}
			content = r.valueJSON(f, content, depth)
		}
	}
	r.write(brackets[1])
}

// valueJSON appends the value that content starts with, and returns the rest.
func (r *reader) valueJSON(f *field, content []byte, depth int) (rest []byte) {
	m := f.message
	switch {
	case len(r.out.Text) > r.limit:
		r.fail(connect.ErrTooLarge)
		return nil
	case depth > connect.MaxDepth:
		r.fail(connect.ErrTooDeep)
		return nil
	case m == nil:
		var member jsonscan.Member
		var digits []byte
		rest = r.next(f, content, &member, &digits)
		r.out.Text = member.AppendJSON(r.out.Text)
		return rest
	}
	heads := r.index(m, content)
	switch {
	case f.isMap:
		r.entryJSON(m, content, heads, depth)
	case m.transparent:
		at := max(int(r.out.Stack[heads+headChosen])-1, 0)
		r.fieldJSON(&m.fields[at], content, heads+headSize*at, depth+1)
	default:
		r.write('{')
		for i := range m.fields {
			if i > 0 {
				r.write(',')
			}
			r.write(m.fields[i].label...)
			r.fieldJSON(&m.fields[i], content, heads+headSize*i, depth+1)
		}
		r.write('}')
	}
	r.out.Stack = r.out.Stack[:heads]
	return nil
}

// entryJSON appends a map's entry as an object's member, whose name has to be a string.
func (r *reader) entryJSON(entry *Message, content []byte, heads, depth int) {
	key := &entry.fields[0]
	bare := key.absent.Kind != jsonscan.Raw
	if bare {
		r.write('"')
	}
	if r.fieldJSON(key, content, heads, depth); bare {
		r.write('"')
	}
	r.write(':')
	r.fieldJSON(&entry.fields[1], content, heads+headSize, depth+1)
}
