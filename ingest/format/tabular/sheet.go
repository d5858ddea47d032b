package tabular

import (
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
	"github.com/xuri/nfp"

	"tarn/ingest/format/cell"
)

// escapedCharacter is how a workbook writes what XML cannot hold.
var escapedCharacter = regexp.MustCompile(`_x[0-9A-Fa-f]{4}_`)

func unescaped(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapedCharacter.ReplaceAllStringFunc(text, func(escape string) string {
		code, _ := strconv.ParseUint(escape[2:6], 16, 16) // the pattern has four digits
		return string(rune(code))
	})
}

// cellFormat is what a number's format says of its meaning.
type cellFormat struct {
	date, clock bool
	// digits is the length to which zeros pad a code, as for 00123.
	digits int
}

func builtInFormat(id int) cellFormat {
	clock := (id >= 18 && id <= 22) || (id >= 45 && id <= 47) || id == 32 || id == 33
	return cellFormat{clock: clock, date: id == 22 || (!clock && ((id >= 14 && id <= 17) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58)))}
}

func customFormat(code string) (f cellFormat) {
	if len(code) > 1 && strings.Trim(code, "0") == "" {
		return cellFormat{digits: len(code)}
	}
	parser, months := nfp.NumberFormatParser(), false
	for _, section := range parser.Parse(code) {
		for _, token := range section.Items {
			if value := strings.ToLower(token.TValue); token.TType == nfp.TokenTypeDateTimes {
				f.date = f.date || strings.ContainsAny(value, "dy")
				f.clock = f.clock || strings.ContainsAny(value, "hs")
				months = months || strings.HasPrefix(value, "m")
			}
			f.clock = f.clock || token.TType == nfp.TokenTypeElapsedDateTimes
		}
	}
	f.date = f.date || (months && !f.clock)
	return f
}

func (w *workbook) readFormats(member string) error {
	custom := map[int]cellFormat{}
	return w.elements(member, func(m *markup, start xml.StartElement) error {
		var list struct {
			Formats []struct {
				ID   int    `xml:"numFmtId,attr"`
				Code string `xml:"formatCode,attr"`
			} `xml:",any"`
		}
		err := m.decode(start, &list)
		if len(w.formats)+len(custom) > elementsMax {
			return faultf("the workbook has more than %d styles", elementsMax)
		}
		for _, entry := range list.Formats {
			if format, ok := custom[entry.ID]; start.Name.Local == "numFmts" {
				custom[entry.ID] = customFormat(entry.Code)
			} else if ok {
				w.formats = append(w.formats, format)
			} else {
				w.formats = append(w.formats, builtInFormat(entry.ID))
			}
		}
		return err
	}, "numFmts", "cellXfs")
}

type sheetCell struct {
	place, kind string
	style       int
	// stored is its value or its own text.
	stored               []byte
	hasValue, hasFormula bool
}

// read replaces the cell with the one that has just started.
func (c *sheetCell) read(m *markup, start xml.StartElement) (err error) {
	*c = sheetCell{place: attribute(start, "r"), kind: attribute(start, "t"), stored: c.stored[:0]}
	if c.style, err = numberIn(start, "s", 0); err != nil {
		return err
	}
	return m.children(func(child xml.StartElement) (err error) {
		switch name, inline := child.Name.Local, c.kind == "inlineStr"; {
		case name == "f":
			c.hasFormula = true
		case name == "v" && !inline:
			c.hasValue = true
			c.stored, err = m.appendText(c.stored[:0])
		case name == "is" && inline:
			c.stored, err = m.appendRichText(c.stored[:0])
		}
		return err
	})
}

func numberIn(element xml.StartElement, name string, absent int) (int, error) {
	if text := strings.TrimSpace(attribute(element, name)); text != "" {
		return strconv.Atoi(text)
	}
	return absent, nil
}

