package tabular

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"io"
	"math/bits"
	"strings"
	"unicode/utf8"

	"tarn/storage/batch"
)

// delimited is a CSV or TSV file.
type delimited struct {
	*text
	options   *Options
	delimiter rune
	// spaced is set where a space comes between a delimiter and a quote.
	spaced bool
	// skip is how many lines come before the table for certain.
	skip int64
}

func prepareDelimited(ctx context.Context, p *part, c content, format string, options *Options, table *batch.Schema) error {
	t, err := openText(ctx, c, options.encoding)
	if err != nil {
		return err
	}
	d := &delimited{text: t, options: options, delimiter: options.delimiter, skip: options.skipRows}
	first, _, _ := bytes.Cut(t.head, []byte("\n"))
	if told, ok := bytes.CutPrefix(bytes.Trim(first, "\r\""), []byte("sep=")); ok && len(told) == 1 {
		if d.skip = max(d.skip, 1); d.delimiter == 0 {
			d.delimiter = rune(told[0])
		}
	}
	if d.delimiter == 0 {
		d.delimiter = d.findDelimiter(format)
	}
	d.spaced = d.delimiter > ' ' && !options.keepSpaces && bytes.Contains(t.head, []byte(string(d.delimiter)+` "`))
	p.semicolons = d.delimiter == ';'
	return prepareGrid(p, d.rows, options, table)
}

// findDelimiter returns the one that gives most lines of the head the same number of fields.
func (d *delimited) findDelimiter(format string) rune {
	candidates := []rune{',', ';', '\t', '|'}
	if format == "tsv" {
		candidates[0], candidates[2] = '\t', ','
	}
	head := d.head
	for range d.skip {
		if _, head, _ = bytes.Cut(head, []byte("\n")); len(head) == 0 {
			break
		}
	}
	best, bestLines, bestFields := candidates[0], 0, 0
	for _, candidate := range candidates {
		reader := csv.NewReader(bytes.NewReader(head))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = candidate, -1, candidate != '\t'
		var counts []int
		for range sampleRows {
			record, err := reader.Read()
			if err == nil {
				counts = append(counts, len(record))
			} else if errors.Is(err, io.EOF) {
				break
			}
		}
		fields, lines := commonest(counts)
		named := format == "tsv" && best == '\t' && bestFields > 1
		if fields > 1 && !named && (lines > bestLines || (lines == bestLines && fields > bestFields)) {
			best, bestLines, bestFields = candidate, lines, fields
		}
	}
	return best
}

func (d *delimited) newReader(from io.Reader) *csv.Reader {
	reader := csv.NewReader(from)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord, reader.TrimLeadingSpace = d.delimiter, -1, true, d.spaced
	return reader
}

// lineReader is one reading of a delimited file.
type lineReader struct {
	*delimited
	window   *window
	buffered *bufio.Reader
	csv      *csv.Reader
	// passed counts the lines before the window's mark.
	passed int64
	row    gridRow
	cells  []string
}

// rows implements rowSource.
func (d *delimited) rows(take func(*gridRow) error) error {
	r := &lineReader{delimited: d, window: &window{from: d.reader()}}
	r.buffered = bufio.NewReaderSize(r.window, bufferBytes)
	r.csv = d.newReader(r.buffered)
	if d.flawed {
		take = checkingUTF8(take)
	}
	var err error
	for err == nil && r.passed < d.skip {
		var skipped []byte
		skipped, err = r.buffered.ReadBytes('\n')
		r.pass(skipped)
	}
	for err == nil {
		if err = r.takeUnquoted(take); err == nil {
			err = r.takeRecord(take)
		}
	}
	return endOfText(r.passed+1, err)
}

func checkingUTF8(take func(*gridRow) error) func(*gridRow) error {
	return func(row *gridRow) error {
		if !utf8.Valid(row.text) {
			row.flaw = "it has bytes that are not UTF-8, unlike the rest of the file; set encoding if the file is in another"
		}
		return take(row)
	}
}

// pass moves the window's mark over text that has been read.
func (r *lineReader) pass(text []byte) {
	r.window.mark, r.passed = r.window.mark+int64(len(text)), r.passed+int64(bytes.Count(text, []byte("\n")))
}

