package format

import (
	"slices"

	"tarn/storage/batch"
)

// Addition is a column that was added with a default. The rows that a table held then are given that
// at once, but other lanes may still bring rows from before the column.
type Addition struct {
	Column string `json:"column"`
	Type   string `json:"type"`
	// The default is in Word or in Bytes, as its type is held.
	Word  int64  `json:"word,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`
	// Passed holds the lanes that have brought the column. If they lack it later, it has been dropped.
	Passed []uint16 `json:"passed,omitempty"`
}

// Evolved takes in an evolution that has been applied.
func (w *Watch) Evolved(evolution *Evolution) {
	for _, added := range evolution.Defaults {
		if value := added.Value; value.Len() == 1 {
			addition := Addition{Column: added.Column, Type: value.Type.String(), Bytes: value.Data}
			if value.Type.InWords() {
				addition.Word = value.Words[0]
			}
			others := slices.DeleteFunc(slices.Clone(w.Added), func(a Addition) bool { return a.Column == added.Column })
			w.Added = remember(others, addition)
		}
	}
}

// supply gives one addition's default to the rows from before it.
func (w *Watch) supply(i int, d *Decoded) {
	if d.Rows == nil {
		return
	}
	at := d.Rows.Schema.Index(w.Added[i].Column)
	var older []bool
	for n, s := range d.Stretches {
		switch {
		case at < 0 || s.Record >= d.Consumed || slices.Contains(w.Added[i].Passed, s.Lane):
		case !slices.Contains(s.Lacks, at):
			w.Added = slices.Clone(w.Added)
			w.Added[i].Passed = append(slices.Clone(w.Added[i].Passed), s.Lane)
		default:
			older = append(older, make([]bool, len(d.Origins)-len(older))...)
			row, _ := slices.BinarySearch(d.Origins, int32(s.Record))
			for ; row < len(d.Origins) && (n+1 == len(d.Stretches) || int(d.Origins[row]) < d.Stretches[n+1].Record); row++ {
				older[row] = d.Rows.Ops[row] == batch.Upsert || len(d.Rows.Schema.Key) == 0
			}
		}
	}
	if older == nil {
		return
	}
	column := &d.Rows.Columns[at]
	value, ok := w.Added[i].cell(column.Type)
	if !ok {
		return
	}
	filled := batch.Column{Type: column.Type}
	for row, isOlder := range older {
		if isOlder {
			filled.AppendCell(&value, 0)
		} else {
			filled.AppendCell(column, row)
		}
	}
	*column = filled
}

// cell returns the default as its column's type, which may have widened since.
func (a *Addition) cell(to batch.Type) (value batch.Column, ok bool) {
	from, err := batch.ParseType(a.Type)
	if err != nil || !from.WidensTo(to) {
		return value, false
	}
	if value.Type = from; from.InWords() {
		value.AppendWord(a.Word)
	} else {
		value.AppendBytes(a.Bytes)
	}
	return value.Widen(to), true
}
