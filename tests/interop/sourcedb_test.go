//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/tests/harness"
)

// TestReadPostgres reads a real Postgres whose defaults for the text of values are all unusual.
func TestReadPostgres(t *testing.T) {
	pg := harness.StartPostgres(t)
	pg.Exec(t, `ALTER DATABASE postgres SET DateStyle = 'German'; ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo';
		ALTER DATABASE postgres SET bytea_output = 'escape'; ALTER DATABASE postgres SET standard_conforming_strings = off;
		ALTER DATABASE postgres SET extra_float_digits = -3; ALTER DATABASE postgres SET IntervalStyle = 'sql_standard';
		CREATE EXTENSION citext; CREATE TYPE size AS ENUM ('small', 'medium', 'large')`)
	db := openPostgresSource(t, pg)
	for name, test := range map[string]func(*testing.T, *harness.Postgres, *sourcedb.DB){
		"describe": describesPostgres, "values": readsPostgresValues, "numerics": readsNumerics, "misfits": reportsMisfits, "keys": splitsPostgresKeys,
		"pages": splitsByPages, "where": readsWhere, "snapshot": readsUnderSnapshot, "writers": awaitsPostgresWriters, "limits": keepsToLimits, "rights": namesMissingRights,
		"standby": followsStandby,
	} {
		t.Run(name, func(t *testing.T) { test(t, pg, db) })
	}
}

func connectPostgres(t *testing.T, pg *harness.Postgres, statements string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), postgresSourceURL(pg))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close(context.Background())) })
	_, err = conn.Exec(t.Context(), statements)
	require.NoError(t, err)
	return conn
}

func sortedRows(rows *batch.Batch) [][]string {
	byKey := cellsByKey(rows)
	var sorted [][]string
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		sorted = append(sorted, byKey[key])
	}
	return sorted
}

