package mysql

import (
	"crypto/tls"

	"tarn/catalog/query"
	"tarn/storage/batch"
)

// TLS returns the certificate that clients are offered, whether it was given or generated.
func (s *Server) TLS() *tls.Config { return s.tls }

// EachTextRow gives visit the rows of a result, worded as a MySQL client gets them, until it returns false.
// A NULL is nil. The cells are valid until visit returns.
func EachTextRow(result *query.Result, visit func(cells [][]byte) bool) error {
	rows, err := streamRows(result, textRows())
	if err != nil {
		return err
	}
	var encoded []byte
	cells := make([][]byte, len(result.Columns))
	for rows.more() {
		encoded = rows.appendRow(encoded[:0])
		in := fields{data: encoded}
		for i := range cells {
			if rows.rows.Columns[i].States[rows.next-1] == batch.Present {
				cells[i] = in.sized()
			} else {
				cells[i], in.data = nil, in.data[1:]
			}
		}
		if !visit(cells) {
			return nil
		}
	}
	return rows.err
}
