package events

import (
	"slices"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
)

// container appends an array, a map or a struct as JSON, with its dates, decimals and the like converted.
func (v *values) container(w *wire, token jsonscan.Token, to *cell.Target) error {
	if token.Kind != jsonscan.Array && token.Kind != jsonscan.Object {
		return cell.ErrKind
	}
	if !w.converts {
		return to.JSON(token.Text)
	}
	v.nested.Truncate(0)
	if err := v.nest(w, token); err != nil {
		return err
	}
	return to.JSON(v.nested.Data)
}

// nest appends a value's JSON to the one that is being put together. A nil wire is one that the schema lacks.
func (v *values) nest(w *wire, token jsonscan.Token) error {
	out := &v.nested
	switch {
	case len(out.Data) > maxBatchBytes:
		return cell.ErrTooLong
	case w == nil || !w.converts || token.Kind == jsonscan.Null:
		out.Data = token.AppendJSON(out.Data)
		return nil
	case token.Kind == jsonscan.Array && w.encoding == asMap:
		// A map whose keys are not strings is an array of pairs.
		pair := wire{encoding: asArray, converts: true, keys: w.keys, items: w.items}
		return v.nestArray(&wire{items: &pair}, token)
	case token.Kind == jsonscan.Array && w.encoding == asArray:
		return v.nestArray(w, token)
	case token.Kind == jsonscan.Object && (w.encoding == asMap || w.encoding == asStruct):
		return v.nestObject(w, token)
	case w.encoding >= asArray:
		return cell.ErrKind
	}
	err := v.convertText(w, token, out)
	out.States, out.Ends = out.States[:0], out.Ends[:0]
	return err
}

func (v *values) nestArray(w *wire, token jsonscan.Token) error {
	out := &v.nested
	out.Data = append(out.Data, '[')
	for i, element := range token.Elements() {
		item := w.items
		if i > 0 {
			out.Data = append(out.Data, ',')
		} else if w.keys != nil {
			item = w.keys
		}
		if err := v.nest(item, element); err != nil {
			return err
		}
	}
	out.Data = append(out.Data, ']')
	return nil
}

func (v *values) nestObject(w *wire, token jsonscan.Token) error {
	out := &v.nested
	out.Data = append(out.Data, '{')
	start := len(out.Data)
	for name, value := range token.Members() {
		if len(out.Data) > start {
			out.Data = append(out.Data, ',')
		}
		out.Data = append(name.AppendJSON(out.Data), ':')
		item, text := w.items, name.Unescaped(&v.text)
		if at := slices.IndexFunc(w.fields, func(f wireField) bool { return f.name == string(text) }); at >= 0 {
			item = w.fields[at].wire
		}
		if err := v.nest(item, value); err != nil {
			return err
		}
	}
	out.Data = append(out.Data, '}')
	return nil
}
