package poll

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"tarn/ingest/format/jsonscan"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
)

var errNotPolled = errors.New("it is not a record of a table that is polled")

// layout describes a table's rows. A record has it as its key, so that a rejected one can be read again
// later. The record's value is a JSON object of each column's text, or is empty to announce the layout.
type layout struct {
	// Columns are in the order of a value's members. The first KeyWidth are the key.
	Columns  []column `json:"columns"`
	KeyWidth int      `json:"keyWidth"`

	encoded []byte
	seed    uint64
	scratch []byte
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Place is the column's position in the source's table.
	Place   int            `json:"place"`
	NotNull bool           `json:"notNull,omitempty"`
	Form    *sourcedb.Form `json:"form"`
}

func newLayout(table *sourcedb.Table, columns []*sourcedb.Column, keyWidth int) *layout {
	l := &layout{KeyWidth: keyWidth}
	for _, c := range columns {
		place := slices.IndexFunc(table.Columns, func(other sourcedb.Column) bool { return other.Name == c.Name })
		l.Columns = append(l.Columns, column{Name: c.Name, Type: c.Type.String(), Place: place, NotNull: c.NotNull, Form: c.Form})
	}
	l.encoded, _ = json.Marshal(l) // it has nothing that can fail
	l.seed = xxh3.Hash(l.encoded)
	return l
}

func parseLayout(encoded []byte) (*layout, error) {
	l := &layout{encoded: encoded}
	if json.Unmarshal(encoded, l) != nil || l.KeyWidth < 1 || l.KeyWidth > len(l.Columns) ||
		slices.ContainsFunc(l.Columns, func(c column) bool { _, err := batch.ParseType(c.Type); return err != nil || c.Form == nil }) {
		return &layout{}, errNotPolled
	}
	return l, nil
}

func (l *layout) appendRow(dst []byte, cells [][]byte) []byte {
	for i, text := range cells {
		dst = append(jsonscan.AppendQuoted(append(dst, "{,"[min(i, 1)]), []byte(l.Columns[i].Name)), ':')
		if text == nil {
			dst = append(dst, "null"...)
		} else {
			dst = jsonscan.AppendQuoted(dst, text)
		}
	}
	return append(dst, '}')
}

// keyText returns a value's key as id=1, day=2024-02-29.
func (l *layout) keyText(value []byte) (text []byte) {
	s := jsonscan.Over(value)
	for i := range l.KeyWidth {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = append(s.Member(i).AppendUnescaped(text), '=')
		text = s.Value().AppendUnescaped(text)
	}
	return text
}

// hash returns the hashes of a row's key and of the whole row.
func (l *layout) hash(cells [][]byte) (key, row uint64) {
	l.scratch = l.scratch[:0]
	for i, text := range cells {
		length := int64(len(text))
		if text == nil {
			length = -1
		}
		if l.scratch = append(binary.AppendVarint(l.scratch, length), text...); i == l.KeyWidth-1 {
			key = xxh3.Hash(l.scratch)
		}
	}
	return key, xxh3.HashSeed(l.scratch, l.seed)
}
