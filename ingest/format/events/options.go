package events

import (
	"tarn/ingest/format/registry"
	"tarn/storage/batch"
)

// Format is the encoding of a stream's values.
type Format string

// The formats. JSON includes JSON Schema. Keys are always read as their framing says.
const (
	AnyFormat Format = "" // what each record's framing and the registry say
	JSON      Format = "json"
	Avro      Format = "avro"
	Protobuf  Format = "protobuf"
)

// Envelope is what surrounds a row in an event.
type Envelope string

// The envelopes. The zero Envelope is Debezium.
const (
	Debezium   Envelope = "debezium"
	Unwrapped  Envelope = "unwrapped"
	NoEnvelope Envelope = "none"
)

// Options are a pipeline's settings for a decoder.
type Options struct {
	Format   Format
	Envelope Envelope
	// Key names the columns that identify a row, in place of the message's key.
	Key []string
	// Registry resolves the schemas that records name. It may be nil.
	Registry *registry.Client
	// Types, if set, returns the source table's columns, to type messages that carry no schema. Each has its
	// Name and Type, and as Declared the source's own name for that type, such as "timestamp(3) without time
	// zone". The answer may be an earlier one unless fresh is set. An error becomes Decoded.Retry.
	Types func(fresh bool) ([]batch.Field, error)
	// OldRows fills a delete's row from the old row that its event carries, where that is whole.
	// Otherwise a delete is NULL but for its key.
	OldRows bool
}
