package demo

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Debezium's operations.
const (
	opRead   = "r"
	opCreate = "c"
	opUpdate = "u"
	opDelete = "d"
)

// change is something that happened to a row.
type change struct {
	op  string
	row row
}

// stream writes changes as Debezium's Postgres connector does, with embedded schemas.
type stream struct {
	tables map[string]*table
	// lsn is the last change's place in the log, and commit the last transaction's.
	lsn, commit, transactionID int64
}

type table struct {
	topic                  string
	partitions             int32
	keySchema, valueSchema string
}

const sourceSchema = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"connector"},{"type":"string","optional":false,"field":"name"},` +
	`{"type":"int64","optional":false,"field":"ts_ms"},{"type":"string","optional":true,"field":"snapshot"},{"type":"string","optional":false,"field":"db"},` +
	`{"type":"string","optional":true,"field":"sequence"},{"type":"string","optional":false,"field":"schema"},{"type":"string","optional":false,"field":"table"},` +
	`{"type":"int64","optional":true,"field":"txId"},{"type":"int64","optional":true,"field":"lsn"}],"optional":false,"name":"io.debezium.connector.postgresql.Source","field":"source"}`

func newStream() *stream {
	s := &stream{tables: map[string]*table{}, lsn: 24_000_000, commit: 24_000_000, transactionID: 750}
	someEvent := &event{sport: &sport{}}
	someMarket := &market{event: someEvent}
	// The samples have NULL in every column that can.
	for sample, partitions := range map[row]int32{
		&customer{}: 1, someEvent: 1, someMarket: 1, &payment{customer: &customer{}}: 1,
		&bet{customer: &customer{}, market: someMarket, status: "open"}: 4,
	} {
		name, cells := sample.columns()
		fields := make([]string, len(cells))
		for i, cell := range cells {
			fields[i] = fmt.Sprintf(`{%s,"optional":%t,"field":%q}`, connectType(cell.value), cell.null, cell.name)
		}
		topic := "pg.public." + name
		value := fmt.Sprintf(`"type":"struct","fields":[%s],"optional":true,"name":"%s.Value"`, strings.Join(fields, ","), topic)
		s.tables[name] = &table{
			topic: topic, partitions: partitions,
			keySchema: fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":false,"name":"%s.Key"}`, fields[0], topic),
			valueSchema: fmt.Sprintf(`{"type":"struct","fields":[{%[1]s,"field":"before"},{%[1]s,"field":"after"},%[2]s,{"type":"string","optional":false,"field":"op"},`+
				`{"type":"int64","optional":true,"field":"ts_ms"}],"optional":false,"name":"%[3]s.Envelope"}`, value, sourceSchema, topic),
		}
	}
	return s
}

func connectType(value any) string {
	switch value.(type) {
	case int64:
		return `"type":"int64"`
	case bool:
		return `"type":"boolean"`
	case cents:
		return `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"12"}`
	case time.Time:
		return `"type":"string","name":"io.debezium.time.ZonedTimestamp"`
	case uuid.UUID:
		return `"type":"string","name":"io.debezium.data.Uuid"`
	}
	return `"type":"string"`
}

// transaction returns the records of changes that commit together.
func (s *stream) transaction(changes []change, at time.Time) (records []*kgo.Record) {
	s.transactionID++
	for _, change := range changes {
		s.lsn += 136
		record := s.record(change, at)
		if records = append(records, record); change.op == opDelete {
			records = append(records, &kgo.Record{Topic: record.Topic, Key: record.Key})
		}
	}
	s.commit = s.lsn + 48
	s.lsn = s.commit
	return records
}

func (s *stream) record(c change, at time.Time) *kgo.Record {
	name, cells := c.row.columns()
	table := s.tables[name]
	before, after := []byte("null"), object(cells)
	if c.op == opDelete {
		before, after = after, before
	}
	return &kgo.Record{
		Topic: table.topic,
		Key:   fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, table.keySchema, object(cells[:1])),
		Value: fmt.Appendf(nil, `{"schema":%s,"payload":{"before":%s,"after":%s,"source":{"connector":"postgresql","name":"pg","ts_ms":%d,"snapshot":"%t",`+
			`"db":"sportsbook","sequence":"[\"%d\",\"%d\"]","schema":"public","table":%q,"txId":%d,"lsn":%[7]d},"op":%[10]q,"ts_ms":%[4]d}}`,
			table.valueSchema, before, after, at.UnixMilli(), c.op == opRead, s.commit, s.lsn, name, s.transactionID, c.op),
	}
}

// object writes cells as JSON. Their text is plain ASCII, which Go and JSON quote alike.
func object(cells []cell) []byte {
	out := append(make([]byte, 0, 32*len(cells)), '{')
	for _, cell := range cells {
		out = append(appendValue(append(append(append(out, '"'), cell.name...), `":`...), cell), ',')
	}
	out[len(out)-1] = '}'
	return out
}

func appendValue(out []byte, c cell) []byte {
	if c.null {
		return append(out, "null"...)
	}
	switch value := c.value.(type) {
	case int64, bool:
		return fmt.Append(out, value)
	case cents:
		// No amount is negative, so its two's complement needs only room for a sign bit.
		amount := big.NewInt(int64(value))
		return strconv.AppendQuote(out, base64.StdEncoding.EncodeToString(amount.FillBytes(make([]byte, amount.BitLen()/8+1))))
	case time.Time:
		return append(value.UTC().Truncate(time.Microsecond).AppendFormat(append(out, '"'), time.RFC3339Nano), '"')
	}
	return fmt.Appendf(out, "%q", c.value)
}