func describesPostgres(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE SCHEMA "Odd ""one"""; CREATE TABLE "Odd ""one""".readings (gone int, yr int, id int, PRIMARY KEY (id, yr)) PARTITION BY LIST (yr);
		CREATE TABLE readings_a PARTITION OF "Odd ""one""".readings FOR VALUES IN (2030); INSERT INTO readings_a VALUES (0, 2030, 1);
		ALTER TABLE "Odd ""one""".readings DROP gone, ADD seats int DEFAULT 5, ADD tags text[] DEFAULT '{a,"b c"}';
		ALTER TABLE "Odd ""one""".readings ALTER seats SET DEFAULT 8;
		CREATE TABLE coded (id int PRIMARY KEY DEFERRABLE, code text NOT NULL, twice int GENERATED ALWAYS AS (2 * id) STORED, luck float DEFAULT random());
		CREATE UNIQUE INDEX by_code ON coded (code) INCLUDE (id); ALTER TABLE coded REPLICA IDENTITY USING INDEX by_code`)
	names, err := db.Tables(t.Context())
	require.NoError(t, err)
	assert.Contains(t, names, sourcedb.Name{Schema: `Odd "one"`, Table: "readings"})
	assert.NotContains(t, names, sourcedb.Name{Schema: "public", Table: "readings_a"})

	readings := describe(t, db, `Odd "one".readings`)
	assert.True(t, readings.Partitioned)
	assert.Equal(t, []string{"id", "yr"}, readings.Key)
	assert.Equal(t, new("5"), readings.Column("seats").Missing)
	assert.Equal(t, new(`{a,"b c"}`), readings.Column("tags").Missing)
	rows, _ := readAll(t, db, readings, readings.Schema(), sourcedb.Options{})
	assert.Equal(t, [][]string{{"2030", "1", "5", `["a","b c"]`}}, sortedRows(rows))

	coded := describe(t, db, "coded")
	assert.True(t, coded.Column("twice").Generated)
	assert.True(t, coded.Column("luck").HasDefault)
	assert.Nil(t, coded.Column("luck").Missing)

	_, err = db.Describe(t.Context(), sourcedb.Name{Table: "absent"})
	assert.ErrorIs(t, err, sourcedb.ErrNoTable)
	now, err := db.Now(t.Context())
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now(), now, time.Minute)
}

// readsPostgresValues covers what Debezium cannot send, and then every type that the server has.
func readsPostgresValues(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE TYPE address AS (street text, floor int, tags text[], seen timestamptz); CREATE DOMAIN price AS numeric(6,2); CREATE DOMAIN prices AS price[]`)
	for _, c := range [][3]string{
		{"address", `("1 ""A"" St\\",,"{x,""y z""}","2024-01-01 09:00+09")`, `{"street":"1 \"A\" St\\","floor":null,"tags":["x","y z"],"seen":"2024-01-01T00:00:00.000000Z"}`},
		{"address", `("",,,)`, `{"street":"","floor":null,"tags":null,"seen":null}`},
		{"address", `(,,,)`, `{"street":null,"floor":null,"tags":null,"seen":null}`},
		{"address[]", `{"(a,1,,)",NULL}`, `[{"street":"a","floor":1,"tags":null,"seen":null},null]`},
		{"int[]", `[0:1][1:2]={{1,2},{NULL,4}}`, `[[1,2],[null,4]]`},
		{"prices", `{1.5,NaN}`, `[1.50,"NaN"]`},
		{"box[]", `{(1,1),(0,0);NULL}`, `[{"wkb":"AQMAAAABAAAABQAAAAAAAAAAAPA/AAAAAAAA8D8AAAAAAADwPwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAADwPwAAAAAAAPA/","srid":null,"extensions":{"type":"box"}},null]`},
		{"money[]", `{-1234.5}`, `[-1234.50]`},
		{"date[]", `{infinity,"0001-12-31 BC"}`, `["infinity","0000-12-31"]`},
		{"interval", "1.000001 seconds", "1000001"},
		{"numeric(5,-2)", "-12300", "-12300"},
		{"numeric", "NaN", "NAN"},
		{"int4multirange", "{[1,3),[5,7)}", "{[1,3),[5,7)}"},
		{"tstzrange", "[2024-01-01 09:00+09,)", `["2024-01-01 00:00:00+00",)`},
		{"pg_lsn", "1/2F", "1/2F"},
		{`"char"`, "x", "x"},
		{"float8[]", "{0.30000000000000004}", "[0.30000000000000004]"},
	} {
		pg.Exec(t, fmt.Sprintf("DROP TABLE IF EXISTS one; CREATE TABLE one (v %s); INSERT INTO one VALUES (%s)", c[0], quote(c[1])))
		table := describe(t, db, "one")
		rows, failures := readAll(t, db, table, table.Schema(), sourcedb.Options{})
		assert.Empty(t, failures)
		assert.Equal(t, [][]string{{c[2]}}, sortedRows(rows), c[0])
	}
	var columns []string
	for i, row := range pg.Query(t, `SELECT oid::regtype FROM pg_type WHERE typtype IN ('b', 'r', 'm') AND oid < 10000 AND typelem <> 'record'::regtype
		AND typelem <> 'cstring'::regtype AND typelem NOT IN (SELECT oid FROM pg_type WHERE typtype = 'c') AND typcategory <> 'Z'`).Strings() {
		columns = append(columns, fmt.Sprintf("c%d %s", i, row[0]))
	}
	pg.Exec(t, fmt.Sprintf("CREATE TABLE built_in (%s); INSERT INTO built_in DEFAULT VALUES", strings.Join(columns, ", ")))
	table := describe(t, db, "built_in")
	rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{})
	assert.Equal(t, [][]string{slices.Repeat([]string{"<null>"}, len(columns))}, sortedRows(rows))
}

