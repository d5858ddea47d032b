package tabular

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"path"
	"slices"
	"strings"

	"tarn/storage/batch"
)

const (
	workbookPath = "xl/workbook.xml"
	// sharedBytesMax bounds a workbook's distinct texts, which are held in memory.
	sharedBytesMax = 256 << 20
)

// workbook is an xlsx file. Its XML is decoded here because excelize's stream of rows gives neither a
// cell's type nor its format, and ends without an error where a sheet is damaged.
type workbook struct {
	ctx     context.Context
	archive *zip.Reader
	options *Options
	// textBytesMax bounds a sheet's cells once each has its shared text.
	textBytesMax int64
	from1904     bool
	sheets       []sheet
	shared       batch.Column
	formats      []cellFormat
}

type sheet struct {
	Name  string `xml:"name,attr"`
	State string `xml:"state,attr"`
	ID    string `xml:"id,attr"`
	path  string
}

func prepareWorkbook(ctx context.Context, p *part, archive *zip.Reader, options *Options, table *batch.Schema, textBytesMax int64) error {
	w := &workbook{ctx: ctx, archive: archive, options: options, textBytesMax: textBytesMax, shared: batch.Column{Type: batch.Of(batch.String)}}
	if err := w.readIndex(); err != nil {
		return err
	}
	chosen, err := w.choose(table)
	if err != nil {
		return err
	}
	return prepareGrid(p, w.rows(chosen), options, table)
}

func (w *workbook) readIndex() error {
	targets, linked := map[string]string{}, map[string]bool{}
	err := w.elements("xl/_rels/workbook.xml.rels", func(m *markup, start xml.StartElement) error {
		var link struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:"Type,attr"`
			Target string `xml:"Target,attr"`
		}
		if err := m.decode(start, &link); err != nil {
			return err
		}
		target, absolute := strings.CutPrefix(link.Target, "/")
		if !absolute {
			target = path.Join("xl", target)
		}
		kind := path.Base(link.Type)
		if linked[kind+" "+target] { // or a small file could have one large part read without end
			return nil
		}
		switch linked[kind+" "+target] = true; kind {
		case "worksheet":
			targets[link.ID] = target
		case "sharedStrings":
			return w.readShared(target)
		case "styles":
			return w.readFormats(target)
		}
		return nil
	}, "Relationship")
	if err != nil {
		return err
	}
	return w.elements(workbookPath, func(m *markup, start xml.StartElement) error {
		var index struct {
			Properties struct {
				From1904 bool `xml:"date1904,attr"`
			} `xml:"workbookPr"`
			Sheets []sheet `xml:"sheets>sheet"`
		}
		err := m.decode(start, &index)
		w.from1904 = index.Properties.From1904
		for _, s := range index.Sheets {
			if s.path = targets[s.ID]; s.path != "" {
				w.sheets = append(w.sheets, s)
				delete(targets, s.ID)
			}
		}
		return err
	}, "workbook")
}

func (w *workbook) readShared(member string) error {
	var text []byte
	return w.elements(member, func(m *markup, _ xml.StartElement) (err error) {
		text, err = m.appendRichText(text[:0])
		if w.shared.AppendString(unescaped(string(text))); w.shared.Size() > sharedBytesMax {
			return faultf("the workbook has more than %d MiB of distinct text; save it as CSV", sharedBytesMax>>20)
		}
		return err
	}, "si")
}

// choose returns the sheet that the option names, or else the only visible one that holds a table, or the table's columns.
func (w *workbook) choose(table *batch.Schema) (sheet, error) {
	var names []string
	var filled, tables, matching []sheet
	for _, s := range w.sheets {
		if names = append(names, s.Name); strings.EqualFold(s.Name, w.options.sheet) {
			return s, nil
		}
		if w.options.sheet != "" || (s.State != "" && s.State != "visible") {
			continue
		}
		rows, err := sample(w.rows(s))
		if err != nil {
			return s, err
		}
		if len(rows) > 0 {
			filled = append(filled, s)
		}
		if slices.ContainsFunc(rows, func(row *gridRow) bool { return row.filled() > 1 }) {
			tables = append(tables, s)
		}
		if slices.ContainsFunc(rows, func(row *gridRow) bool { return 2*row.matches(table) > row.filled() }) {
			matching = append(matching, s)
		}
	}
	for _, candidates := range [][]sheet{matching, tables, filled} {
		if len(candidates) == 1 {
			return candidates[0], nil
		}
	}
	if len(filled) == 0 && len(w.sheets) > 0 && w.options.sheet == "" {
		return w.sheets[0], nil
	}
	return sheet{}, askf("sheet", "the workbook has the sheets %.200q; set sheet to the name of the one to load", names)
}