func (w *workbook) rows(s sheet) rowSource {
	return func(take func(*gridRow) error) error {
		var row gridRow
		var textBytes int64
		var scratch sheetCell
		return w.elements(s.path, func(m *markup, start xml.StartElement) error {
			line, err := numberIn(start, "r", int(row.line)+1)
			if err != nil {
				return err
			}
			if row = (gridRow{line: int64(line), cells: row.cells[:0], forms: row.forms[:0]}); row.line <= w.options.skipRows {
				return m.children(func(xml.StartElement) error { return nil })
			}
			size, err := w.fill(&row, m, &scratch)
			if err != nil {
				return err
			}
			if textBytes += int64(size); textBytes > w.textBytesMax {
				return tooLarge(w.textBytesMax)
			}
			return take(&row)
		}, "row")
	}
}

// fill reads the row that has just started, and returns the size of its text.
func (w *workbook) fill(row *gridRow, m *markup, c *sheetCell) (size int, err error) {
	at := 0
	err = m.children(func(child xml.StartElement) (err error) {
		if child.Name.Local != "c" {
			return nil
		}
		if err := c.read(m, child); err != nil {
			return err
		}
		if at++; c.place != "" {
			if at, _, err = excelize.CellNameToCoordinates(c.place); err != nil {
				return err
			}
		}
		text, as, err := w.value(c)
		if err != nil {
			return err
		}
		if size += len(text); size > rowBytesMax {
			return &FileError{Cause: errRowTooLong}
		}
		if c.hasFormula && text == "" && (!c.hasValue || c.kind != "str") {
			row.flaw = fmt.Sprintf("the formula in %s has no saved result; open the workbook in a spreadsheet program and save it", c.place)
		}
		if !w.options.keepSpaces {
			text = strings.Trim(text, " ")
		}
		if text != "" {
			row.set(at-1, text, as)
		}
		return nil
	})
	return size, err
}

func (r *gridRow) set(at int, text string, as form) {
	for len(r.cells) <= at {
		r.cells, r.forms = append(r.cells, ""), append(r.forms, spelled)
	}
	r.cells[at], r.forms[at] = text, as
}

func (w *workbook) value(c *sheetCell) (string, form, error) {
	stored := string(c.stored)
	switch c.kind {
	case "s":
		at, err := strconv.Atoi(strings.TrimSpace(stored))
		if stored == "" {
			return "", spelled, nil
		} else if err != nil || at < 0 || at >= w.shared.Len() {
			return "", spelled, errors.New("cell " + c.place + " refers to a text that the workbook lacks")
		}
		return string(w.shared.Bytes(at)), spelled, nil
	case "b":
		return strconv.FormatBool(stored == "1" || stored == "true"), truth, nil
	}
	if (c.kind != "" && c.kind != "n") || !cell.IsNumber(c.stored) {
		return unescaped(stored), spelled, nil
	}
	value, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return stored, spelled, nil // a number out of range stays a text
	}
	var format cellFormat
	if c.style >= 0 && c.style < len(w.formats) {
		format = w.formats[c.style]
	}
	text, as := w.number(stored, value, format)
	return text, as, nil
}

func (w *workbook) number(stored string, value float64, format cellFormat) (string, form) {
	const lastDay, millisPerDay = 2_958_465, 86_400_000
	days, fraction := math.Modf(value)
	switch {
	case format.date && value >= 0 && value <= lastDay:
		if !w.from1904 && days < 60 {
			days++ // these days come before the 29 February 1900 that spreadsheets count
		}
		start := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
		if w.from1904 {
			start = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		moment := start.AddDate(0, 0, int(days)).Add(time.Duration(math.Round(fraction*millisPerDay)) * time.Millisecond)
		if fraction == 0 && !format.clock {
			return moment.Format(time.DateOnly), quoted
		}
		return moment.Format("2006-01-02 15:04:05.999"), quoted
	case format.clock && math.Abs(value) < 1e5:
		return string(cell.AppendClock(nil, time.Duration(math.Round(value*millisPerDay))*time.Millisecond)), quoted
	case format.digits > len(stored) && fraction == 0 && value >= 0:
		return fmt.Sprintf("%0*.0f", format.digits, value), spelled
	case !strings.ContainsAny(stored, ".eE"):
		return stored, literal
	}
	// A spreadsheet has 15 digits. Any more are the noise of binary fractions, as in 19.989999999999998.
	shown, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 14, 64), 64)
	return strconv.FormatFloat(shown, 'f', -1, 64), literal
}
