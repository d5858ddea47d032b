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

// writeResult sends a result a batch at a time and closes it. If it fails after some rows, the caller's
// error packet stands where the end of the rows would, so no client takes them for the whole.
func (c *connection) writeResult(result *query.Result, format rowFormat, status uint16) (err error) {
	defer result.Close()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case unsendable:
			err = cause // the half-written row was never ended, so it is not sent
		default:
			panic(cause)
		}
	}()
	if len(result.Columns) == 0 {
		c.writeOK(result.Affected, status)
		return nil
	}
	// Most failures come before the first row, and are then the whole answer.
	rows, err := result.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	encoders := make([]cellEncoder, len(result.Columns))
	for i := 0; rows != nil && i < len(encoders); i++ {
		if encoders[i], err = format.encoder(describe(result.Columns[i]), rows.Columns[i].Type); err != nil {
			return err
		}
	}
	c.out.end(appendLength(c.out.begin(), uint64(len(result.Columns))))
	c.writeColumns(result.Columns, status)
	for ; err == nil && c.out.err == nil; rows, err = result.Next() {
		for row := range rows.Len() {
			c.out.end(format.appendRow(c.out.begin(), encoders, rows.Columns, row))
		}
	}
	if !errors.Is(err, io.EOF) {
		return errors.Join(err, c.out.err)
	}
	c.writeEnd(status)
	return nil
}

func (c *connection) writeColumns(columns []query.Column, status uint16) {
	for _, column := range columns {
		c.out.end(describe(column).appendDefinition(c.out.begin()))
	}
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