// readsNumerics checks the binary form, at every count of digits, against the text.
func readsNumerics(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE TABLE amounts (id int PRIMARY KEY, free numeric, s0 numeric(18), s1 numeric(30,1), s2 numeric(38,2), s3 numeric(60,3), s4 numeric(24,4), s5 numeric(25,5), s9 numeric(30,9));
		SELECT setseed(0.5);
		INSERT INTO amounts SELECT i, v, v, v, v, v, v, v, v FROM (SELECT i, round((random() - 0.5)::numeric * 10::numeric ^ (i % 26 - 8), i % 13) AS v FROM generate_series(1, 3000) i) AS r`)
	table := describe(t, db, "amounts")
	rows, failures := readAll(t, db, table, table.Schema(), sourcedb.Options{})
	require.Empty(t, failures)
	require.Equal(t, 3000, rows.Len())
	requireSameCells(t, decodeAsReplicated(t, pg, db, table, rows.Schema), rows)
}

func reportsMisfits(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE TABLE misfits (amount numeric(9,2), id int PRIMARY KEY, name text);
		INSERT INTO misfits VALUES (1, 1, 'a'), ('NaN', 2, 'b'), (3, 3, 'too long'), (4, 4, NULL), (5, 500, 'e'), (6, 6, 'f')`)
	into := &batch.Schema{Key: []int{1}, Fields: []batch.Field{
		{Name: "AMOUNT", Type: batch.DecimalOf(12, 3)}, {Name: "id", Type: batch.Of(batch.Int8)},
		{Name: "extra", Type: batch.Of(batch.Date)}, {Name: "name", Type: batch.Of(batch.String), Declared: "varchar(3)", NotNull: true},
	}}
	table := describe(t, db, "misfits")
	rows, failures := readAll(t, db, table, into, sourcedb.Options{})
	assert.Equal(t, [][]string{{"1000", "1", "<null>", "a"}, {"6000", "6", "<null>", "f"}}, sortedRows(rows))
	key := func(id byte) []byte { return []byte{0x80, 0, 0, 0, 0, 0, 0, id} }
	assert.Equal(t, []sourcedb.Failure{
		{Key: key(2), Row: "id=2", Cause: `column AMOUNT (decimal(12,3)) cannot hold "NAN": it is out of range`},
		{Key: key(3), Row: "id=3", Cause: `column name (string) cannot hold "too long": it is too long`},
		{Key: key(4), Row: "id=4", Cause: `column name (string) cannot hold "NULL": the column is NOT NULL`},
		{Row: "id=500", Cause: `column id (int8) cannot hold "500": it is out of range`},
	}, failures)

	pg.Exec(t, "ALTER TABLE misfits ALTER id TYPE real")
	reader, err := db.Reader(table, into, sourcedb.Options{})
	require.NoError(t, err)
	assert.ErrorIs(t, reader.Read(t.Context(), sourcedb.Range{}, nil), sourcedb.ErrChanged)
	pg.Exec(t, "DROP TABLE misfits")
	assert.ErrorIs(t, reader.Read(t.Context(), sourcedb.Range{}, nil), sourcedb.ErrNoTable)
}

func splitsPostgresKeys(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	const word = `(ARRAY['a', 'B', 'é', '_', 'Z''', '\'])[1 + i % 6] || md5(i::text)`
	for _, key := range [][][2]string{
		{{"bigint", "(i - 500)::bigint * 9007199254740993"}},
		{{"uuid", "md5(i::text)::uuid"}},
		{{`text COLLATE "en-x-icu"`, word}},
		{{"citext", word}},
		{{"char(40)", word}},
		{{"bytea", "decode(md5(i::text), 'hex')"}},
		{{"numeric", "i * 0.25 - 100"}},
		{{"numeric(30,2)", "i * 0.25 - 100"}},
		{{"real", "i * 0.1"}},
		{{"inet", "'10.0.0.0'::inet + i"}},
		{{"interval", "i * interval '1 day 1.5 seconds'"}},
		{{"size", "(enum_range(NULL::size))[1 + i % 3]"}, {"boolean", "i % 2 = 0"}, {"time", "time '00:00' + i * interval '1.5 s'"}},
		{{"int", "i % 3"}, {`varchar COLLATE "en-x-icu"`, word}},
		{{"timestamptz", "CASE i % 9 WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' WHEN 2 THEN '0044-03-15 BC' ELSE timestamptz '2024-01-01' + i * interval '1.25 s' END"}, {"date", "date '1969-01-01' + i"}},
	} {
		var columns, names, values []string
		for i, part := range key {
			columns, names, values = append(columns, fmt.Sprintf("k%d %s", i, part[0])), append(names, fmt.Sprint("k", i)), append(values, part[1])
		}
		pg.Exec(t, fmt.Sprintf("DROP TABLE IF EXISTS keyed; CREATE TABLE keyed (%s, PRIMARY KEY (%s)); INSERT INTO keyed SELECT %s FROM generate_series(1, 1000) i",
			strings.Join(columns, ", "), strings.Join(names, ", "), strings.Join(values, ", ")))
		t.Run(key[0][0], func(t *testing.T) { checkKeys(t, db, describe(t, db, "keyed")) })
	}
}

