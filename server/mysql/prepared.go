package mysql

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/dolthub/go-mysql-server/sql/types"

	"tarn/catalog/query"
)

// Limits on what one connection's prepared statements hold.
const (
	preparedMax      = 16_382 // MySQL's default for a whole server
	preparedBytesMax = 4 * query.StatementBytesMax
)

type preparedStatement struct {
	text       string
	parameters int
	// types has two bytes per parameter. A client sends them once and may then leave them out.
	types []byte
	// longData holds the parameters that were sent in pieces ahead of the execution.
	longData  map[int][]byte
	longBytes int
	overflown bool
	cursor    *cursor
}

type preparedStatements struct {
	byID       map[uint32]*preparedStatement
	lastID     uint32
	bytes      int
	withCursor map[*preparedStatement]bool
}

func (p *preparedStatements) find(id uint32) (*preparedStatement, error) {
	if statement := p.byID[id]; statement != nil {
		return statement, nil
	}
	return nil, &query.Error{Code: 1243, State: "HY000", Message: fmt.Sprintf("Unknown prepared statement handler (%d)", id)}
}

func (p *preparedStatements) add(statement *preparedStatement) (uint32, error) {
	if len(p.byID) >= preparedMax || p.bytes+len(statement.text) > preparedBytesMax {
		return 0, &query.Error{Code: 1461, State: "42000", Message: fmt.Sprintf(
			"A connection can hold %d prepared statements of %d bytes in all: close some", preparedMax, preparedBytesMax)}
	}
	if p.byID == nil {
		p.byID = map[uint32]*preparedStatement{}
	}
	p.lastID++
	p.byID[p.lastID] = statement
	p.bytes += len(statement.text)
	return p.lastID, nil
}

func (p *preparedStatements) reset(id uint32) error {
	statement, err := p.find(id)
	if err == nil {
		p.dropLongData(statement)
		p.closeCursor(statement)
	}
	return err
}

func (p *preparedStatements) dropLongData(statement *preparedStatement) {
	p.bytes -= statement.longBytes
	statement.longData, statement.longBytes, statement.overflown = nil, 0, false
}

func (p *preparedStatements) close(id uint32) {
	if statement := p.byID[id]; statement != nil {
		p.bytes -= len(statement.text) + statement.longBytes
		p.closeCursor(statement)
		delete(p.byID, id)
	}
}

// addLongData has no reply, so a failure is reported by the next execution.
func (p *preparedStatements) addLongData(in *fields) {
	statement, parameter := p.byID[uint32(in.uint(4))], int(in.uint(2))
	if statement == nil || parameter >= statement.parameters {
		return
	}
	if statement.longBytes+len(in.data) > query.StatementBytesMax || p.bytes+len(in.data) > preparedBytesMax {
		statement.overflown = true
		return
	}
	if statement.longData == nil {
		statement.longData = map[int][]byte{}
	}
	statement.longData[parameter] = append(statement.longData[parameter], in.data...)
	statement.longBytes += len(in.data)
	p.bytes += len(in.data)
}

func (c *connection) prepare(text string) error {
	description, err := c.session.Describe(c.ctx, text)
	if err != nil {
		return err
	}
	if description.Parameters > math.MaxUint16 {
		return &query.Error{Code: 1390, State: "HY000", Message: "Prepared statement contains too many placeholders"}
	}
	id, err := c.statements.add(&preparedStatement{text: text, parameters: description.Parameters})
	if err != nil {
		return err
	}
	packet := binary.LittleEndian.AppendUint32(append(c.out.begin(), markOK), id)
	packet = binary.LittleEndian.AppendUint16(packet, uint16(len(description.Columns)))
	packet = binary.LittleEndian.AppendUint16(packet, uint16(description.Parameters))
	c.out.end(append(packet, 0, 0, 0)) // filler and warnings
	parameters := make([]query.Column, description.Parameters)
	for i := range parameters {
		parameters[i] = query.Column{Name: "?", Type: types.LongText, Nullable: true}
	}
	c.writeColumns(parameters, 0)
	c.writeColumns(description.Columns, 0)
	return nil
}

func (c *connection) execute(in *fields) error {
	statement, err := c.statements.find(uint32(in.uint(4)))
	if err != nil {
		return err
	}
	defer c.statements.dropLongData(statement)
	c.statements.closeCursor(statement)
	if statement.overflown {
		return query.TooLarge()
	}
	const readOnlyCursor = 1
	wantsCursor := in.uint(1)&readOnlyCursor != 0
	in.bytes(4) // iteration count
	args := statement.readArguments(in)
	if in.short {
		return &query.Error{Code: 1835, State: "HY000", Message: "Malformed communication packet"}
	}
	result, err := c.run(statement.text, args...)
	if err != nil {
		return err
	}
	if wantsCursor && len(result.Columns) > 0 {
		return c.openCursor(statement, result)
	}
	return c.writeResult(result, binaryRows(), 0)
}

func (s *preparedStatement) readArguments(in *fields) []any {
	if s.parameters == 0 {
		return nil
	}
	nulls := in.bytes(uint64(s.parameters+7) / 8)
	if in.uint(1) == 1 {
		s.types = append(s.types[:0], in.bytes(2*uint64(s.parameters))...)
	}
	const unsignedBit = 0x80
	args := make([]any, s.parameters)
	for i := range args {
		switch data, sent := s.longData[i]; {
		case in.short:
		case !sent && nulls[i/8]>>(i%8)&1 == 1: // Connector/J sends no types while all are NULL
		case len(s.types) == 0:
			in.short = true
		case sent:
			args[i] = bytesArgument(s.types[2*i], data)
		default:
			args[i] = readArgument(in, s.types[2*i], s.types[2*i+1]&unsignedBit != 0)
		}
	}
	return args
}

func readArgument(in *fields, code byte, unsigned bool) any {
	if width := integerBytes(code); width > 0 {
		value, spare := in.uint(uint64(width)), 64-8*width
		if unsigned {
			return value
		}
		return int64(value) << spare >> spare
	}
	switch code {
	case typeNull:
		return nil
	case typeFloat:
		return float64(math.Float32frombits(uint32(in.uint(4))))
	case typeDouble:
		return math.Float64frombits(in.uint(8))
	case typeDate, typeDatetime, typeTimestamp:
		// Trailing parts that are zero are left out, which is how fields reads them.
		value := fields{data: in.sized()}
		date := fmt.Sprintf("%04d-%02d-%02d", value.uint(2), value.uint(1), value.uint(1))
		if code == typeDate {
			return date
		}
		return date + " " + readClock(&value, 0)
	case typeTime:
		value := fields{data: in.sized()}
		sign := [...]string{"", "-"}[value.uint(1)&1]
		return sign + readClock(&value, value.uint(4))
	}
	return bytesArgument(code, in.sized())
}

func readClock(in *fields, days uint64) string {
	clock := fmt.Sprintf("%02d:%02d:%02d", 24*days+in.uint(1), in.uint(1), in.uint(1))
	if micros := in.uint(4); micros > 0 {
		return fmt.Sprintf("%s.%06d", clock, micros)
	}
	return clock
}

func bytesArgument(code byte, data []byte) any {
	switch code {
	case typeDecimal, typeOldDecimal:
		return query.Decimal(data)
	case typeTinyBlob, typeMediumBlob, typeLongBlob, typeBlob:
		return data
	}
	return string(data)
}
