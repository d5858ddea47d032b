//go:build interop

package interop

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/tests/harness"
	"tarn/tests/receiver"
)

// watched is a server that mirrors the tables a, b and c, and sends its alerts to a receiver.
type watched struct {
	brokerCase
	hook *receiver.Receiver
}

func watch(t *testing.T, kafka *harness.Kafka, tarn *harness.Tarn, prefix, options string) watched {
	w := watched{brokerCase{t, kafka, kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), tarn, prefix}, receiver.Start(t)}
	w.follow("a", "b", "c")
	tarn.Query(t, "ALTER PIPELINE feed SET ("+options+")")
	tarn.Query(t, "CALL sync('feed')")
	tarn.Query(t, fmt.Sprintf("CREATE CONNECTION hook TYPE webhook WITH (url = '%s')", w.hook.URL))
	return w
}

func (w watched) add(id int) {
	w.produce(w.upsert("a", 0, 10*id, id, "x"), w.upsert("b", 0, 10*id, id, "x"), w.upsert("c", 0, 10*id, id, "x"))
}

func (w watched) await(query string, rows ...string) {
	w.Helper()
	w.tarn.Await(w, query, func() error {
		got, err := w.tarn.Try(query)
		if err == nil && !slices.Equal(rows, joined(got.Strings())) {
			err = fmt.Errorf("got %q", got.Strings())
		}
		return err
	})
}

const unhealthyTables = "SELECT table_name, state FROM tarn.freshness WHERE state NOT IN ('fresh', 'idle') ORDER BY 1"

// recovered requires that each table has all its rows, and that there was one alert and one resolution.
func (w watched) recovered(rows int) {
	w.hook.Await("firing behind", "resolved behind")
	w.await(unhealthyTables)
	w.tarn.Query(w, "CALL sync('feed')")
	w.await("SELECT DISTINCT row_count FROM tarn.tables", fmt.Sprint(rows))
	w.await("SELECT kind, state, table_count, sent_to FROM tarn.alerts", "behind resolved 3 hook")
}

func TestMonitoring(t *testing.T) {
	kafka := harness.StartKafka(t)

	t.Run("a hung object store", func(t *testing.T) {
		s3 := harness.StartS3(t)
		endpoint, _ := strings.CutPrefix(s3.Env()[0], "AWS_ENDPOINT_URL=http://")
		valve, tarn := startValve(t, endpoint), harness.NewTarn(t, s3.Lake())
		tarn.Env = []string{"AWS_ENDPOINT_URL=http://" + valve.address}
		w := watch(t, kafka, tarn, "store", "freshness = '5s', commit_interval = '500ms'")
		valve.shut.Store(true)
		w.add(2)
		w.hook.Await("firing behind")
		w.await(unhealthyTables, "a stuck", "b stuck", "c stuck")
		w.add(3)
		valve.shut.Store(false)
		w.recovered(3)
	})

	t.Run("retention and heartbeats", func(t *testing.T) {
		w := watch(t, kafka, harness.NewTarn(t, harness.DiskLake(t)), "loss", "freshness = '5s'")
		w.await("SELECT DISTINCT state, reason LIKE 'nothing shows whether its source is alive%' FROM tarn.freshness", "idle 1")
		w.tarn.Query(t, "ALTER PIPELINE feed PAUSE")
		for _, table := range []string{"a", "b"} {
			_, err := kafka.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, w.topic(table))
			require.NoError(t, err)
			// A broker sends only one batch of this size for each request.
			record := w.upsert(table, 0, 20, 2, noise(100_000))
			record.Timestamp = time.Now().Add(-50 * time.Minute)
			w.produce(record)
		}
		require.Equal(t, "2 tables (raw.a, raw.b) have unread records that Kafka will soon delete", w.hook.Await("firing retention")["summary"])
		w.await("SELECT state, unread_records, ROUND(lag_seconds / 600) FROM tarn.freshness ORDER BY table_name", "paused 1 5", "paused 1 5", "paused 0 0")
		w.tarn.Query(t, "ALTER PIPELINE feed RESUME")
		w.hook.Await("firing retention", "resolved retention")

		const beats = "__debezium-heartbeat.loss"
		kafka.CreateTopic(t, beats, 1)
		w.produce(&kgo.Record{Topic: beats, Value: []byte("{}")})
		w.await("SELECT DISTINCT state, reason LIKE 'its Debezium connector has sent no heartbeat%' FROM tarn.freshness", "stuck 1")
	})

	t.Run("a broker restart", func(t *testing.T) {
		w := watch(t, kafka, harness.NewTarn(t, harness.DiskLake(t)), "restart", "freshness = '5s'")
		kafka.Stop()
		require.EqualValues(t, 3, w.hook.Await("firing behind")["table_count"])
		w.await(unhealthyTables, "a stuck", "b stuck", "c stuck")
		kafka.Start(t)
		w.add(2)
		w.recovered(2)
	})
}

func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestAPausedSlotIsWarnedOf(t *testing.T) {
	d, hook := startDirect(t), receiver.Start(t)
	d.source("CREATE TABLE t (id int PRIMARY KEY)")
	d.start("freshness = '3s'")
	d.tarn("ALTER PIPELINE $ PAUSE")
	d.tarn(fmt.Sprintf("CREATE CONNECTION hook TYPE webhook WITH (url = '%s')", hook.URL))
	d.await("SELECT retained_wal_bytes IS NOT NULL FROM tarn.pipelines", "1")
	d.await("SELECT state FROM tarn.freshness", "paused")
	d.source("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1000000)) FROM generate_series(1, 80)")
	require.Equal(t, "pipeline public is making Postgres keep more and more WAL", hook.Await("firing wal")["summary"])
	d.await("SELECT reason LIKE '%will fill the source%' FROM tarn.freshness", "1")
}

// valve is a TCP proxy. While it is shut it takes connections and bytes, and passes none on.
type valve struct {
	address string
	shut    atomic.Bool
}

func startValve(t *testing.T, target string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	v := &valve{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go v.carry(client, target)
		}
	}()
	return v
}

func (v *valve) carry(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var answering sync.WaitGroup
	answering.Go(func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})
	_, _ = io.Copy(&leak{valve: v, to: server}, client)
	_ = server.Close()
	answering.Wait()
}

// leak loses all of a connection's bytes from the first that meets a shut valve, so only a new connection can get through.
type leak struct {
	*valve
	to   io.Writer
	lost bool
}

func (l *leak) Write(p []byte) (int, error) {
	if l.lost = l.lost || l.shut.Load(); l.lost {
		return len(p), nil
	}
	return l.to.Write(p)
}
