package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

// mirror drives a decoder as a pipeline does, and writes down what comes out.
type mirror struct {
	t       require.TestingT
	decoder format.Decoder
	schema  *batch.Schema
	offset  int64

	// log has a line for each row, failure and stop.
	log     []string
	orders  []batch.Order
	runs    []format.Decoded
	untyped bool
}

func newMirror(t require.TestingT, schema *batch.Schema, key ...string) *mirror {
	return &mirror{t: t, decoder: NewDecoder(Options{Key: key}), schema: schema}
}

// record parses "key | value | header=value".
func record(line string) format.Record {
	part := func(text string) []byte {
		if text == "null" {
			return nil
		}
		return []byte(text)
	}
	parts := strings.Split(line, " | ")
	r := format.Record{Key: part(parts[0]), Value: part(parts[1])}
	for _, header := range parts[2:] {
		name, value, _ := strings.Cut(header, "=")
		r.Headers = append(r.Headers, format.Header{Key: name, Value: []byte(value)})
	}
	return r
}

// feed decodes lines as one fetch and returns what they added to the log.
func (m *mirror) feed(lines ...string) []string {
	records := make([]format.Record, len(lines))
	for i, line := range lines {
		records[i] = record(line)
		records[i].Offset = m.offset
		m.offset++
	}
	return m.decode(records)
}

func (m *mirror) decode(records []format.Record) []string {
	start := len(m.log)
	for len(records) > 0 {
		out := m.decoder.Decode(records, m.schema)
		for deadline := time.Now().Add(time.Minute); out.Retry != nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			out = m.decoder.Decode(records, m.schema) // a busy machine makes the registry slow
		}
		m.note(out)
		m.runs, m.untyped = append(m.runs, *out), m.untyped || out.Untyped
		records = records[out.Consumed:]
		switch {
		case out.Stop != nil:
			m.log = append(m.log, "stop: "+out.Stop.Error())
			records = nil
		case out.Evolve != nil:
			m.evolve(out.Evolve)
		default:
			require.NoError(m.t, out.Retry)
			require.Positive(m.t, out.Consumed)
		}
	}
	return m.log[start:]
}

func (m *mirror) evolve(e *format.Evolution) {
	next := &batch.Schema{}
	if m.schema != nil {
		next.Fields, next.Key = slices.Clone(m.schema.Fields), m.schema.Key
	}
	for _, field := range e.Fields {
		if at := next.Index(field.Name); at >= 0 {
			require.True(m.t, next.Fields[at].Type.WidensTo(field.Type), "%v to %v", next.Fields[at], field)
			require.Empty(m.t, next.Fields[at].Declared)
			next.Fields[at].Type = field.Type
		} else {
			next.Fields = append(next.Fields, field)
		}
	}
	if e.Key != nil {
		require.Empty(m.t, next.Key)
		for _, name := range e.Key {
			next.Key = append(next.Key, next.Index(name))
		}
	}
	require.NotEmpty(m.t, next.Fields)
	require.NotEqual(m.t, m.schema, next, "an evolution changes something")
	m.schema = next
}

// note checks a result against the batch's contract and logs it.
func (m *mirror) note(out *format.Decoded) {
	failures := out.Failures
	logFailures := func(before int) {
		for ; len(failures) > 0 && failures[0].Record < before; failures = failures[1:] {
			require.True(m.t, utf8.ValidString(failures[0].Cause))
			require.NotContains(m.t, out.Origins, int32(failures[0].Record))
			m.log = append(m.log, "reject: "+failures[0].Cause)
		}
	}
	if rows := out.Rows; rows != nil {
		require.Len(m.t, rows.Ops, len(out.Origins))
		require.Len(m.t, rows.Ops, len(out.Verbs))
		require.Equal(m.t, len(rows.Ops), rows.Orders.Len())
		for _, column := range rows.Columns {
			require.Equal(m.t, len(rows.Ops), column.Len())
			require.Equal(m.t, len(rows.Ops), len(column.Words)+len(column.Ends))
		}
	}
	for row, origin := range out.Origins {
		require.Less(m.t, int(origin), out.Consumed)
		logFailures(int(origin))
		line := [...]string{"put", "delete", "truncate", "move"}[out.Rows.Ops[row]]
		for at := range out.Rows.Columns {
			line += " " + m.show(&out.Rows.Columns[at], row)
		}
		if from := out.MovedFrom[row]; from != nil {
			line += fmt.Sprintf(" from %x", from)
		}
		m.log, m.orders = append(m.log, line), append(m.orders, slices.Clone(out.Rows.Order(row)))
	}
	logFailures(out.Consumed)
	require.Empty(m.t, failures)
}

