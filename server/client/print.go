package client

import (
	"bufio"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"tarn/catalog/plan/scalar"
)

// pageRows is how many rows are aligned with each other, and so how many are held at once.
const pageRows = 1000

// print writes a result as it arrives, and returns a summary for a person to read.
func (c *client) print(rows *sql.Rows) (summary string, err error) {
	columns, err := rows.ColumnTypes()
	if err != nil || len(columns) == 0 {
		return "OK", err
	}
	var printer rowPrinter = &tabbed{out: c.out}
	if c.aligned {
		printer = newGrid(c.out, columns)
	}
	defer printer.finish()
	cells, values, targets := make([]string, len(columns)), make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		cells[i], targets[i] = column.Name(), &values[i]
	}
	printer.add(cells)
	var count int64
	for ; rows.Next(); count++ {
		if err := rows.Scan(targets...); err != nil {
			return "", err
		}
		for i, value := range values {
			cells[i] = textOf(value)
		}
		printer.add(cells)
	}
	return countRows(count), rows.Err()
}

func countRows(count int64) string {
	if count == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", count)
}

// textOf undoes the driver's parsing of numbers.
func textOf(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case []byte:
		return string(value)
	case float64:
		return string(scalar.AppendDouble(nil, value, 64))
	}
	return fmt.Sprint(value)
}

// rowPrinter is given the header first. A failed write shows when its bufio.Writer is flushed.
type rowPrinter interface {
	add(cells []string)
	finish()
}

// tabbed prints tab-separated lines, escaped as the mysql client's are.
type tabbed struct{ out *bufio.Writer }

var tabbedEscapes = strings.NewReplacer("\\", `\\`, "\t", `\t`, "\n", `\n`, "\x00", `\0`)

func (t *tabbed) add(cells []string) {
	for i, cell := range cells {
		if i > 0 {
			_ = t.out.WriteByte('\t')
		}
		_, _ = tabbedEscapes.WriteString(t.out, cell)
	}
	_ = t.out.WriteByte('\n')
}

func (t *tabbed) finish() {}

// grid prints aligned tables, a page at a time.
type grid struct {
	out     *bufio.Writer
	numeric []bool
	rows    [][]string // the header, then the page
}

func newGrid(out *bufio.Writer, columns []*sql.ColumnType) *grid {
	g := &grid{out: out}
	for _, column := range columns {
		name := column.DatabaseTypeName()
		g.numeric = append(g.numeric, strings.HasSuffix(name, "INT") || slices.Contains([]string{"DECIMAL", "FLOAT", "DOUBLE"}, name))
	}
	return g
}

func (g *grid) add(cells []string) {
	if len(g.rows) > pageRows {
		g.finish()
	}
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Escape(cell)
	}
	g.rows = append(g.rows, row)
}

func (g *grid) finish() {
	rule, widths := "+", make([]int, len(g.numeric))
	for i := range widths {
		for _, row := range g.rows {
			widths[i] = max(widths[i], displayWidth(row[i]))
		}
		rule += strings.Repeat("-", widths[i]+2) + "+"
	}
	lines := []string{rule}
	for at, row := range g.rows {
		line := "|"
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-displayWidth(cell)); g.numeric[i] && at > 0 {
				line += " " + padding + cell + " |"
			} else {
				line += " " + cell + padding + " |"
			}
		}
		if lines = append(lines, line); at == 0 || at == len(g.rows)-1 {
			lines = append(lines, rule)
		}
	}
	_, _ = g.out.WriteString(strings.Join(lines, "\n") + "\n")
	g.rows = g.rows[:1]
}

// Escape spells out control characters and bytes that are not UTF-8, so that data cannot drive the terminal.
func Escape(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if piece := text[:size]; unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || !utf8.ValidString(piece) {
			escaped.WriteString(strings.Trim(strconv.Quote(piece), `"`))
		} else {
			escaped.WriteString(piece)
		}
		text = text[size:]
	}
	return escaped.String()
}

func displayWidth(text string) int {
	columns := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}
