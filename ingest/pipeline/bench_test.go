package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkBacklog is for profiles: an operation is one event of about 660 bytes, from a broker in this process.
func BenchmarkBacklog(b *testing.B) {
	const partitions = 4
	const event = `{"id":%d} | {"before":null,"after":{"id":%[1]d,"customer_id":%d,"event_id":%d,"market":"match_winner","selection":"home",` +
		`"stake":%d.50,"odds":2.25,"status":"open","currency":"EUR","live":true,"placed_at":1798893880491107,"note":null},` +
		`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"pg","ts_ms":1798893880491,"snapshot":null,"db":"sportsbook",` +
		`"sequence":"[\"%[5]d\",\"%[5]d\"]","ts_us":1798893880491107,"ts_ns":1798893880491107000,"schema":"public","table":"items","txId":742,"lsn":%[5]d,"xmin":null},` +
		`"transaction":null,"op":"u","ts_ms":1798893880599,"ts_us":1798893880599979,"ts_ns":1798893880599979569}`
	for name, codec := range map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()} {
		b.Run(name, func(b *testing.B) {
			w := newLoneWorld(b)
			w.topic(items, partitions)
			producer := w.client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(64<<10), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
			random := rand.New(rand.NewPCG(1, 1))
			for i := range b.N {
				line := fmt.Sprintf(event, random.IntN(b.N), random.IntN(100_000), random.IntN(1000), random.IntN(500), 20_000_000+i)
				producer.Produce(b.Context(), record(items, 0, line), nil)
			}
			require.NoError(b, producer.Flush(b.Context()))
			b.ReportAllocs()
			b.ResetTimer()
			w.put(mirror(nil))
			w.sync()
			b.StopTimer()
		})
	}
}
