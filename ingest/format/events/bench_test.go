package events

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

const churnFields = `{"type":"int64","optional":false,"field":"id"},{"type":"int64","optional":false,"field":"customer_id"},` +
	`{"type":"int32","optional":false,"field":"market_id"},{"type":"string","optional":false,"field":"sport"},{"type":"string","optional":false,"field":"status"},` +
	`{"type":"bytes","optional":false,"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"12"},"field":"stake"},` +
	`{"type":"double","optional":false,"field":"odds"},{"type":"boolean","optional":false,"field":"in_play"},{"type":"string","optional":true,"field":"note"},` +
	`{"type":"int64","optional":false,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"placed_at"},` +
	`{"type":"int64","optional":true,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"settled_at"},` +
	`{"type":"string","optional":false,"name":"io.debezium.data.Uuid","version":1,"field":"reference"}`

const churnColumns = "*id int64, customer_id int64, market_id int32, sport string, status string, stake decimal(12,2), odds float64, in_play bool, " +
	"note string, placed_at timestamp datetime(6), settled_at timestamp datetime(6), reference string"

// churn returns updates of a 12-column table, one in twenty of them a delete.
func churn(count int, schemas bool) []format.Record {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]format.Record, count)
	for i := range records {
		id, micros, lsn := random.IntN(10_000_000), 1_798_893_880_491_107+i*37, 23_801_512+i*200
		stake := base64.StdEncoding.EncodeToString([]byte{byte(random.IntN(128)), byte(random.IntN(256))})
		before, op := "null", "u"
		after := fmt.Sprintf(`{"id":%d,"customer_id":%d,"market_id":%d,"sport":%q,"status":%q,"stake":%q,"odds":%.2f,"in_play":%t,"note":null,"placed_at":%d,"settled_at":%d,"reference":"%08x-9c0b-4ef8-bb6d-%012x"}`,
			id, random.IntN(1_000_000), random.IntN(50_000), []string{"football", "tennis", "basketball"}[random.IntN(3)], []string{"open", "won", "lost"}[random.IntN(3)],
			stake, 1+10*random.Float64(), random.IntN(2) == 0, micros-random.IntN(1e9), micros, random.Uint32(), random.Uint64()>>16)
		if random.IntN(20) == 0 {
			before, after, op = after, "null", "d"
		}
		key := fmt.Sprintf(`{"id":%d}`, id)
		value := fmt.Sprintf(`{"before":%s,"after":%s,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"pg","ts_ms":%d,"snapshot":"false","db":"sportsbook",`+
			`"sequence":"[\"%d\",\"%d\"]","ts_us":%[6]d,"ts_ns":%[6]d000,"schema":"public","table":"bets","txId":%d,"lsn":%[5]d,"xmin":null},"transaction":null,"op":%[8]q,"ts_ms":%[3]d,"ts_us":%[6]d,"ts_ns":%[6]d583}`,
			before, after, micros/1000, lsn-56, lsn, micros, 1742+i, op)
		if schemas {
			key, value = keyWithSchema(`{"type":"int64","optional":false,"field":"id"}`, key), withSchema(churnFields, value)
		}
		records[i] = format.Record{Key: []byte(key), Value: []byte(value), Offset: int64(i)}
	}
	return records
}

// churnDecoder returns a decoder that has seen the records, and their table.
func churnDecoder(t testing.TB, records []format.Record, schemas bool) (format.Decoder, *batch.Schema) {
	m := newMirror(t, nil)
	if !schemas {
		m.schema = declare(churnColumns)
	}
	m.decode(records[:10])
	for range 20 { // in which the layouts settle
		require.Len(t, m.decoder.Decode(records, m.schema).Origins, len(records))
	}
	return m.decoder, m.schema
}

func TestDecodingAllocatesNothing(t *testing.T) {
	for _, schemas := range []bool{false, true} {
		records := churn(500, schemas)
		decoder, schema := churnDecoder(t, records, schemas)
		require.Zero(t, testing.AllocsPerRun(5, func() { decoder.Decode(records, schema) }))
	}
}

// measure reports CPU time, which a busy machine disturbs less than it does the clock.
func measure(b *testing.B, records []format.Record, decode func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	start := cpu()
	for b.Loop() {
		decode()
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*len(records)), "cpu-ns/event")
	b.ReportMetric(float64(len(records[0].Value)), "bytes/event")
}

func BenchmarkChurn(b *testing.B) {
	b.Run("avro/tarn", func(b *testing.B) {
		s := newSchemas(b)
		m, records := s.mirror(nil, Options{}), s.avroChurn(4000)
		m.decode(records[:10])
		measure(b, records, func() { m.decoder.Decode(records, m.schema) })
	})
	for _, schemas := range []bool{false, true} {
		records := churn(4000, schemas)
		b.Run(fmt.Sprintf("schemas=%t/tarn", schemas), func(b *testing.B) {
			decoder, schema := churnDecoder(b, records, schemas)
			measure(b, records, func() { decoder.Decode(records, schema) })
		})
		b.Run(fmt.Sprintf("schemas=%t/maps", schemas), func(b *testing.B) {
			measure(b, records, func() {
				for _, record := range records {
					var value map[string]any
					if err := json.Unmarshal(record.Value, &value); err != nil {
						b.Fatal(err)
					}
				}
			})
		})
	}
}
