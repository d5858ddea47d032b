//go:build interop

package interop

import (
	"database/sql"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBackfillFromPostgres(t *testing.T) {
	d := startDirect(t)
	d.run("three_days", backfillsThreeDays)
	d.run("options", backfillHonoursOptions)
	d.run("columns", backfillFollowsColumns)
	d.run("keyless", backfillsWithoutAKey)
	d.run("refusals", backfillRefuses)
	d.run("stopping", func(own *direct) { backfillStopsAndResumes(own, t) })
}

// spoil changes a mirror's table by hand.
func (d *direct) spoil(statements ...string) {
	d.t.Helper()
	d.sync()
	d.tarn("ALTER PIPELINE $ PAUSE")
	for _, statement := range statements {
		d.tarn(statement)
	}
	d.tarn("ALTER PIPELINE $ RESUME")
}

// counts calls a procedure, and compares its counts and its note.
func (d *direct) counts(call, want string) {
	d.t.Helper()
	require.Regexp(d.t, "^"+want+"( NULL)?$", strings.Join(d.tarn("CALL " + call)[0][2:], " "), call)
}

func backfillsThreeDays(d *direct) {
	d.source(postgresWagers)
	d.start()
	conn := connectPostgres(d.t, d.pg, "SET search_path = "+d.name)
	wagers{
		tarn: d.server, mirrors: []string{d.name}, sync: d.sync,
		write: func(statement string) error { _, err := conn.Exec(d.t.Context(), statement); return err },
		query: func(query string) [][]string {
			return d.pg.Query(d.t, strings.Replace(query, "FROM ", "FROM "+d.name+".", 1)).Strings()
		},
	}.repairThreeDays(d.t)
	d.expect("SELECT DISTINCT kind, state, progress LIKE '1 of 1 ranges%' FROM tarn.jobs WHERE target = '$.wagers' AND kind IN ('verify', 'backfill') ORDER BY 1",
		"backfill done 1", "verify done 1")
}

func backfillHonoursOptions(d *direct) {
	for _, table := range []string{"soft", "kept", "shaped"} {
		d.source(fmt.Sprintf("CREATE TABLE %[1]s (id int PRIMARY KEY, n int, card text); INSERT INTO %[1]s SELECT n, n, 'c' || n FROM generate_series(1, 4) n", table))
	}
	d.tarn(`CREATE PIPELINE $ FROM pg INTO $ WITH (tables = '$.*')
		TABLE soft WITH (deletes = 'soft', history = 'past', bronze = '$_bronze') TABLE kept WITH (deletes = 'ignore')
		TABLE shaped WITH (transform = 'SELECT id AS ref, n * 10 AS tens, UPPER(card) AS card FROM batch WHERE n < 100')`)
	d.sync()
	d.source("DELETE FROM soft WHERE id = 4; DELETE FROM kept WHERE id = 4; UPDATE shaped SET n = 400 WHERE id = 4")
	for _, table := range []string{"soft", "kept", "shaped"} {
		d.counts("verify('$."+table+"')", "0 0 0")
	}
	d.spoil(
		"INSERT INTO $.soft VALUES (9, 9, 'c9', 0, NULL)", "UPDATE $.soft SET _deleted = 1, _deleted_at = NOW() WHERE id = 1",
		"INSERT INTO $.kept VALUES (9, 9, 'c9')", "DELETE FROM $.kept WHERE id = 1",
		"INSERT INTO $.shaped VALUES (4, 40, 'C4')", "UPDATE $.shaped SET tens = 0 WHERE ref = 2", "DELETE FROM $.shaped WHERE ref = 3")
	bronze := joined(d.tarn("SELECT COUNT(*) FROM $_bronze.soft"))
	d.counts("backfill('$.soft')", "0 1 1")
	d.expect("SELECT id, _deleted, _deleted_at IS NULL FROM $.soft ORDER BY 1", "1 0 1", "2 0 1", "3 0 1", "4 1 0", "9 1 0")
	d.expect("SELECT id FROM $.past WHERE valid_to IS NULL ORDER BY 1", "1", "2", "3")
	d.expect("SELECT COUNT(*) FROM $_bronze.soft", bronze...)
	d.counts("backfill('$.kept')", "1 0 0")
	d.expect("SELECT id FROM $.kept ORDER BY 1", "1", "2", "3", "4", "9")
	d.counts("backfill('$.shaped')", "1 1 1")
	d.expect("SELECT * FROM $.shaped ORDER BY 1", "1 10 C1", "2 20 C2", "3 30 C3")
}

func backfillFollowsColumns(d *direct) {
	d.source(`CREATE TABLE t (code text COLLATE "C" PRIMARY KEY, n int, old text, twice int GENERATED ALWAYS AS (n * 2) STORED, price numeric(5,2));
		INSERT INTO t (code, n, old, price) VALUES ('a', 1, 'x', 1), ('B', 2, 'y', 2)`)
	d.start()
	d.source("ALTER TABLE t ADD added int DEFAULT 7, DROP old")
	d.spoil("UPDATE $.t SET n = 0 WHERE code = 'a'")
	d.counts("verify('$.t')", "0 0 1")
	d.counts("backfill('$.t')", "0 1 0")
	d.source("INSERT INTO t (code, n, price) VALUES ('c', 3, 3)")
	d.expect("SELECT code, n, COALESCE(old, '-'), added FROM $.t ORDER BY 1", "B 2 y 7", "a 1 x 7", "c 3 - 7")

	// A value that the table cannot hold keeps its stored row and its reject.
	d.source("UPDATE t SET price = 'NaN' WHERE code = 'a'")
	d.counts("verify('$.t')", "0 0 1 1 of the source's rows do not fit the table, .*")
	d.counts("backfill('$.t')", "0 0 0 1 of the source's rows do not fit the table, .*")
	d.expect("SELECT COUNT(*), (SELECT COUNT(*) FROM tarn.rejects WHERE pipeline = '$') FROM $.t", "3 1")
}

func backfillsWithoutAKey(d *direct) {
	d.source("CREATE TABLE t (a int, b text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'x'), (1, 'x'), (1, 'x'), (2, NULL), (3, 'z')")
	d.start()
	d.spoil("DELETE FROM $.t WHERE a = 1 LIMIT 2", "INSERT INTO $.t VALUES (2, NULL), (4, 'w')")
	d.counts("verify('$.t')", "2 2 0")
	d.counts("backfill('$.t')", "2 0 2")
	d.same("SELECT a, COALESCE(b, '') FROM $.t ORDER BY 1")
	d.refused("CALL verify('$.t', 'a = 1')", "no key")
}

func backfillRefuses(d *direct) {
	d.source("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
	d.start()
	d.tarn("CREATE TABLE $.own (id int PRIMARY KEY)")
	d.refused("CALL verify('$.own')", "no pipeline")
	d.refused("CALL verify('$.absent')", "does not exist")
	d.refused("CALL verify('$.t', ' ')", "empty")
	d.refused("CALL verify('$.t', 'id = 1) OR (1 = 1')", "one read-only expression")
	d.refused("CALL verify('$.t', 'id IN (SELECT 1)')", "one read-only expression")
	d.refused("CALL backfill('$.t', 'id::text = ''1''')", "valid both in the source and in tarn")
	d.refused("CALL backfill('$.t', 'nope = 1')", "nope")
	d.counts("verify('$.t', '1 = 1')", "0 0 0")

	d.tarn("CREATE USER analyst IDENTIFIED BY 'hunter2-secret'")
	d.tarn("GRANT EXECUTE ON tarn.* TO analyst")
	db, err := sql.Open("mysql", "analyst:hunter2-secret@tcp("+d.server.MySQLAddress()+")/")
	require.NoError(d.t, err)
	defer func() { require.NoError(d.t, db.Close()) }()
	call := func(text string) error {
		_, err := db.ExecContext(d.t.Context(), "CALL "+strings.ReplaceAll(text, "$", d.name))
		return err
	}
	require.ErrorContains(d.t, call("verify('$.t')"), "SELECT command denied")
	d.tarn("GRANT SELECT ON $.t TO analyst")
	require.NoError(d.t, call("verify('$.t')"))
	require.ErrorContains(d.t, call("backfill('$.t')"), "denied")
	d.tarn("GRANT INSERT, UPDATE, DELETE ON $.t TO analyst")
	require.NoError(d.t, call("backfill('$.t')"))
	require.ErrorContains(d.t, call("verify('$.t', 'n = 1')"), "SUPER")
}

// backfillStopsAndResumes catches each backfill where it waits for an open transaction.
func backfillStopsAndResumes(d *direct, owner *testing.T) {
	d.source("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
	d.start()
	interrupt := func(how func()) {
		d.spoil("UPDATE $.t SET n = 0")
		open := connectPostgres(d.t, d.pg, "BEGIN; UPDATE "+d.name+".t SET n = 5 WHERE id = 1")
		ended := make(chan error)
		go func() {
			_, err := d.server.Try("CALL backfill('" + d.name + ".t')")
			ended <- err
		}()
		d.await("SELECT progress FROM tarn.jobs WHERE state = 'running' AND kind = 'backfill'", "waiting for the source's open transactions to end")
		how()
		require.Error(d.t, <-ended)
		_, err := open.Exec(d.t.Context(), "ROLLBACK")
		require.NoError(d.t, err)
	}
	interrupt(func() {
		d.tarn("KILL QUERY " + d.tarn("SELECT id FROM information_schema.processlist WHERE info LIKE 'CALL backfill%'")[0][0])
	})
	d.expect("SELECT state FROM tarn.jobs WHERE target = '$.t' AND kind = 'backfill'", "cancelled")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		interrupt(func() { d.server.Signal(signal) })
		d.server.Start(owner)
		d.await("SELECT detail FROM tarn.jobs WHERE kind = 'backfill'", "0 inserted, 2 updated, 0 deleted; resumed after a restart")
		d.same("SELECT * FROM $.t ORDER BY id")
	}
}
