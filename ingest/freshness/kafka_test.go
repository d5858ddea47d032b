package freshness

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/catalog"
	"tarn/ingest/alert"
	"tarn/ingest/spec"
	"tarn/storage/table"
)

type broker struct {
	*world
	client *kgo.Client
}

func newBroker(t *testing.T) broker {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ProducerLinger(0))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	w := newWorld(t)
	w.feeder.Connection = catalog.Connection{Name: "bus", Type: kafkaType, Options: map[string]string{"brokers": cluster.ListenAddrs()[0]}}
	return broker{w, client}
}

func (b broker) topic(name string, configs map[string]*string) {
	_, err := kadm.NewClient(b.client).CreateTopic(b.Context(), 1, 1, configs, name)
	require.NoError(b, err)
}

func (b broker) produce(topic string, at time.Time, size int) {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // which does not compress, and never fails
	require.NoError(b, b.client.ProduceSync(b.Context(), &kgo.Record{Topic: topic, Value: value, Timestamp: at}).FirstErr())
}

func offset(next int) []byte {
	return fmt.Appendf(nil, `{"partitions":[{"offset":%d,"epoch":-1}]}`, next)
}

func TestHeartbeats(t *testing.T) {
	const beats = "__debezium-heartbeat.pg"
	b := newBroker(t)
	def, _, progress := b.feed("bets")
	progress.Checkpoint = func() []byte { return offset(0) }
	b.pass(0)
	b.expect(Idle, 0, "nothing shows whether its source is alive")

	b.topic(beats, nil)
	b.produce(beats, b.now.Add(-10*second), 1)
	b.produce(beats, b.now, 1)
	last := b.now
	b.pass(30 * second)
	require.True(t, last.Equal(b.expect(Idle, 0, "").Heartbeat))
	b.pass(40 * second)
	b.expect(Stuck, 70*second, "its Debezium connector has sent no heartbeat and no change for 1m 10s", alert.Behind)

	// A snapshot brings changes and no heartbeats.
	b.commit(def, b.now, table.Change{})
	b.pass(20 * second)
	b.expect(Fresh, 0, "")

	// Heartbeats that are further apart than the freshness get three intervals.
	b.pass(10 * minute)
	b.produce(beats, b.now, 1)
	b.pass(20 * minute)
	b.expect(Idle, 0, "")
}

func TestRetentionOfAPausedTable(t *testing.T) {
	const topic = "pg.public.bets"
	b := newBroker(t)
	def, status, _ := b.feed("bets")
	b.topic(topic, map[string]*string{"retention.ms": new("36000000")})
	b.produce(topic, b.now.Add(-9*hour), 1)
	b.commit(def, b.now, table.Change{Checkpoint: offset(1)})
	status.State = spec.Paused
	b.pass(0)
	require.True(t, b.expect(Paused, 0, "it is paused").LagKnown)

	b.produce(topic, b.now, 100_000)
	b.produce(topic, b.now.Add(minute), 1)
	b.pass(7 * hour)
	require.EqualValues(t, 2, b.expect(Paused, 7*hour, "it is paused; 2 records wait").Unread)
	b.pass(hour)
	b.expect(Paused, 8*hour, "its oldest unread record is 8h old, and the retention of topic pg.public.bets is 10h", alert.Retention)

	var before kadm.Offsets
	before.AddOffset(topic, 0, 3, -1)
	_, err := kadm.NewClient(b.client).DeleteRecords(t.Context(), before)
	require.NoError(t, err)
	b.pass(minute)
	b.expect(Paused, 0, "2 records of topic pg.public.bets were deleted before they were read", alert.Gap)
}

func TestRetentionBySizeOfAStoppedTable(t *testing.T) {
	const topic = "pg.public.bets"
	b := newBroker(t)
	def, status, _ := b.feed("bets")
	b.topic(topic, map[string]*string{"retention.bytes": new("1048576")})
	b.commit(def, b.now, table.Change{Checkpoint: offset(0)})
	status.State, status.Reason = spec.Stopped, "a bad record"
	for range 9 {
		b.produce(topic, b.now, 100_000)
	}
	b.pass(second)
	b.expect(Failed, second, "about 0.9 MB wait in one partition, and the retention of topic pg.public.bets is 1.0 MB", alert.Failed, alert.Retention)
}

func TestLagOfABacklogFromBeforeTheStart(t *testing.T) {
	const topic = "pg.public.bets"
	b := newBroker(t)
	_, status, progress := b.feed("bets")
	b.topic(topic, nil)
	b.produce(topic, b.now.Add(-2*hour), 1)
	b.produce(topic, b.now.Add(-hour), 1)
	status.Waiting, progress.Read, progress.End, progress.Checkpoint = true, 1, 2, func() []byte { return offset(1) }
	b.pass(0)
	b.pass(2 * second)
	b.expect(Late, hour+2*second, "trails")
}