// checkKeys reads a table of 1,000 rows by ranges and by keys.
func checkKeys(t *testing.T, db *sourcedb.DB, table *sourcedb.Table) {
	whole, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{})
	require.Len(t, cellsByKey(whole), 1000)
	reader, err := db.Reader(table, whole.Schema, sourcedb.Options{})
	require.NoError(t, err)
	byRanges := readByRanges(t, reader, whole.Schema, 50, sourcedb.SourceOrder)
	require.Equal(t, whole.Len(), byRanges.Len())
	require.Equal(t, cellsByKey(whole), cellsByKey(byRanges))

	var most []uint32
	for row := range uint32(whole.Len()) {
		if row%10 != 3 {
			most = append(most, row)
		}
	}
	keys, found := batch.New(whole.Schema), gathered{rows: batch.New(whole.Schema)}
	keys.AppendRows(whole, most)
	require.NoError(t, reader.ReadKeys(t.Context(), keys, found.add))
	require.Equal(t, keys.Len(), found.rows.Len())
	require.Equal(t, cellsByKey(keys), cellsByKey(found.rows))
}

// readByRanges needs at least five ranges, and reads them after a trip through JSON.
func readByRanges(t *testing.T, reader *sourcedb.Reader, schema *batch.Schema, rows int64, order sourcedb.Order) *batch.Batch {
	split, err := reader.Split(t.Context(), rows, order)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(split), 5)
	stored, err := json.Marshal(split)
	require.NoError(t, err)
	var ranges []sourcedb.Range
	require.NoError(t, json.Unmarshal(stored, &ranges))
	all := gathered{rows: batch.New(schema)}
	for _, within := range ranges {
		require.NoError(t, reader.Read(t.Context(), within, all.add))
	}
	return all.rows
}

