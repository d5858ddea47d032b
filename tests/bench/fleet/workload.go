//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/tests/harness"
)

const (
	busyTables = 10
	busyRate   = 1e6 / 3600.0 // events a second, for each
	// Of the tables, changingShare have a burst of changes each minute. The rest have one about daily.
	changingShare = 340.0 / 3500
	burstEvents   = 5

	busyRows, quietRows = 10_000, 50
	columnCount         = 8
)

// topic is one source table.
type topic struct {
	name, table string
	ids         []int64
	revisions   map[int64]int64 // by id
	lastID      int64
	// sent holds, by partition, when each record was produced, and loaded how many came before the timed changes.
	sent   [harness.Partitions][]time.Time
	loaded [harness.Partitions]int
}

func (t *topic) digest() []string {
	var sum int64
	for id, revision := range t.revisions {
		sum += id * revision
	}
	return []string{fmt.Sprint(len(t.revisions)), fmt.Sprint(sum)}
}

// workload writes Debezium's events, and remembers what they add up to.
type workload struct {
	client *kgo.Client
	random *rand.Rand
	topics []*topic
	lsn    int64

	mu      sync.Mutex // guards failure, and each topic's sent
	failure error
}

func newWorkload(t harness.T, kafka *harness.Kafka, o options) *workload {
	w := &workload{random: rand.New(rand.NewPCG(o.seed, 0))}
	var names []string
	for i := range o.tables {
		table := fmt.Sprintf("t%05d", i)
		w.topics = append(w.topics, &topic{name: "pg.public." + table, table: table, revisions: map[int64]int64{}})
		names = append(names, w.topics[i].name)
	}
	createTopics(t, kafka, harness.Partitions, names[:busyTables])
	for some := range slices.Chunk(names[busyTables:], 250) {
		createTopics(t, kafka, 1, some)
	}
	// Without idempotence the broker keeps no producer state for each partition.
	w.client = kafka.Client(t, kgo.DisableIdempotentWrite(), kgo.ProducerLinger(10*time.Millisecond), kgo.MaxBufferedRecords(1<<20))
	for i, topic := range w.topics {
		rows := quietRows
		if i < busyTables {
			rows = busyRows
		}
		for range rows {
			w.insert(topic)
		}
	}
	w.flush(t)
	for _, topic := range w.topics {
		for partition, sent := range topic.sent {
			topic.loaded[partition] = len(sent)
		}
	}
	return w
}

// createTopics waits until the broker serves them, so that it is never far behind its controller.
func createTopics(t harness.T, kafka *harness.Kafka, partitions int32, names []string) {
	created, err := kafka.Admin.CreateTopics(context.Background(), partitions, 1, nil, names...)
	require.NoError(t, err)
	require.NoError(t, created.Error())
	harness.Await(t, "new topics", func() error {
		ends, err := kafka.Admin.ListEndOffsets(context.Background(), names...)
		if err != nil {
			return err
		}
		return ends.Error()
	})
}

// flow sends changes at their rates, by the clock, so that a pause is made up for.
func (w *workload) flow(t harness.T, lasting time.Duration) {
	changing := int(changingShare * float64(len(w.topics)))
	busy, moving, still := w.topics[:busyTables], w.topics[busyTables:busyTables+changing], w.topics[busyTables+changing:]
	var events, bursts, strays int
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for began := time.Now(); time.Since(began) < lasting; <-ticker.C {
		elapsed := time.Since(began)
		for ; float64(events) < elapsed.Seconds()*busyRate*busyTables; events++ {
			w.changeRow(busy[events%len(busy)])
		}
		for ; float64(bursts) < elapsed.Minutes()*float64(len(moving)); bursts++ {
			for range burstEvents {
				w.changeRow(moving[bursts%len(moving)])
			}
		}
		for ; float64(strays) < elapsed.Hours()/24*float64(len(still)); strays++ {
			w.changeRow(still[w.random.IntN(len(still))])
		}
	}
	w.flush(t)
}

// changeRow sends an update, an insert or a delete, as 70, 25 and 5 in a hundred.
func (w *workload) changeRow(t *topic) {
	kind := w.random.IntN(100)
	if kind < 25 || len(t.ids) == 0 {
		w.insert(t)
		return
	}
	at := w.random.IntN(len(t.ids))
	id := t.ids[at]
	if kind < 95 {
		w.send(t, id, 'u')
		return
	}
	t.ids[at] = t.ids[len(t.ids)-1]
	t.ids = t.ids[:len(t.ids)-1]
	w.send(t, id, 'd')
}

func (w *workload) insert(t *topic) {
	t.lastID++
	t.ids = append(t.ids, t.lastID)
	w.send(t, t.lastID, 'c')
}

func (w *workload) send(t *topic, id int64, op byte) {
	w.lsn++
	now := time.Now()
	before, after := "null", "null"
	if op == 'd' {
		before = fmt.Sprintf(`{"id":%d}`, id)
		delete(t.revisions, id)
	} else {
		after = fmt.Sprintf(`{"id":%d,"revision":%d,"customer":%d,"amount":%d.25,"status":"open","settled":false,"note":"%016x","updated_at":%q}`,
			id, w.lsn, w.random.IntN(1e6), w.random.IntN(1e4), w.random.Uint64(), now.UTC().Format(time.RFC3339Nano))
		t.revisions[id] = w.lsn
	}
	key := fmt.Appendf(nil, `{"id":%d}`, id)
	w.produce(t, key, fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"pg",`+
		`"ts_ms":%d,"snapshot":"false","db":"book","sequence":"[\"%d\",\"%d\"]","schema":"public","table":%q,"txId":%[5]d,"lsn":%[5]d,"xmin":null},`+
		`"transaction":null,"op":"%[7]c","ts_ms":%[3]d}`, before, after, now.UnixMilli(), w.lsn-1, w.lsn, t.table, op))
	if op == 'd' {
		w.produce(t, key, nil)
	}
}

func (w *workload) produce(t *topic, key, value []byte) {
	now := time.Now()
	w.client.Produce(context.Background(), &kgo.Record{Topic: t.name, Key: key, Value: value}, func(record *kgo.Record, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil {
			w.failure = err
			return
		}
		// A batch that was sent twice leaves offsets that no answer names.
		for sent := &t.sent[record.Partition]; int64(len(*sent)) <= record.Offset; {
			*sent = append(*sent, now)
		}
	})
}

func (w *workload) flush(t harness.T) {
	require.NoError(t, w.client.Flush(context.Background()))
	w.mu.Lock()
	defer w.mu.Unlock()
	require.NoError(t, w.failure)
}
