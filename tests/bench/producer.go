//go:build linux

package main

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/tests/harness"
)

const topic = "pg.public.bets"

// serializer appends a change's key, or its value.
type serializer interface {
	key(dst []byte, c *change) []byte
	value(dst []byte, c *change) []byte
}

// producer sends changes to the topic, with a tombstone after each delete.
type producer struct {
	*kgo.Client
	encoder serializer
	buffer  []byte // many records share one allocation
	bytes   int    // of message values so far
	failure atomic.Pointer[error]
}

func newProducer(t harness.T, kafka *harness.Kafka, e serializer, compress bool, options ...kgo.Opt) *producer {
	codec := kgo.NoCompression()
	if compress {
		codec = kgo.Lz4Compression()
	}
	options = append(options, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec), kgo.MaxBufferedRecords(50_000))
	return &producer{Client: kafka.Client(t, options...), encoder: e}
}

func (p *producer) send(c *change) {
	const roomForRecord = 8 << 10
	if cap(p.buffer) < roomForRecord {
		p.buffer = make([]byte, 0, 1<<20)
	}
	key := p.encoder.key(p.buffer, c)
	record := p.encoder.value(key, c)
	p.buffer = record[len(record):]
	p.bytes += len(record) - len(key)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			p.failure.Store(new(err))
		}
	}
	p.Produce(context.Background(), kgo.KeySliceRecord(key, record[len(key):]), done)
	if c.op == 'd' {
		p.Produce(context.Background(), kgo.KeySliceRecord(key, nil), done)
	}
}

func (p *producer) sendAll(t harness.T, changes iter.Seq[change]) {
	for c := range changes {
		p.send(&c)
	}
	p.wait(t)
}

// wait returns once the broker holds all that was sent.
func (p *producer) wait(t harness.T) {
	require.NoError(t, p.Flush(context.Background()))
	if failure := p.failure.Load(); failure != nil {
		require.NoError(t, *failure)
	}
}
