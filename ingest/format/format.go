// Package format turns a source's records into batches. It defines what every
// format returns; each format is a package below it.
package format

import "tarn/storage/batch"

// Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Record is one message of a source. A nil Key or Value is a null.
type Record struct {
	Key, Value []byte
	Headers    []Header
	// Lane is the ordered stream that carried the record, such as a Kafka partition.
	Lane   uint16
	Offset int64
}

// Failure is a record that cannot be applied. It has left no row.
type Failure struct {
	Record int
	Cause  string
	// Key is the row's encoded key (batch.AppendKey), if it could be read.
	Key []byte
}

// Evolution is the table that a record needs, or the columns that it needs added or widened.
type Evolution struct {
	Fields []batch.Field
	// Key names the key's columns where the table is new or has no key yet. Nil keeps the key.
	Key []string
}

// Decoded is what a run of records means. It is valid until the decoder's next call.
type Decoded struct {
	// Rows has Ops and Orders, and the schema that was passed in. It is nil if that was.
	Rows *batch.Batch
	// Origins holds, for each row, the index of its record.
	Origins []int32
	// MovedFrom maps an upsert that follows a batch.MoveOut to its old key. If such a row
	// has Unchanged cells it is returned alone, so that the caller can wait for its MoveOut.
	MovedFrom map[int][]byte
	// Failures are the records to reject, in order.
	Failures []Failure
	// Consumed counts the leading records that are accounted for. It may fall short with
	// neither Evolve nor Stop set, but is then above zero: call again with the rest.
	Consumed int
	// Evolve is what the next record needs. Call again with the new schema.
	Evolve *Evolution
	// Stop says why the table cannot take the next record without loss.
	Stop error
	// Untyped reports that a column's type was taken from JSON itself.
	Untyped bool
	// KeyForm is a stable hash of how the consumed records' keys are serialised, or zero if
	// none had a key. A run ends where it changes, since keys may then have changed lanes.
	KeyForm uint64
	// Scattered reports that a record's key is not the table's, so changes to one row may come on several lanes.
	Scattered bool
}

// Decoder decodes records for any table, from one goroutine at a time.
type Decoder interface {
	// Decode decodes leading records for a table's schema. That is nil if there is no
	// table yet, and deletes and truncates are then consumed with no row.
	Decode(records []Record, schema *batch.Schema) *Decoded
}
