package mysql

import (
	"errors"
	"io"

	"tarn/catalog/query"
	"tarn/storage/batch"
)

// rowFormat is one of the protocol's two ways to send a row.
type rowFormat struct {
	encoder   func(column wireColumn, held batch.Type) (cellEncoder, error)
	appendRow func(dst []byte, encoders []cellEncoder, columns []batch.Column, row int) []byte
}

// cellEncoder appends a cell that is not NULL.
type cellEncoder func(dst []byte, column *batch.Column, row int) []byte

// rowStream encodes the rows of a result one at a time.
type rowStream struct {
	result   *query.Result
	format   rowFormat
	encoders []cellEncoder
	rows     *batch.Batch // nil after the last
	next     int
	// err is why the rows ended early.
	err error
}

// streamRows waits for the first rows. Most failures come before them, and are then the whole answer.
func streamRows(result *query.Result, format rowFormat) (*rowStream, error) {
	s := &rowStream{result: result, format: format, encoders: make([]cellEncoder, len(result.Columns))}
	s.advance()
	for i := 0; s.rows != nil && s.err == nil && i < len(s.encoders); i++ {
		s.encoders[i], s.err = format.encoder(describe(result.Columns[i]), s.rows.Columns[i].Type)
	}
	return s, s.err
}

func (s *rowStream) advance() {
	rows, err := s.result.Next()
	if s.rows, s.next = rows, 0; err != nil {
		s.rows = nil
	}
	if !errors.Is(err, io.EOF) {
		s.err = err
	}
}

func (s *rowStream) more() bool {
	for s.rows != nil && s.next == s.rows.Len() {
		s.advance()
	}
	return s.rows != nil
}

func (s *rowStream) appendRow(dst []byte) []byte {
	s.next++
	return s.format.appendRow(dst, s.encoders, s.rows.Columns, s.next-1)
}

// sendable runs something that encodes rows, and returns the error of a value that cannot be encoded.
func sendable(encode func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case unsendable:
			err = cause // the half-written row was never ended, so it is not sent
		default:
			panic(cause)
		}
	}()
	return encode()
}

// writeResult sends a result a batch at a time and closes it. If it fails after some rows, the caller's
// error packet stands where the end of the rows would, so no client takes them for the whole.
func (c *connection) writeResult(result *query.Result, format rowFormat, status uint16) error {
	defer result.Close()
	if len(result.Columns) == 0 {
		c.writeSummary(markOK, result.Affected, status, result.Info)
		return nil
	}
	rows, err := streamRows(result, format)
	if err != nil {
		return err
	}
	c.out.end(appendLength(c.out.begin(), uint64(len(result.Columns))))
	c.writeColumns(result.Columns, status)
	return sendable(func() error {
		for c.out.err == nil && rows.more() {
			c.out.end(rows.appendRow(c.out.begin()))
		}
		if rows.err == nil {
			c.writeEnd(status)
		}
		return rows.err
	})
}

func (c *connection) writeDefinitions(columns []query.Column) {
	for _, column := range columns {
		c.out.end(describe(column).appendDefinition(c.out.begin()))
	}
}

func (c *connection) writeColumns(columns []query.Column, status uint16) {
	c.writeDefinitions(columns)
	if len(columns) > 0 && !c.has(capDeprecateEOF) {
		c.writeEnd(status)
	}
}

func appendTextRow(dst []byte, encoders []cellEncoder, columns []batch.Column, row int) []byte {
	for i, encode := range encoders {
		if columns[i].States[row] == batch.Present {
			dst = encode(dst, &columns[i], row)
		} else {
			dst = append(dst, markNull)
		}
	}
	return dst
}

func appendBinaryRow(dst []byte, encoders []cellEncoder, columns []batch.Column, row int) []byte {
	const firstNullBit = 2
	nulls := len(dst) + 1
	dst = append(dst, make([]byte, 1+(firstNullBit+len(encoders)+7)/8)...)
	for i, encode := range encoders {
		if bit := firstNullBit + i; columns[i].States[row] == batch.Present {
			dst = encode(dst, &columns[i], row)
		} else {
			dst[nulls+bit/8] |= 1 << (bit % 8)
		}
	}
	return dst
}

func textRows() rowFormat { return rowFormat{textEncoder, appendTextRow} }

func binaryRows() rowFormat { return rowFormat{binaryEncoder, appendBinaryRow} }
