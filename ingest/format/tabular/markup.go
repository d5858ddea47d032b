package tabular

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"

	"tarn/storage/guard"
)

// An element takes many times more memory than its text, so these bound its depth, and those in one row, text or list of styles.
const elementDepthMax, elementsMax = 100, 250_000

// markup reads one XML member of a workbook. Cells and texts are walked token by token, as decoding
// them into structs takes nearly twice as long.
type markup struct {
	from *xml.Decoder
	// open has the elements that have not ended, and elements counts those since the last that was asked for.
	open     []xml.Name
	elements int
	// again is a token that Token is to give once more.
	again xml.Token
}

// elements passes take each element of a member that has one of the names. take must read it to its end.
func (w *workbook) elements(member string, take func(*markup, xml.StartElement) error, names ...string) error {
	file, err := w.archive.Open(member)
	if err != nil {
		return faultf("the workbook lacks its part %s", member)
	}
	defer func() { _ = file.Close() }() // it is only read
	limited := &io.LimitedReader{R: file}
	m := &markup{from: xml.NewDecoder(limited)}
	for {
		limited.N, m.elements = rowBytesMax, 0
		token, err := m.Token()
		if start, ok := token.(xml.StartElement); ok && slices.Contains(names, start.Name.Local) {
			if err = guard.Proceed(w.ctx); err == nil {
				err = take(m, start)
			}
		}
		switch {
		case limited.N == 0:
			return &FileError{Cause: errRowTooLong}
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errSampled):
			return err
		case err != nil:
			return damaged("a workbook", err)
		}
	}
}

// Token refuses XML that is badly nested, or that passes elementDepthMax or elementsMax.
func (m *markup) Token() (token xml.Token, err error) {
	if token, m.again = m.again, nil; token != nil {
		return token, nil
	}
	token, err = m.from.RawToken()
	switch tag := token.(type) {
	case xml.StartElement:
		m.open, m.elements = append(m.open, tag.Name), m.elements+1
		if len(m.open) > elementDepthMax || m.elements > elementsMax {
			return nil, faultf("the workbook's XML nests more than %d deep, or has more than %d elements in a row or a list", elementDepthMax, elementsMax)
		}
	case xml.EndElement:
		if len(m.open) == 0 || m.open[len(m.open)-1] != tag.Name {
			return nil, fmt.Errorf("</%.50s> closes no element", tag.Name.Local)
		}
		m.open = m.open[:len(m.open)-1]
	case nil:
		if errors.Is(err, io.EOF) && len(m.open) > 0 {
			return nil, io.ErrUnexpectedEOF
		}
	}
	return token, err
}

// decode reads the element that has just started into a struct.
func (m *markup) decode(start xml.StartElement, into any) error {
	m.again = start
	return xml.NewTokenDecoder(m).Decode(into)
}

// children reads the element that has just started to its end. It passes take each child, and skips what take leaves of that.
func (m *markup) children(take func(xml.StartElement) error) error {
	for depth := len(m.open); len(m.open) >= depth; {
		token, err := m.Token()
		if start, ok := token.(xml.StartElement); ok && len(m.open) == depth+1 {
			err = take(start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// appendText reads the element that has just started to its end, and appends its own text.
func (m *markup) appendText(to []byte) ([]byte, error) {
	for depth := len(m.open); len(m.open) >= depth; {
		token, err := m.Token()
		if err != nil {
			return to, err
		}
		if text, ok := token.(xml.CharData); ok && len(m.open) == depth {
			to = append(to, text...)
		}
	}
	return to, nil
}

// appendRichText is appendText for a text that is whole or in runs. A guide to its pronunciation is left out.
func (m *markup) appendRichText(to []byte) ([]byte, error) {
	err := m.children(func(child xml.StartElement) (err error) {
		switch child.Name.Local {
		case "t":
			to, err = m.appendText(to)
		case "r":
			to, err = m.appendRichText(to)
		}
		return err
	})
	return to, err
}

func attribute(of xml.StartElement, name string) string {
	for _, each := range of.Attr {
		if each.Name.Local == name {
			return each.Value
		}
	}
	return ""
}
