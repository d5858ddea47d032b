package sourcedb

import (
	"errors"
	"fmt"
	"strings"

	"tarn/ingest/format/cell"
	"tarn/storage/batch"
)

// batchBytes keeps a batch within a core's cache until it is handed on.
const batchBytes = 1 << 20

var errNull = errors.New("the column is NOT NULL")

// sink decodes the rows of one read into batches.
type sink struct {
	reader   *Reader
	decoders []*Decoder
	deliver  func(*Rows) error
	rows     Rows
	// count is the rows in the batch, and bytes about their size.
	count, bytes int
}

func (r *Reader) newSink(deliver func(*Rows) error) *sink {
	s := &sink{reader: r, deliver: deliver, rows: Rows{Batch: batch.New(r.into)}}
	for i, at := range r.fields {
		decoder := r.decoder(i)
		decoder.to.Column = &s.rows.Batch.Columns[at]
		if r.db.Kind() == Postgres {
			decoder.binary = binaryDecoder(decoder.form)
		}
		s.decoders = append(s.decoders, decoder)
	}
	return s
}

// decoder returns a decoder for the reader's i-th column.
func (r *Reader) decoder(i int) *Decoder {
	column, field := r.columns[i], r.into.Fields[r.fields[i]]
	decoder := column.Decoder(field)
	decoder.debezium, decoder.schemaless = r.options.Debezium, r.options.Schemaless && !cell.TakesSourceType(field, column.Type)
	decoder.required = decoder.required || i < len(r.into.Key)
	return decoder
}

func (s *sink) add(cells [][]byte) error {
	bytes := 8 * len(s.rows.Batch.Columns)
	s.count++
	for i, d := range s.decoders {
		value := cells[i]
		bytes += len(value)
		var err error
		switch {
		case value == nil:
			err = d.null(&d.to)
		case d.binary != nil:
			err = d.binary(d, value, &d.to)
		default:
			err = d.text(d.form, value, &d.to)
		}
		if err != nil {
			s.reject(cells, i, err)
			break
		}
	}
	if s.bytes += bytes; s.bytes < batchBytes {
		return nil
	}
	return s.flush()
}

// reject takes back the last row, which failed at one of the reader's columns.
func (s *sink) reject(cells [][]byte, failed int, cause error) {
	s.count--
	into := s.reader.into
	field := into.Fields[s.reader.fields[failed]]
	failure := Failure{Cause: Misfit(field, s.show(cells, failed), cause)}
	if len(into.Key) > 0 && failed >= len(into.Key) {
		failure.Key = s.rows.Batch.AppendKey(nil, into.Key, s.count)
	}
	parts := make([]string, len(into.Key))
	for i, name := range into.KeyNames() {
		parts[i] = name + "=" + s.show(cells, i)
	}
	failure.Row = strings.Join(parts, ", ")
	s.rows.Failures = append(s.rows.Failures, failure)
	s.rows.Batch.Truncate(s.count)
}

// Misfit words the cause of a rejected row.
func Misfit(field batch.Field, value string, cause error) string {
	return fmt.Sprintf("column %s (%s) cannot hold %.80q: %v", field.Name, field.Type, value, cause)
}

// show returns a cell as text, for people.
func (s *sink) show(cells [][]byte, i int) string {
	d, shown := s.decoders[i], scratchTarget(batch.String)
	switch {
	case cells[i] == nil:
		return "NULL"
	case d.binary == nil:
		return string(cells[i])
	case d.binary(d, cells[i], &shown) != nil:
		return string(appendHex(nil, cells[i]))
	}
	return string(shown.Data)
}

func scratchTarget(kind batch.Kind) cell.Target {
	target := cell.For(batch.Field{Type: batch.Of(kind)})
	target.Column = &batch.Column{Type: batch.Of(kind)}
	return target
}

func (s *sink) flush() error {
	if s.count == 0 && len(s.rows.Failures) == 0 {
		return nil
	}
	for _, at := range s.reader.absent {
		s.rows.Batch.Columns[at].AppendNulls(s.count)
	}
	err := s.deliver(&s.rows)
	s.rows.Batch.Truncate(0)
	s.rows.Failures, s.count, s.bytes = nil, 0, 0
	return err
}
