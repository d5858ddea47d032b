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
	// Millis is when the source took the record, or zero. It dates an event that gives no time itself.
	Millis int64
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
	// Defaults are those that the source's schema gives to columns added to an existing table.
	Defaults []Default
}

// Default is the value that rows older than a column are likely to have in the source.
type Default struct {
	Column string
	// Value has one cell, of the column's type. It has none if the default is not a constant, or may
	// not be: Debezium gives a function's default as the type's zero. Only the source can then tell.
	Value batch.Column
}

// Verb is what the source did to a row, in Debezium's letters.
type Verb byte

// The verbs. An event that does not say is a Create.
const (
	Read     Verb = 'r'
	Create   Verb = 'c'
	Update   Verb = 'u'
	Delete   Verb = 'd'
	Truncate Verb = 't'
)

// Decoded is what a run of records means. It is valid until the decoder's next call.
type Decoded struct {
	// Rows has Ops and Orders, and the schema that was passed in. It is nil if that was.
	Rows *batch.Batch
	// Origins holds, for each row, the index of its record.
	Origins []int32
	// Verbs holds, for each row, what its record did. An Update that changes the key, or is
	// to a table without one, gives two rows: the removal of the old and then the new.
	Verbs []Verb
	// Stretches place the consumed events in their source, for a Watch.
	Stretches []Stretch
	// MovedFrom maps an upsert that follows a batch.MoveOut to its old key. If such a row
	// has Unchanged cells it is returned alone, so that the caller can wait for its MoveOut.
	MovedFrom map[int][]byte
	// Failures are the records to reject, in order.
	Failures []Failure
	// Consumed counts the leading records that are accounted for. It may fall short with
	// none of Evolve, Stop and Retry set, but is then above zero: call again with the rest.
	Consumed int
	// Evolve is what the next record needs. Call again with the new schema.
	Evolve *Evolution
	// Stop says why the table cannot take the next record without loss.
	Stop error
	// Retry says why the next record cannot be read for now, as when a schema registry
	// is down. Nothing is wrong with the record: call again after a pause.
	Retry error
	// Untyped reports that a column's type was taken from JSON itself.
	Untyped bool
	// Schemaless reports that a consumed event was Debezium's, in JSON without a schema.
	Schemaless bool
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