// takeUnquoted takes the whole lines in the buffer that come before any quote. encoding/csv would copy each twice.
func (r *lineReader) takeUnquoted(take func(*gridRow) error) error {
	text, _ := r.buffered.Peek(r.buffered.Buffered()) // they are in the buffer
	text, _, _ = bytes.Cut(text, []byte(`"`))
	if text = text[:bytes.LastIndexByte(text, '\n')+1]; r.delimiter >= utf8.RuneSelf {
		return nil
	}
	r.row = gridRow{line: r.passed, counted: true}
	for rest, all, delimiter := string(text), text, byte(r.delimiter); rest != ""; {
		end := strings.IndexByte(rest, '\n')
		r.split(strings.TrimSuffix(rest[:end], "\r"), all, delimiter)
		r.row.line, r.row.cells, r.row.text, r.row.flaw = r.row.line+1, r.cells, all[:end], ""
		if err := take(&r.row); err != nil {
			return err
		}
		rest, all = rest[end+1:], all[end+1:]
	}
	r.pass(text)
	_, err := r.buffered.Discard(len(text))
	return err
}

// split makes a line the cells. text starts with the same bytes. Fields are short, so it looks at eight bytes at a time with no call.
func (r *lineReader) split(line string, text []byte, delimiter byte) {
	const ones, lows = 0x0101010101010101, 0x7F7F7F7F7F7F7F7F
	cells, start, at := r.cells[:0], 0, 0
	for ; at+8 <= len(line); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:]) ^ ones*uint64(delimiter)
		for found := ^(word&lows + lows | word | lows); found != 0; found &= found - 1 {
			end := at + bits.TrailingZeros64(found)/8
			cells, start = append(cells, r.trimmed(line[start:end])), end+1
		}
	}
	for ; at < len(line); at++ {
		if line[at] == delimiter {
			cells, start = append(cells, r.trimmed(line[start:at])), at+1
		}
	}
	r.cells = append(cells, r.trimmed(line[start:]))
}

// takeRecord takes the next row, whatever it holds.
func (r *lineReader) takeRecord(take func(*gridRow) error) error {
	before := r.csv.InputOffset()
	cells, err := r.csv.Read()
	text := r.window.since(r.window.mark + r.csv.InputOffset() - before)
	for len(text) > 0 && (text[0] == '\n' || bytes.HasPrefix(text, []byte("\r\n"))) {
		blank := text[:bytes.IndexByte(text, '\n')+1]
		r.pass(blank)
		text = text[len(blank):]
	}
	r.row = gridRow{line: r.passed + 1, cells: cells, text: text, counted: true}
	if err == nil {
		r.trim(&r.row, r.csv)
	} else if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		// A quote that is never closed must not take later rows with it, so reading goes on from the next line.
		if end := bytes.IndexByte(text, '\n') + 1; end > 0 && end < len(text) && !errors.Is(err, csv.ErrBareQuote) {
			r.row.text, r.window.next = text[:end], r.window.mark+int64(end)
			r.buffered.Reset(r.window)
		}
		r.mend(&r.row, parse)
	} else {
		return err
	}
	r.pass(r.row.text)
	return take(&r.row)
}

func endOfText(line int64, err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, errRowTooLong):
		return faultf("from line %d: %w, or has a quote that is never closed", line, err)
	}
	return err
}

func (d *delimited) trimmed(value string) string {
	if value == "" || min(value[0], value[len(value)-1]) > ' ' || d.options.keepSpaces {
		return value
	}
	return strings.Trim(value, " \t\r")
}

// trim takes the spaces from around fields that have no quotes.
func (d *delimited) trim(row *gridRow, reader *csv.Reader) {
	text, textLine := row.text, 0
	for i, value := range row.cells {
		if len(d.trimmed(value)) == len(value) {
			continue
		}
		first, _ := reader.FieldPos(0)
		line, at := reader.FieldPos(i)
		for ; textLine < line-first; textLine++ {
			_, text, _ = bytes.Cut(text, []byte("\n"))
		}
		if at > len(text) || text[at-1] != '"' {
			row.cells[i] = d.trimmed(value)
		}
	}
}

// mend reads a row whose quotes break the rules, where its meaning is plain: 5" disk, or any quote between tabs.
func (d *delimited) mend(row *gridRow, parse *csv.ParseError) {
	row.cells = nil
	switch {
	case errors.Is(parse, csv.ErrBareQuote):
		lazy := d.newReader(bytes.NewReader(row.text))
		lazy.LazyQuotes, lazy.TrimLeadingSpace = true, d.delimiter > ' '
		// A last field that has taken in the line's end has a quote that is not closed.
		if cells, err := lazy.Read(); err == nil && !strings.HasSuffix(cells[len(cells)-1], "\n") {
			row.cells = cells
			d.trim(row, lazy)
			return
		}
	case d.delimiter == '\t':
		row.cells = strings.Split(strings.TrimRight(string(row.text), "\r\n"), "\t")
		return
	}
	row.flaw = "a quoted field is not closed, or has a quote in it that is not doubled"
}
