// Package connect is what every encoding's schemas are turned into: Kafka Connect's model, which is
// Debezium's own, so that a type means the same however it travelled.
package connect

import (
	"encoding/json"
	"errors"
	"fmt"

	"tarn/ingest/format/jsonscan"
)

// Limits on a registered schema, and on a binary message.
const (
	// MaxDepth bounds the nesting of types, and of values.
	MaxDepth = 100
	// MaxTypes bounds the types in a schema once every name in it is replaced by what it stands for.
	MaxTypes = 100_000

	// Nested values become JSON, which may be this much larger than the message.
	maxGrowth, minTextBytes, maxTextBytes = 1000, 1 << 20, 256 << 20
)

// Why a schema or a message was refused.
var (
	ErrTooDeep      = fmt.Errorf("it is nested more than %d deep", MaxDepth)
	ErrTooManyTypes = fmt.Errorf("it has more than %d types", MaxTypes)
	ErrTooLarge     = fmt.Errorf("as JSON it would be over %d times as large, or over %d MB", maxGrowth, maxTextBytes>>20)
	ErrNotUTF8      = errors.New("it has a string that is not UTF-8")
)

// Types beyond Connect's own.
const (
	// Any is a value of no fixed type, kept as JSON.
	Any = "any"
	// Number is a decimal literal that a double is expected to hold.
	Number = "number"
	Uint64 = "uint64"
)

// Logical names that an encoding's own types take. The last five are not Connect's or Debezium's.
const (
	Decimal         = "org.apache.kafka.connect.data.Decimal"
	VariableDecimal = "io.debezium.data.VariableScaleDecimal"
	UUID            = "io.debezium.data.Uuid"
	Date            = "io.debezium.time.Date"
	TimeMillis      = "io.debezium.time.Time"
	TimeMicros      = "io.debezium.time.MicroTime"
	LocalMillis     = "io.debezium.time.Timestamp"
	LocalMicros     = "io.debezium.time.MicroTimestamp"
	LocalNanos      = "io.debezium.time.NanoTimestamp"
	InstantText     = "io.debezium.time.ZonedTimestamp"
	InstantMillis   = "instant.Millis"
	InstantMicros   = "instant.Micros"
	InstantNanos    = "instant.Nanos"
	InstantParts    = "instant.Parts" // {seconds, nanos} from 1970
	TimeParts       = "time.Parts"    // {hours, minutes, seconds, nanos}
)

// The parameters of a Decimal.
const (
	Scale     = "scale"
	Precision = "connect.decimal.precision"
)

// Schema is a Kafka Connect schema, as its JSON converter writes it.
type Schema struct {
	Type, Name, Field string
	Parameters        map[string]string
	// Default is written as a value in JSON would be.
	Default             json.RawMessage
	Fields              []Schema
	Items, Keys, Values *Schema
}

// Plan reads the messages of one schema in a binary encoding. It is safe for concurrent use.
type Plan interface {
	// Read reads a whole message. Members may point into data.
	Read(data []byte, selection *Selection, into *Buffer) error
}

// Selection says where a struct's fields go. A message that is not a struct counts as its one field.
type Selection struct {
	// At is the place in Buffer.Members of the first field. The others follow in the schema's order.
	At int
	// Slots holds the Slot of each field's member.
	Slots []int
	// Inner is empty, or holds for each field that is a struct a selection by which to read it.
	// Its member is then null, or an Object with no text. Other nested values become JSON.
	Inner []*Selection
}

// Within returns the selection for a field, or nil.
func (s *Selection) Within(field int) *Selection {
	if field < len(s.Inner) {
		return s.Inner[field]
	}
	return nil
}

// Buffer holds one message's values. The caller gives it as many Members as the selection needs.
type Buffer struct {
	Members []jsonscan.Member
	// Text holds the JSON of nested values.
	Text []byte
	// Stack is a plan's working space.
	Stack []int32
}

// TextLimit returns how long Buffer.Text may grow for a message of the given size.
func TextLimit(size int) int { return min(max(size*maxGrowth, minTextBytes), maxTextBytes) }
