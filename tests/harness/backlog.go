//go:build linux

package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// Backlog is a slot that collects a table's changes for Debezium to be timed on.
type Backlog struct {
	pg    *Postgres
	table string
}

const backlogSlot = "backlog"

// StartBacklog starts collecting the changes of a table of the public schema.
func StartBacklog(t T, pg *Postgres, table string) *Backlog {
	pg.Exec(t, fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE %s", backlogSlot, table))
	pg.Exec(t, fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput')", backlogSlot))
	return &Backlog{pg: pg, table: table}
}

// Rate returns how many changes a second a connector that is tuned for throughput puts into Kafka. The first
// fifth of them is left out, for the JVM to warm up.
func (b *Backlog) Rate(t T, changes int64) float64 {
	kafka, dir, url := StartKafka(t), t.TempDir(), "http://"+loopback(freePorts(t, 1)[0])
	topic := backlogSlot + ".public." + b.table
	kafka.CreateTopic(t, topic, 1)
	properties := writeFile(t, dir, "worker.properties", fmt.Sprintf(workerProperties, kafka.Plain, url, tool(t, "debezium"), filepath.Join(dir, "offsets"))+
		"key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false\nproducer.batch.size=524288\nproducer.linger.ms=20\n")
	worker := Start(t, "connect", java(t, "kafka", "2g", "-XX:TieredStopAtLevel=4", "-Dorg.slf4j.simpleLogger.log.io.debezium=error",
		"org.apache.kafka.connect.cli.ConnectStandalone", properties))
	worker.Await(t, "Kafka Connect", func() error { return request(http.MethodGet, url+"/health", nil, io.Discard) })
	require.NoError(t, request(http.MethodPut, url+"/connectors/"+backlogSlot+"/config", map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": "127.0.0.1", "database.port": strconv.Itoa(b.pg.port), "database.user": "postgres", "database.dbname": "postgres",
		"plugin.name": "pgoutput", "slot.name": backlogSlot, "publication.name": backlogSlot, "publication.autocreate.mode": "disabled",
		"topic.prefix": backlogSlot, "snapshot.mode": "no_data", "tombstones.on.delete": "false",
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10",
	}, io.Discard))

	admin := kadm.NewClient(kafka.Client(t))
	reach := func(records int64) (written int64, at time.Time) {
		// Each step has the harness's patience, as the whole may take longer.
		for step := int64(1); written < records; step = written + 1 {
			worker.Await(t, "Debezium's records", func() error {
				ends, err := admin.ListEndOffsets(context.Background(), topic)
				if written, at = ends[topic][0].Offset, time.Now(); err == nil && written < step {
					err = fmt.Errorf("there are %d of %d", written, records)
				}
				return err
			})
			time.Sleep(20 * time.Millisecond)
		}
		return written, at
	}
	first, began := reach(changes / 5)
	last, ended := reach(changes)
	require.Equal(t, changes, last)
	return float64(last-first) / ended.Sub(began).Seconds()
}
