//go:build interop

package interop

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

const (
	mysqlColumns = `id INT PRIMARY KEY, tiny TINYINT, flag BOOLEAN, wide INT UNSIGNED, big BIGINT, price DECIMAL(12,3), ratio DOUBLE, single FLOAT, name VARCHAR(20), body TEXT,
		raw VARBINARY(8), day DATE, clock TIME(6), coarse DATETIME, fine DATETIME(6), stamp TIMESTAMP(3) NULL, yr YEAR, size ENUM('s','m'), tags SET('a','b'), doc JSON, bits BIT(5)`
	mysqlValues = `-128, TRUE, 4294967295, -9223372036854775808, -123456789.012, 0.1, 1.5, 'é🎲"', REPEAT('x', 3000),
		x'00ff', '1969-12-31', '-838:59:58.000001', '2024-02-29 12:34:56', '9999-12-31 23:59:59.999999', '2024-02-29 12:34:56.789', 2024, 'm', 'a,b', '{"a": [1, null]}', b'00101'`
	// mysqlQuery takes what to select for the bits, more columns, and a table. Both servers spell its answer alike.
	mysqlQuery = `SELECT id, tiny, flag, wide, big, price, ratio, single, name, LENGTH(body), HEX(raw), day, clock, DATE_FORMAT(coarse, '%%Y-%%m-%%d %%T'), fine,
		DATE_FORMAT(stamp, '%%Y-%%m-%%d %%T.%%f'), yr, size, tags, JSON_EXTRACT(doc, '$.a[0]'), %s %s FROM %s ORDER BY id`
)

// followMySQL mirrors one table through four connectors, each with a pipeline and a database of its own name.
func followMySQL(t *testing.T, kafka *harness.Kafka, tarn *harness.Tarn) {
	server := harness.StartMySQL(t, "--log-bin=binlog", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	change := func(script string) {
		_, err := server.DB.Exec(script)
		require.NoError(t, err)
	}
	change(`CREATE DATABASE shop; CREATE TABLE shop.items (` + mysqlColumns + `); INSERT INTO shop.items VALUES (1, ` + mysqlValues + `); INSERT INTO shop.items (id) VALUES (2), (3)`)
	tarn.Query(t, fmt.Sprintf("CREATE CONNECTION bus TYPE kafka WITH (brokers = '%s')", kafka.Plain))
	tarn.Query(t, fmt.Sprintf("CREATE CONNECTION shop TYPE mysql WITH (url = '%s')", mysqlSourceURL(server, "shop")))

	unwrap := func(mode, fields string) map[string]string {
		return map[string]string{
			"transforms": "unwrap", "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.unwrap.replace.null.with.default": "false",
			"transforms.unwrap.delete.tombstone.handling.mode": mode, "transforms.unwrap.add.fields": fields,
		}
	}
	connect := harness.StartConnect(t, kafka)
	var names []string
	for _, c := range []struct {
		name, options string
		schemas       bool
		settings      map[string]string
	}{
		{"whole", "", true, nil},
		{"bare", ", backfill_from = 'shop'", false, nil},
		{"flat", ", envelope = 'unwrapped'", true, unwrap("tombstone", "")},
		{"marked", ", envelope = 'unwrapped'", true, unwrap("rewrite-with-tombstone", "op,table,file,pos,row,source.ts_ms,ts_ms")},
	} {
		kafka.CreateTopic(t, c.name+".shop.items", harness.Partitions)
		connect.CaptureMySQL(t, server, "shop", c.name, c.schemas, c.settings)
		tarn.Query(t, fmt.Sprintf("CREATE PIPELINE %s FROM bus INTO %[1]s WITH (topics = '%[1]s.shop.*'%s)", c.name, c.options))
		names = append(names, c.name)
	}
	awaitEqual := func(more string, names ...string) {
		want := mysqlStrings(t, server.DB, fmt.Sprintf(mysqlQuery, "LPAD(BIN(bits), 5, '0')", more, "shop.items"))
		for _, name := range names {
			tarn.Await(t, name+" to equal MySQL", func() error {
				got, err := tarn.Try(fmt.Sprintf(mysqlQuery, "bits", more, name+".items"))
				if err != nil || !slices.EqualFunc(want, got.Strings(), slices.Equal) {
					return fmt.Errorf("want %q\ngot  %q, %v\n%v\n%v", want, got.Strings(), err,
						tarn.Query(t, "SHOW PIPELINES").Strings(), tarn.Query(t, "SELECT cause FROM tarn.rejects").Strings())
				}
				return nil
			})
		}
	}
	awaitEqual("", names...)

	change(`INSERT INTO shop.items VALUES (4, ` + mysqlValues + `); DELETE FROM shop.items WHERE id = 2; UPDATE shop.items SET id = 50 WHERE id = 1; FLUSH BINARY LOGS;
		INSERT INTO shop.items (id, name) VALUES (10, 'a'), (11, 'b'), (12, 'c'), (13, 'd'), (14, 'e'); UPDATE shop.items SET flag = FALSE;
		ALTER TABLE shop.items ADD COLUMN seats INT DEFAULT 5, MODIFY tiny BIGINT; INSERT INTO shop.items (id, tiny, seats) VALUES (5, 1 << 40, NULL), (6, 0, DEFAULT)`)
	awaitEqual(", seats", names...)
	for _, name := range names {
		require.Len(t, tarn.Query(t, "SHOW COLUMNS FROM "+name+".items").Rows, 22, "the source's columns and no others")
	}
	require.Equal(t, []string{"bare", "items", "0", "0", "0"}, tarn.Query(t, "CALL verify('bare.items')").Strings()[0][:5])

	// What the reader makes of each type is what the connector's schemas do.
	tarn.Query(t, "ALTER PIPELINE whole SET (backfill_from = 'shop')")
	require.Equal(t, []string{"0", "0", "0"}, tarn.Query(t, "CALL verify('whole.items')").Strings()[0][2:5])

	ends, err := kafka.Admin.ListEndOffsets(t.Context(), "whole.shop.items")
	require.NoError(t, err)
	_, err = kafka.Admin.DeleteRecords(t.Context(), ends.Offsets())
	require.NoError(t, err)
	tarn.Query(t, "CREATE PIPELINE healed FROM bus INTO healed WITH (topics = 'whole.shop.items', backfill_from = 'shop')")
	awaitEqual(", seats", "healed")
	tarn.Query(t, "DROP PIPELINE healed")

	// The flattening transform drops truncates.
	change(`INSERT INTO shop.items (id) VALUES (20), (21), (22), (23); TRUNCATE shop.items; INSERT INTO shop.items (id) VALUES (21), (30), (31), (32)`)
	awaitEqual(", seats", "whole", "bare")
	require.Empty(t, tarn.Query(t, "SELECT cause FROM tarn.rejects").Strings())

	newMySQLWagers(t, server.DB, tarn, "bare").repairThreeDays(t)
}

func mysqlStrings(t *testing.T, db *sql.DB, query string) (table [][]string) {
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer func() { require.NoError(t, rows.Close()) }()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		require.NoError(t, rows.Scan(into...))
		row := make([]string, len(values))
		for i, value := range values {
			if row[i] = "NULL"; value.Valid {
				row[i] = value.String
			}
		}
		table = append(table, row)
	}
	require.NoError(t, rows.Err())
	return table
}
