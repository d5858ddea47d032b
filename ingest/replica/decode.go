package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"tarn/ingest/sourcedb"
)

// flushBytes is how much of the log is decoded before it goes to the tables, whether or not its transaction has ended.
const flushBytes = 2 << 20

const (
	dataHeaderBytes = 1 + 8 + 8 + 8
	// postgresEpoch is 2000-01-01, in microseconds from 1970.
	postgresEpoch = 946_684_800_000_000
)

// decoder is where a session is in the stream of pgoutput messages.
type decoder struct {
	relations     map[uint32]*relation
	builtIn       map[columnType]sourcedb.Column
	inTransaction bool
	current       transaction
	// index numbers the changes of the current transaction.
	index        uint64
	pendingBytes int
	old, new     tuple
	order        []byte
}

var errMalformed = errors.New("the source sent a malformed message")

func (s *session) consume(chunk []byte) error {
	defer s.stream.recycle(chunk)
	// A busy stream seldom has a chunk that ends with a transaction, so the first commit in it has to do.
	overdue := s.ending || len(s.targets) > 0 || time.Since(s.publishedAt) >= backlogInterval
	for rest := chunk; len(rest) > 0; {
		end := 4 + int(binary.BigEndian.Uint32(rest))
		message := rest[4:end]
		rest = rest[end:]
		switch {
		case len(message) > dataHeaderBytes && message[0] == pglogrepl.XLogDataByteID:
			if err := s.decode(message[dataHeaderBytes:]); err != nil {
				return err
			}
		case len(message) > 0 && message[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			if err := s.keepalive(message[1:]); err != nil {
				return err
			}
		default:
			return errMalformed
		}
		if overdue && !s.inTransaction {
			if err := s.betweenTransactions(); err != nil {
				return err
			}
			overdue = false
		}
	}
	return nil
}

// keepalive moves the position over a stretch of the log that held nothing for the pipeline.
func (s *session) keepalive(message []byte) error {
	alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message)
	if err != nil || s.inTransaction {
		return err
	}
	// A source that is shutting down asks until all that it sent is acknowledged.
	if alive.ReplyRequested {
		s.roundWithin(0)
	}
	return s.advance(lsn(alive.ServerWALEnd))
}

func (s *session) advance(to lsn) error {
	if expected := s.record.Last; s.position <= expected.LSN && to > expected.LSN && !expected.is(s.current) {
		return s.diverged()
	}
	s.position = max(s.position, to)
	return nil
}

func (t transaction) is(other transaction) bool {
	return t.LSN == other.LSN && t.Time.Equal(other.Time)
}

// diverged gives up a slot that, sent back, does not repeat what it sent before. The source was restored with its
// slot, and has since written past the recorded position.
func (s *session) diverged() error {
	if err := s.abandonSlot("the source was restored to an earlier point"); err != nil {
		return err
	}
	return errEnded
}

func (s *session) decode(message []byte) error {
	const beginBytes, commitBytes, changeBytes = 1 + 8 + 8 + 4, 1 + 1 + 8 + 8 + 8, 1 + 4 + 1
	switch kind := pglogrepl.MessageType(message[0]); {
	case kind == pglogrepl.MessageTypeBegin && len(message) >= beginBytes:
		committed := time.UnixMicro(int64(binary.BigEndian.Uint64(message[9:])) + postgresEpoch).UTC()
		s.current, s.inTransaction, s.index = transaction{LSN: lsn(binary.BigEndian.Uint64(message[1:])), Time: committed}, true, 0
		if s.current.LSN > s.record.Last.LSN && s.current.LSN < s.record.LSN {
			return s.diverged()
		}
	case kind == pglogrepl.MessageTypeCommit && len(message) >= commitBytes:
		if s.inTransaction = false; s.current.LSN > s.last.LSN {
			s.last = s.current
		}
		return s.advance(lsn(binary.BigEndian.Uint64(message[10:])))
	case len(message) >= changeBytes && (kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete):
		return s.change(binary.BigEndian.Uint32(message[1:]), message)
	default:
		return s.decodeRare(message)
	}
	return nil
}

func (s *session) decodeRare(message []byte) error {
	parsed, err := pglogrepl.Parse(message)
	switch parsed := parsed.(type) {
	case *pglogrepl.RelationMessage:
		s.relations[parsed.RelationID] = &relation{columns: parsed.Columns, member: s.byOID[parsed.RelationID]}
	case *pglogrepl.TruncateMessage:
		for _, oid := range parsed.RelationIDs {
			if err := s.change(oid, message); err != nil {
				return err
			}
		}
	}
	return err
}

// change adds an insert, update, delete or truncate to what its table has pending.
func (s *session) change(oid uint32, message []byte) error {
	s.index++
	r := s.relations[oid]
	if r == nil || !s.inTransaction {
		return fmt.Errorf("%w: a change to table %d comes before its description or its transaction", errMalformed, oid)
	}
	m := r.member
	if m == nil || m.role != streaming || s.current.LSN < m.applied {
		return nil
	}
	if err := s.touch(m); err != nil {
		return err
	}
	if r.schema != m.writer.Schema() || m.changes.relation != r {
		if err := s.blame(m, s.bind(m, r)); err != nil {
			return err
		}
	}
	m.checkpoint.Time = s.current.Time
	s.order = appendOrder(s.order[:0], s.current.LSN, s.index, s.current.Time)
	if err := s.blame(m, s.appendChange(m, message)); err != nil {
		return err
	}
	s.roundBytes += len(message)
	if s.pendingBytes += len(message); s.pendingBytes < flushBytes {
		return nil
	}
	for _, m := range s.touched {
		if err := s.flush(m); err != nil {
			return err
		}
	}
	s.pendingBytes = 0
	return nil
}

// The kinds of cell in a tuple.
const (
	nullCell      = 'n'
	unchangedCell = 'u'
	textCell      = 't'
)

type cell struct {
	kind byte
	text []byte
}

// tuple is a row as the source sent it. It points into its message.
type tuple []cell

// read takes a tuple from the front of data, and returns what follows it.
func (t *tuple) read(data []byte) (rest []byte, ok bool) {
	if len(data) < 2 {
		return nil, false
	}
	count, data := binary.BigEndian.Uint16(data), data[2:]
	for range count {
		if len(data) == 0 {
			return nil, false
		}
		c := cell{kind: data[0]}
		if data = data[1:]; c.kind == textCell {
			if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
				return nil, false
			}
			end := 4 + int(binary.BigEndian.Uint32(data))
			c.text, data = data[4:end], data[end:]
		} else if c.kind != nullCell && c.kind != unchangedCell {
			return nil, false
		}
		*t = append(*t, c)
	}
	return data, true
}

// readTuples reads the old and the new row of a change. One that the change lacks is left empty.
func readTuples(message []byte, columns int, old, new *tuple) (wholeOld bool, err error) {
	*old, *new = (*old)[:0], (*new)[:0]
	rest, ok := message[5:], true
	if wholeOld = rest[0] == 'O'; wholeOld || rest[0] == 'K' {
		rest, ok = old.read(rest[1:])
		ok = ok && len(*old) == columns
	}
	if ok && pglogrepl.MessageType(message[0]) != pglogrepl.MessageTypeDelete {
		if ok = len(rest) > 0 && rest[0] == 'N'; ok {
			rest, ok = new.read(rest[1:])
			ok = ok && len(*new) == columns
		}
	}
	if !ok || len(rest) > 0 {
		return false, errMalformed
	}
	return wholeOld, nil
}
