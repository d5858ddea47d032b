package events

import (
	"bytes"
	"errors"
	"fmt"

	"tarn/ingest/format/jsonscan"
)

// The operations of an event: Debezium's letters, and two for records that have none.
const (
	opRead      = 'r'
	opCreate    = 'c'
	opUpdate    = 'u'
	opDelete    = 'd'
	opTruncate  = 't'
	opMessage   = 'm'
	opTombstone = 0
	opOther     = 1
)

// event is one record as far as it has been read.
type event struct {
	op byte
	// keyLayout and valueLayout are the embedded schemas, or nil.
	keyLayout, valueLayout *layout
	// key is the message's key without its schema.
	key      []byte
	relation relation
	// before and after are objects, or nil.
	before, after []byte
	// unchanged counts the placeholders in after, and rowErr says why it is not a row.
	unchanged int
	rowErr    error
	source    source
}

// source is where a change came from.
type source struct {
	// high and low are the halves of its position, if that is known.
	high, low uint64
	known     bool
	millis    int64
	// binlog says that the source is MySQL, whose old rows are always whole.
	binlog bool
}

// The members of an envelope, of a transaction marker and of a schema change.
const (
	memberOther = iota
	memberBefore
	memberAfter
	memberSource
	memberOp
	memberTime
	memberEventCount
	memberCollections
	memberDDL
)

func envelopeSlot(name []byte) int {
	switch string(name) {
	case "before":
		return memberBefore
	case "after":
		return memberAfter
	case "source":
		return memberSource
	case "op":
		return memberOp
	case "ts_ms", "ts_us", "ts_ns":
		return memberTime
	case "event_count":
		return memberEventCount
	case "data_collections":
		return memberCollections
	case "ddl":
		return memberDDL
	}
	return memberOther
}

var (
	errNoOp   = errors.New(`it has no "op", so it is not a Debezium change event`)
	errFramed = errors.New("it starts with a zero byte, as a schema registry's Avro or Protobuf does, and is not JSON")
)

// readValue reads an envelope in one pass. It writes `after` as the next row before
// it knows the operation, since nearly every event needs just that.
func (d *decoder) readValue(data []byte) (err error) {
	e := &d.event
	if len(data) > 0 && data[0] == 0 {
		return errFramed
	}
	if data, e.valueLayout, err = d.unwrap(&d.table.values, data); err != nil {
		return err
	}
	s := jsonscan.Over(data)
	if s.Peek() == 'n' {
		s.Value()
		return s.Finish()
	}
	var op jsonscan.Token
	seen, malformed := 0, false
	for i := 0; ; i++ {
		slot := s.Next(&d.envelopeShape, i)
		if slot == jsonscan.End {
			break
		}
		malformed = malformed || (slot >= memberBefore && slot <= memberOp && seen&(1<<slot) != 0)
		seen |= 1 << slot
		switch {
		case slot == memberAfter && s.Peek() == '{':
			start := s.Pos()
			e.unchanged, e.rowErr = d.readRow(&s, true)
			e.after = s.Since(start)
		case slot == memberSource && s.Peek() == '{':
			d.readSource(&s)
		case slot == memberOp:
			op = s.Value()
		case slot == memberBefore || slot == memberAfter:
			if row := s.Value(); row.Kind == jsonscan.Object {
				e.before = row.Text
			} else if row.Kind != jsonscan.Null {
				malformed = true
			}
		default:
			s.Value()
		}
	}
	if err := s.Finish(); err != nil {
		return err
	}
	if seen&(1<<memberOp) == 0 {
		const marker, schemaChange = 1<<memberEventCount | 1<<memberCollections, 1<<memberDDL | 1<<memberSource
		if e.op = opOther; seen == 1<<memberTime || seen&marker == marker || seen&schemaChange == schemaChange {
			return nil
		}
		return errNoOp
	}
	if malformed {
		return errors.New(`its "before" or "after" is not an object, or a part of the envelope appears twice`)
	}
	if text := op.Unescaped(&d.values.text); op.IsString() && len(text) == 1 {
		switch text[0] {
		case opRead, opCreate, opUpdate, opDelete, opTruncate, opMessage:
			e.op = text[0]
			return nil
		}
	}
	return fmt.Errorf("its op %.20q is unknown", op.Text)
}

// The members of `source` that place a change.
const (
	sourceMillis = iota + 1
	sourceSnapshot
	sourceSequence
	sourceLSN
	sourceFile
	sourcePos
	sourceRow
	sourceSlots
)

func sourceSlot(name []byte) int {
	switch string(name) {
	case "ts_ms":
		return sourceMillis
	case "snapshot":
		return sourceSnapshot
	case "sequence":
		return sourceSequence
	case "lsn":
		return sourceLSN
	case "file":
		return sourceFile
	case "pos":
		return sourcePos
	case "row":
		return sourceRow
	}
	return 0
}

func (d *decoder) readSource(s *jsonscan.Scanner) {
	var members [sourceSlots]jsonscan.Token
	for i := 0; ; i++ {
		slot := s.Next(&d.sourceShape, i)
		if slot == jsonscan.End {
			break
		}
		members[slot] = s.Value()
	}
	src := &d.event.source
	if millis, ok := members[sourceMillis].Int(); ok && millis <= lastMillis {
		src.millis = millis
	}
	src.binlog = members[sourceFile].IsString()
	switch {
	case string(members[sourceSnapshot].Text) == "incremental":
		// The connector has already placed these rows among the changes around them.
		return
	case src.binlog:
		file := members[sourceFile].Text
		number, digits := jsonscan.Digits(file[bytes.LastIndexByte(file, '.')+1:])
		pos, ok := members[sourcePos].Int()
		row, _ := members[sourceRow].Int()
		src.high, src.low, src.known = number<<32|uint64(pos)>>32, uint64(pos)<<32|uint64(uint32(row)), ok && digits > 0
	default:
		sequence := members[sourceSequence]
		if src.high, src.low, src.known = parseSequence(sequence.Text); !src.known && sequence.Kind == jsonscan.Escaped {
			src.high, src.low, src.known = parseSequence(sequence.Unescaped(&d.values.text))
		}
		if !src.known {
			lsn, ok := members[sourceLSN].Int()
			src.high, src.low, src.known = uint64(lsn), uint64(lsn), ok
		}
	}
}

// parseSequence reads ["last commit","this change"], with its quotes escaped or not.
// The first is null until the connector has seen a commit.
func parseSequence(text []byte) (commit, change uint64, ok bool) {
	text = skipPunctuation(text)
	commit, digits := jsonscan.Digits(text)
	if digits == 0 && bytes.HasPrefix(text, []byte("null")) {
		change, digits = jsonscan.Digits(skipPunctuation(text[len("null"):]))
		return change, change, digits > 0
	}
	change, more := jsonscan.Digits(skipPunctuation(text[digits:]))
	return commit, change, digits > 0 && more > 0
}

func skipPunctuation(text []byte) []byte {
	for len(text) > 0 && (text[0] == '\\' || text[0] == '"' || text[0] == '[' || text[0] == ',' || text[0] == ' ') {
		text = text[1:]
	}
	return text
}
