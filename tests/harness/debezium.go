//go:build linux

package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/require"
)

// Connect is a Kafka Connect worker that has Debezium's connectors.
type Connect struct {
	worker   *Process
	url, dir string
}

// Debezium is a worker that captures the public schema of one Postgres server.
type Debezium struct {
	*Connect
	pg *Postgres
}

const workerProperties = `
bootstrap.servers=%s
listeners=%s
plugin.path=%s
plugin.discovery=service_load
offset.storage.file.filename=%s
offset.flush.interval.ms=500
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
`

// StartDebezium starts the worker, with no connector yet.
func StartDebezium(t T, kafka *Kafka, pg *Postgres) *Debezium {
	t.Helper()
	pg.Exec(t, `CREATE SCHEMA harness; CREATE TABLE harness.marks (id serial PRIMARY KEY); CREATE PUBLICATION dbz_publication FOR ALL TABLES`)
	return &Debezium{Connect: StartConnect(t, kafka), pg: pg}
}

// StartConnect starts a worker with no connector.
func StartConnect(t T, kafka *Kafka) *Connect {
	t.Helper()
	dir := t.TempDir()
	d := &Connect{url: "http://" + loopback(freePorts(t, 1)[0]), dir: dir}
	properties := writeFile(t, dir, "worker.properties",
		fmt.Sprintf(workerProperties, kafka.Plain, d.url, tool(t, "debezium"), filepath.Join(dir, "offsets")))
	d.worker = Start(t, "connect", java(t, "kafka", "768m", "-Dorg.slf4j.simpleLogger.log.io.debezium=error",
		"org.apache.kafka.connect.cli.ConnectStandalone", properties))
	d.worker.Await(t, "Kafka Connect", func() error { return request(http.MethodGet, d.url+"/health", nil, io.Discard) })
	return d
}

// Capture starts a connector that writes to topics named prefix.public.<table>, and waits until its slot exists.
// Changes after that are streamed; earlier ones are in its snapshot.
func (d *Debezium) Capture(t T, prefix string, embedSchemas bool) {
	t.Helper()
	config := map[string]string{
		"connector.class":             "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname":           "127.0.0.1",
		"database.port":               strconv.Itoa(d.pg.port),
		"database.user":               "postgres",
		"database.dbname":             "postgres",
		"plugin.name":                 "pgoutput",
		"slot.name":                   prefix,
		"topic.prefix":                prefix,
		"publication.autocreate.mode": "disabled",
		"skipped.operations":          "none",
		"status.update.interval.ms":   "500",
		"poll.interval.ms":            "100",
	}
	d.start(t, prefix, embedSchemas, config)
	d.await(t, "the slot of "+prefix, fmt.Sprintf(
		`SELECT count(*) = 1 FROM pg_replication_slots WHERE slot_name = '%s' AND confirmed_flush_lsn IS NOT NULL`, prefix))
}

// CaptureMySQL starts a connector that writes a database to topics named prefix.<database>.<table>.
// The server must keep a binary log. settings are further ones of the connector.
func (d *Connect) CaptureMySQL(t T, server *MySQLServer, database, prefix string, embedSchemas bool, settings map[string]string) {
	t.Helper()
	config := map[string]string{
		"connector.class":                       "io.debezium.connector.mysql.MySqlConnector",
		"database.hostname":                     "127.0.0.1",
		"database.port":                         strconv.Itoa(server.port),
		"database.user":                         "root",
		"database.password":                     "",
		"database.server.id":                    strconv.Itoa(int(crc32.ChecksumIEEE([]byte(prefix)) >> 1)),
		"database.include.list":                 database,
		"topic.prefix":                          prefix,
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": filepath.Join(d.dir, prefix+".history"),
		"skipped.operations":                    "none",
		"poll.interval.ms":                      "100",
	}
	maps.Copy(config, settings)
	d.start(t, prefix, embedSchemas, config)
}

func (d *Connect) start(t T, prefix string, embedSchemas bool, config map[string]string) {
	t.Helper()
	for _, converter := range []string{"key.converter", "value.converter"} {
		config[converter] = "org.apache.kafka.connect.json.JsonConverter"
		config[converter+".schemas.enable"] = strconv.FormatBool(embedSchemas)
		config[converter+".replace.null.with.default"] = "false"
	}
	require.NoError(t, request(http.MethodPut, d.url+"/connectors/"+prefix+"/config", config, io.Discard))
}

// Drain waits until Kafka holds every change committed so far. A connector confirms a position only once the
// broker has acknowledged all before it, and only when a later change arrives, hence the marks.
func (d *Debezium) Drain(t T) {
	t.Helper()
	end := d.pg.Query(t, `SELECT pg_current_wal_insert_lsn()`).Strings()[0][0]
	d.await(t, "Debezium to reach "+end, fmt.Sprintf(`WITH mark AS (INSERT INTO harness.marks DEFAULT VALUES)
		SELECT bool_and(confirmed_flush_lsn > '%s') FROM pg_replication_slots`, end))
}

func (d *Debezium) await(t T, what, condition string) {
	t.Helper()
	d.worker.Await(t, what, func() error {
		if d.pg.Query(t, condition).Strings()[0][0] != "t" {
			return errors.New("not yet")
		}
		return nil
	})
}

// request sends body, if any, as JSON, and copies a successful answer to out.
func request(method, url string, body any, out io.Writer) (err error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequest(method, url, &encoded)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode >= http.StatusMultipleChoices {
		message, err := io.ReadAll(response.Body)
		return errors.Join(fmt.Errorf("%s: %s", response.Status, message), err)
	}
	_, err = io.Copy(out, response.Body)
	return err
}
