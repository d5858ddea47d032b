package web

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dolthub/go-mysql-server/sql/types"

	"tarn/catalog/query"
	"tarn/server/mysql"
)

const (
	// answerBytesMax bounds the cells of all the results in one answer.
	answerBytesMax = 32 << 20
	// cellOverheadBytes is what an empty cell counts for.
	cellOverheadBytes = 32
)

type column struct {
	Name    string `json:"name"`
	Numeric bool   `json:"numeric"`
}

// result is a statement's outcome. Cells are text, since JavaScript would round large numbers.
type result struct {
	Columns []column    `json:"columns"`
	Rows    [][]*string `json:"rows"`
	// Truncated says that there were more rows.
	Truncated bool    `json:"truncated"`
	Affected  uint64  `json:"affected"`
	Seconds   float64 `json:"seconds"`
	Error     string  `json:"error,omitempty"`
	Code      uint16  `json:"code,omitempty"`
}

// reader runs the statements of one request, as its visitor.
type reader struct {
	ctx       context.Context
	session   *query.Session
	bytesLeft int
}

// newReader returns a reader whose session must be closed.
func (s *site) newReader(ctx context.Context, v visitor, client query.Client) *reader {
	session := s.Engine.NewSession(v.identity)
	session.SetClient(client)
	return &reader{ctx: ctx, session: session, bytesLeft: answerBytesMax}
}

// read runs a statement, and stops it once it has given rowsMax rows.
func (r *reader) read(rowsMax int, text string, args ...any) result {
	began, out := time.Now(), result{Columns: []column{}, Rows: [][]*string{}}
	if err := r.fill(&out, rowsMax, text, args); err != nil {
		failure := query.AsError(err)
		out = result{Columns: []column{}, Rows: [][]*string{}, Error: failure.Message, Code: failure.Code}
	}
	out.Seconds = time.Since(began).Seconds()
	return out
}

func (r *reader) fill(out *result, rowsMax int, text string, args []any) error {
	answer, err := r.session.Query(r.ctx, text, args...)
	if err != nil {
		return err
	}
	defer answer.Close()
	out.Affected = answer.Affected
	for _, c := range answer.Columns {
		out.Columns = append(out.Columns, column{c.Name, types.IsNumber(c.Type) && !types.IsBit(c.Type)})
	}
	return mysql.EachTextRow(answer, func(cells [][]byte) bool {
		size := 0
		for _, cell := range cells {
			size += len(cell) + cellOverheadBytes
		}
		if out.Truncated = len(out.Rows) == rowsMax || size > r.bytesLeft; out.Truncated {
			return false
		}
		row := make([]*string, len(cells))
		for i, cell := range cells {
			if cell != nil {
				row[i] = new(legible(cell))
			}
		}
		out.Rows, r.bytesLeft = append(out.Rows, row), r.bytesLeft-size
		return true
	})
}

// legible writes as \xNN the bytes that are not UTF-8, and the control characters that a browser would hide.
func legible(cell []byte) string {
	var text strings.Builder
	text.Grow(len(cell))
	for len(cell) > 0 {
		r, size := utf8.DecodeRune(cell)
		if r == utf8.RuneError && size == 1 || r < ' ' && r != '\n' && r != '\r' && r != '\t' {
			fmt.Fprintf(&text, `\x%02x`, cell[0])
		} else {
			text.Write(cell[:size])
		}
		cell = cell[size:]
	}
	return text.String()
}