func (m *mirror) show(c *batch.Column, row int) string {
	if c.States[row] != batch.Present {
		return [...]string{batch.Null: "NULL", batch.Unchanged: "SAME", batch.Absent: "KEPT"}[c.States[row]]
	}
	switch kind := c.Type.Kind; kind {
	case batch.Unknown:
		require.Fail(m.t, "a value in a column without a type")
	case batch.Float32, batch.Float64:
		return strconv.FormatFloat(c.Float(row), 'g', -1, 32<<(kind-batch.Float32))
	case batch.Decimal:
		require.LessOrEqual(m.t, len(new(big.Int).Abs(c.BigInt(row)).String()), int(c.Type.Precision))
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.Type.Scale)), nil)
		return new(big.Rat).SetFrac(c.BigInt(row), divisor).FloatString(int(c.Type.Scale))
	case batch.Date:
		return time.Unix(c.Words[row]*86400, 0).UTC().Format(time.DateOnly)
	case batch.Time:
		return (time.Duration(c.Words[row]) * time.Microsecond).String()
	case batch.Timestamp, batch.TimestampTZ:
		return time.UnixMicro(c.Words[row]).UTC().Format("2006-01-02T15:04:05.999999")
	case batch.Binary:
		return fmt.Sprintf("x%x", c.Bytes(row))
	case batch.String, batch.JSON, batch.UUID:
		text := string(c.Bytes(row))
		require.True(m.t, utf8.ValidString(text))
		require.True(m.t, kind != batch.JSON || json.Valid(c.Bytes(row)), text)
		require.True(m.t, kind != batch.UUID || uuid.MustParse(text).String() == text, text)
		return text
	case batch.Bool:
		require.Contains(m.t, []int64{0, 1}, c.Words[row])
	default:
		require.Contains(m.t, []int64{0, -1}, c.Words[row]>>(8<<(kind-batch.Int8)-1))
	}
	return strconv.FormatInt(c.Words[row], 10)
}

// columns describes the schema as declare takes it.
func (m *mirror) columns() string {
	var columns []string
	for at, field := range m.schema.Fields {
		if slices.Contains(m.schema.Key, at) {
			field.Name = "*" + field.Name
		}
		columns = append(columns, field.Name+" "+field.Type.String())
	}
	return strings.Join(columns, ", ")
}

// declare parses "*key type, name type declared", where declared defaults to the type.
func declare(columns string) *batch.Schema {
	schema := &batch.Schema{}
	for at, column := range strings.Split(columns, ", ") {
		parts := append(strings.SplitN(column, " ", 3), "")
		name, isKey := strings.CutPrefix(parts[0], "*")
		columnType, err := batch.ParseType(parts[1])
		if err != nil {
			panic(err)
		}
		if isKey {
			schema.Key = append(schema.Key, at)
		}
		schema.Fields = append(schema.Fields, batch.Field{ID: int32(at + 1), Name: name, Type: columnType, Declared: cmp.Or(parts[2], parts[1])})
	}
	return schema
}

// change returns an envelope without a schema.
func change(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"lsn":1},"op":%q}`, before, after, op)
}

// withSchema wraps an envelope in the schema of a row that has the given fields.
func withSchema(fields, envelope string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"struct","fields":[%[1]s],"field":"before"},{"type":"struct","fields":[%[1]s],"field":"after"}]},"payload":%[2]s}`, fields, envelope)
}

func keyWithSchema(fields, key string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[%s]},"payload":%s}`, fields, key)
}

// requireLog compares a log with lines. A reject or stop need only contain what follows its colon.
func requireLog(t require.TestingT, log []string, want ...string) {
	log = slices.Clone(log)
	for i := range min(len(log), len(want)) {
		if kind, part, _ := strings.Cut(want[i], ": "); (kind == "reject" || kind == "stop") && strings.HasPrefix(log[i], kind) && strings.Contains(log[i], part) {
			log[i] = want[i]
		}
	}
	require.Equal(t, strings.Join(want, "\n"), strings.Join(log, "\n"))
}
