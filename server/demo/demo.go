// Package demo runs a Kafka broker in the process, carrying the Debezium stream of a made-up sportsbook.
package demo

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	seed = 2027
	// tick is how often the sportsbook takes a step once it is live.
	tick = 250 * time.Millisecond
	// partitionBytes bounds a partition's compressed log. It holds the snapshot and a quarter of an hour at least.
	partitionBytes = 16 << 20
)

// Demo is a running broker and the sportsbook that feeds it.
type Demo struct {
	cluster *kfake.Cluster
	client  *kgo.Client
	stop    context.CancelFunc
	stopped chan struct{}
}

// Start returns once the broker, on a free loopback port, holds a snapshot of every
// table. Changes follow until Close. The context bounds only the start.
func Start(ctx context.Context) (*Demo, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "60000"}))
	if err != nil {
		return nil, fmt.Errorf("starting the demo's broker: %w", err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.MaxBufferedBytes(8<<20))
	if err != nil {
		cluster.Close()
		return nil, fmt.Errorf("connecting to the demo's broker: %w", err)
	}
	d := &Demo{cluster: cluster, client: client, stopped: make(chan struct{})}
	book, history := openBook(seed, time.Now())
	stream := newStream()
	if err := d.load(ctx, stream, history, book.now); err != nil {
		client.Close()
		cluster.Close()
		return nil, fmt.Errorf("loading the demo's topics: %w", err)
	}
	ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	go d.run(ctx, book, stream)
	return d, nil
}

func (d *Demo) load(ctx context.Context, stream *stream, rows []row, at time.Time) error {
	for _, table := range stream.tables {
		// The broker frees memory only by whole segments.
		configs := map[string]string{"retention.bytes": strconv.Itoa(partitionBytes), "segment.bytes": strconv.Itoa(partitionBytes / 8)}
		if err := d.cluster.CreateTopic(table.topic, table.partitions, configs); err != nil {
			return err
		}
	}
	produced := kgo.AbortingFirstErrPromise(d.client)
	for _, row := range rows {
		d.client.Produce(ctx, stream.record(change{opRead, row}, at), produced.Promise())
	}
	return produced.Err()
}

func (d *Demo) run(ctx context.Context, book *book, stream *stream) {
	defer close(d.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			// The client retries without end, so only Close makes this fail.
			if d.client.ProduceSync(ctx, stream.transaction(book.step(now, 1), now)...).FirstErr() != nil {
				return
			}
		}
	}
}

// Statements returns the SQL that mirrors the stream into the database raw, and waits for the snapshot.
func (d *Demo) Statements() []string {
	return append([]string{
		fmt.Sprintf("CREATE CONNECTION bus TYPE kafka WITH (brokers = '%s')", d.cluster.ListenAddrs()[0]),
		"CREATE PIPELINE sportsbook FROM bus INTO raw WITH (topics = 'pg.public.*')",
		"CALL sync('sportsbook')",
	}, curatedLayer()...)
}

// Suggestions returns queries worth trying once the statements have run.
func (d *Demo) Suggestions() []string {
	return []string{
		"SELECT sport, COUNT(*) AS bets, SUM(stake) AS staked, SUM(stake - payout) AS margin FROM raw.bets GROUP BY sport ORDER BY staked DESC",
		"SELECT * FROM curated.daily_handle ORDER BY day DESC, handle DESC LIMIT 10",
		"SELECT id, sport, stake, odds, status, placed_at FROM raw.bets ORDER BY id DESC LIMIT 5",
		"SELECT e.name, m.selection, m.odds FROM raw.markets m JOIN raw.events e ON e.id = m.event_id WHERE e.status = 'live' ORDER BY m.id LIMIT 10",
		"SELECT c.handle, SUM(b.payout - b.stake) AS profit FROM raw.bets b JOIN raw.customers c ON c.id = b.customer_id GROUP BY c.handle ORDER BY profit DESC LIMIT 5",
		"SELECT table_name, version, row_count, files FROM tarn.tables",
	}
}

// Close stops the stream and the broker.
func (d *Demo) Close() {
	d.stop()
	<-d.stopped
	d.client.Close()
	d.cluster.Close()
}