func splitsByPages(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE TABLE heap (n int, label text) PARTITION BY HASH (n);
		CREATE TABLE heap_0 PARTITION OF heap FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE heap_1 PARTITION OF heap FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO heap SELECT nullif(i, 7), 'row' FROM generate_series(1, 100000) i`)
	table := describe(t, db, "heap")
	schema := table.Schema()
	reader, err := db.Reader(table, schema, sourcedb.Options{})
	require.NoError(t, err)
	assert.Equal(t, 100_000, readByRanges(t, reader, schema, 5000, sourcedb.SourceOrder).Len())

	// A key that the source has no index for, and in which it allows NULL.
	schema.Key = []int{0}
	reader, err = db.Reader(table, schema, sourcedb.Options{})
	require.NoError(t, err)
	ranges, err := reader.Split(t.Context(), 1000, sourcedb.SourceOrder)
	require.NoError(t, err)
	require.Len(t, ranges, 16)
	all := gathered{rows: batch.New(schema)}
	for _, within := range ranges {
		require.NoError(t, reader.Read(t.Context(), within, all.add))
	}
	assert.Equal(t, 99_999, all.rows.Len())
	assert.Len(t, all.failures, 1)
}

func readsWhere(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, `CREATE TABLE bets (id int PRIMARY KEY, "Placed" timestamptz, note text);
		INSERT INTO bets SELECT i, timestamptz '2024-01-01 00:00+00' + i * interval '1 hour', 'it''s ); ' || i FROM generate_series(0, 999) i`)
	table := describe(t, db, "bets")
	for where, count := range map[string]int{
		"`placed` >= '2024-01-02' AND `placed` < '2024-01-03'": 24,
		"date(`Placed`) = '2024-01-01' OR id IN (500, 501)":    26,
		"note = 'it''s ); 7'":                                  1,
	} {
		rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{Where: where})
		assert.Equal(t, count, rows.Len(), where)
	}
	reader, err := db.Reader(table, table.Schema(), sourcedb.Options{Where: "id < 100 OR id >= 800"})
	require.NoError(t, err)
	assert.Equal(t, 300, readByRanges(t, reader, table.Schema(), 30, sourcedb.SourceOrder).Len())
	reader, err = db.Reader(table, table.Schema(), sourcedb.Options{Where: "stake > 1"})
	require.NoError(t, err)
	assert.ErrorContains(t, reader.Read(t.Context(), sourcedb.Range{}, nil), `column "stake" does not exist`)
}

func readsUnderSnapshot(t *testing.T, pg *harness.Postgres, db *sourcedb.DB) {
	pg.Exec(t, "CREATE TABLE stock (id int PRIMARY KEY); INSERT INTO stock VALUES (1)")
	var snapshot string
	require.NoError(t, connectPostgres(t, pg, "BEGIN ISOLATION LEVEL REPEATABLE READ").QueryRow(t.Context(), "SELECT pg_export_snapshot()").Scan(&snapshot))
	pg.Exec(t, "UPDATE stock SET id = 2")
	table := describe(t, db, "stock")
	rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{Snapshot: snapshot})
	assert.Equal(t, [][]string{{"1"}}, sortedRows(rows))

	pg.Exec(t, "TRUNCATE stock")
	reader, err := db.Reader(table, table.Schema(), sourcedb.Options{Snapshot: snapshot})
	require.NoError(t, err)
	assert.ErrorIs(t, reader.Read(t.Context(), sourcedb.Range{}, nil), sourcedb.ErrChanged)
}

func requireWaits(t *testing.T, db *sourcedb.DB) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.Error(t, db.AwaitWriters(ctx))
	require.Error(t, ctx.Err())
}

// awaitsPostgresWriters holds a commit between the log and visibility, with a standby that does not exist.
func awaitsPostgresWriters(t *testing.T, pg *harness.Postgres, _ *sourcedb.DB) {
	pg.Exec(t, "CREATE TABLE late (id int PRIMARY KEY); CREATE ROLE plain LOGIN; GRANT SELECT ON late TO plain")
	db := openSource(t, sourcedb.Postgres, map[string]string{"url": strings.Replace(postgresSourceURL(pg), "//postgres@", "//plain@", 1)})
	connectPostgres(t, pg, "BEGIN; SELECT * FROM late")
	require.NoError(t, db.AwaitWriters(t.Context()), "a reader is not waited for")

	standby := func(name string) {
		pg.Exec(t, "ALTER SYSTEM SET synchronous_standby_names = "+quote(name))
		pg.Exec(t, "SELECT pg_reload_conf()")
	}
	writer := connectPostgres(t, pg, "BEGIN; INSERT INTO late VALUES (1)")
	requireWaits(t, db)
	standby("absent")
	requireWaits(t, db)
	var commit errgroup.Group
	commit.Go(func() error { _, err := writer.Exec(t.Context(), "COMMIT"); return err })
	requireWaits(t, db)
	standby("")
	require.NoError(t, db.AwaitWriters(t.Context()))
	table := describe(t, db, "late")
	rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{})
	assert.Equal(t, 1, rows.Len())
	require.NoError(t, commit.Wait())
}

func keepsToLimits(t *testing.T, pg *harness.Postgres, _ *sourcedb.DB) {
	pg.Exec(t, "CREATE TABLE busy (id int PRIMARY KEY); INSERT INTO busy SELECT generate_series(1, 200000)")
	db := openSource(t, sourcedb.Postgres, map[string]string{"url": postgresSourceURL(pg), "max_connections": "2", "timeout": "2s"})
	table := describe(t, db, "busy")
	reader, err := db.Reader(table, table.Schema(), sourcedb.Options{})
	require.NoError(t, err)
	var reads errgroup.Group
	var active, over atomic.Int32
	enough := errors.New("enough")
	for range 8 {
		reads.Go(func() error {
			return reader.Read(t.Context(), sourcedb.Range{}, func(*sourcedb.Rows) error {
				if active.Add(1) > 2 {
					over.Add(1)
				}
				defer active.Add(-1)
				time.Sleep(20 * time.Millisecond)
				return enough
			})
		})
	}
	assert.ErrorIs(t, reads.Wait(), enough)
	assert.Zero(t, over.Load())

	locker := connectPostgres(t, pg, "BEGIN; LOCK busy")
	assert.ErrorIs(t, reader.Read(t.Context(), sourcedb.Range{}, nil), sourcedb.ErrTimeout)
	_, err = locker.Exec(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{})
	assert.Equal(t, 200_000, rows.Len())
}

func namesMissingRights(t *testing.T, pg *harness.Postgres, _ *sourcedb.DB) {
	pg.Exec(t, "CREATE ROLE guest LOGIN; CREATE TABLE guarded (id int PRIMARY KEY); INSERT INTO guarded VALUES (1); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY")
	url := strings.Replace(postgresSourceURL(pg), "//postgres@", "//guest@", 1)
	db := openSource(t, sourcedb.Postgres, map[string]string{"url": url})
	table := describe(t, db, "guarded")
	reader, err := db.Reader(table, table.Schema(), sourcedb.Options{})
	require.NoError(t, err)
	assert.ErrorContains(t, reader.Read(t.Context(), sourcedb.Range{}, nil), `GRANT SELECT ON "public"."guarded" TO "guest"`)
	pg.Exec(t, "GRANT SELECT ON guarded TO guest")
	assert.ErrorContains(t, reader.Read(t.Context(), sourcedb.Range{}, nil), "row-level security", "hidden rows must not pass for deleted ones")

	for change, message := range map[[2]string]string{
		{"guest@", "nobody:hunter2-secret@"}: `role "nobody" does not exist`,
		{"/postgres?", "/nowhere?"}:          `database "nowhere" does not exist`,
		{"=disable", "=require"}:             "refused TLS",
	} {
		err := sourcedb.Check(t.Context(), sourcedb.Postgres, map[string]string{"url": strings.Replace(url, change[0], change[1], 1)})
		assert.ErrorContains(t, err, message)
		assert.NotContains(t, fmt.Sprint(err), "hunter2")
	}
	assert.NoError(t, sourcedb.Check(t.Context(), sourcedb.Postgres, map[string]string{"url": strings.TrimSuffix(url, "?sslmode=disable")}))
}

// followsStandby has a transaction open whose id is above that of the last commit, which a standby's snapshot does not list.
func followsStandby(t *testing.T, pg *harness.Postgres, _ *sourcedb.DB) {
	pg.Exec(t, "CREATE TABLE relayed (id int)")
	standby := pg.StartStandby(t)
	db := openPostgresSource(t, standby)
	assert.ErrorIs(t, db.AwaitWriters(t.Context()), sourcedb.ErrStandby)

	earlier, later := connectPostgres(t, pg, "BEGIN; INSERT INTO relayed VALUES (1)"), connectPostgres(t, pg, "BEGIN; INSERT INTO relayed VALUES (2)")
	commit := func(conn *pgx.Conn, rows int) sourcedb.Transactions {
		_, err := conn.Exec(t.Context(), "COMMIT")
		require.NoError(t, err)
		harness.Await(t, "the standby", func() error {
			if len(standby.Query(t, "SELECT id FROM relayed").Rows) < rows {
				return errors.New("it is behind")
			}
			return nil
		})
		open, err := db.OpenTransactions(t.Context())
		require.NoError(t, err)
		return open
	}
	open := commit(earlier, 1)
	assert.False(t, open.EndedBy(open))
	assert.True(t, open.EndedBy(commit(later, 2)))
}
