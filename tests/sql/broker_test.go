package sql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// testBroker is a Kafka broker on loopback. Producing creates a topic of one partition.
type testBroker struct {
	t       *testing.T
	cluster *kfake.Cluster
	address string
	client  *kgo.Client
}

func startBroker(t *testing.T, options []kfake.Opt, clientOptions ...kgo.Opt) *testBroker {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	b := &testBroker{t: t, cluster: cluster, address: cluster.ListenAddrs()[0]}
	b.client, err = kgo.NewClient(append(clientOptions, kgo.SeedBrokers(b.address), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0))...)
	require.NoError(t, err)
	t.Cleanup(b.client.Close)
	return b
}

func (b *testBroker) produce(topic, key, value string) {
	record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
	require.NoError(b.t, b.client.ProduceSync(b.t.Context(), record).FirstErr())
}

// upsert and remove send Debezium's events, with no embedded schema.
func (b *testBroker) upsert(topic, key, row string) {
	b.produce(topic, key, fmt.Sprintf(`{"before":null,"after":%s,"source":{"ts_ms":1},"op":"u"}`, row))
}

func (b *testBroker) remove(topic, key string) {
	b.produce(topic, key, fmt.Sprintf(`{"before":%s,"after":null,"source":{"ts_ms":1},"op":"d"}`, key))
}
