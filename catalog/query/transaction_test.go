package query_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query/querytest"
	"tarn/storage/batch"
)

func (f fixture) runAll(statements string) {
	f.t.Helper()
	for text := range strings.SplitSeq(statements, ";") {
		f.run(text)
	}
}

func TestWhichSessionsKeepSnapshots(t *testing.T) {
	f := newFixture(t)
	items, others := f.items(), f.lake.Create("others", laketest.Field("id", batch.Int64))
	for _, c := range []struct {
		begin, end string
		keeps      bool
	}{
		{"START TRANSACTION READ ONLY", "COMMIT", true},
		{"START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */", "ROLLBACK WORK", true},
		{"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT a", "COMMIT AND CHAIN", true},
		{"SET SESSION TRANSACTION READ ONLY; SET autocommit = 0", "SET autocommit = 1", true},
		{"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN", "BEGIN", true},
		{"SET autocommit = 0; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT", true},
		{"LOCK TABLES items READ /*!32311 LOCAL */, others READ", "UNLOCK TABLES", true},
		{"SET TRANSACTION READ ONLY; BEGIN; COMMIT; BEGIN", "COMMIT", false},
		{"SET SESSION TRANSACTION READ ONLY", "COMMIT", false},
		{"SET autocommit = 0", "COMMIT", false},
		{"BEGIN", "COMMIT", false},
	} {
		t.Log(c.begin)
		f.session.Reset()
		items.Upsert(row{1, "old"})
		others.Delete(1)
		f.runAll(c.begin)
		f.expect("SELECT note FROM items", "old")
		items.Upsert(row{1, "new"}).Commit()
		others.Upsert(row{1})
		const both = "SELECT note, (SELECT COUNT(*) FROM others) FROM items"
		f.expect(both, map[bool]string{true: "old|0", false: "new|1"}[c.keeps])
		f.run(c.end)
		f.expect(both, "new|1")
	}
}

func TestATableNewerThanTheSnapshots(t *testing.T) {
	f := newFixture(t)
	f.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
	f.items()
	f.fails("SELECT * FROM items", 1412, "retry transaction")
}

func TestKeptSnapshotsHaveTheirOwnColumns(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "old"}).Commit()
	f.runAll("CREATE TEMPORARY TABLE mine AS SELECT 7 AS n; START TRANSACTION WITH CONSISTENT SNAPSHOT")
	f.as("root").runAll("ALTER TABLE shop.items ADD COLUMN extra INT; TRUNCATE shop.items")
	f.expect("SELECT * FROM items, mine", "1|old|7")
}

func TestATableOpenedDuringATransactionIsKeptToo(t *testing.T) {
	folder := t.TempDir()
	laketest.OnDisk(t, folder).Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}).Commit()
	f := fixtureOn(t, laketest.OnDisk(t, folder))
	f.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
	f.lake.Table("items").Upsert(row{2}).Commit()
	f.expect("SELECT id FROM items", "1")
}

func TestForgottenSnapshotsExpire(t *testing.T) {
	f := newFixture(t)
	items := f.items().Upsert(row{1, "old"})
	f.run("START TRANSACTION READ ONLY")
	f.expect("SELECT note FROM items", "old")
	items.Upsert(row{1, "new"})
	f.session.AgeSnapshots()
	f.fails("SELECT note FROM items", 1213, "expired")
	f.expect("SELECT note FROM items", "new")
}

func TestRollbackNeverClaimsWhatItDidNotDo(t *testing.T) {
	f := newFixture(t)
	f.items()
	f.runAll("INSERT INTO items VALUES (1, 'a'); ROLLBACK; BEGIN; DELETE FROM items WHERE id = 9; ROLLBACK")
	f.runAll("BEGIN; SAVEPOINT a; INSERT INTO items VALUES (2, 'b'); SAVEPOINT `b`; ROLLBACK TO SAVEPOINT b")
	f.fails("ROLLBACK TO a", 1196, "Nothing was rolled back")
	f.run("RELEASE SAVEPOINT a")
	f.fails("ROLLBACK TO b", 1305, "does not exist")
	f.fails("SET TRANSACTION READ ONLY", 1568, "in progress")
	f.fails("ROLLBACK", 1196, "Nothing was rolled back")
	require.False(t, f.session.InTransaction())

	f.runAll("SET autocommit = 0; UPDATE items SET note = 'c'")
	require.True(t, f.session.InTransaction())
	f.fails("ROLLBACK", 1196, "Nothing was rolled back")
	f.runAll("UPDATE items SET note = 'd'; COMMIT; ROLLBACK; UPDATE items SET note = 'e'; CREATE TABLE commits (a INT); ROLLBACK")
	f.runAll("START TRANSACTION WITH CONSISTENT SNAPSHOT; INSERT INTO items VALUES (3, 'e')")
	f.expect("SELECT note, COUNT(*) FROM items GROUP BY note", "e|3")
}

func TestReadOnlySessionsCannotWrite(t *testing.T) {
	f := newFixture(t)
	f.items()
	for begin, code := range map[string]uint16{"START TRANSACTION READ ONLY": 1792, "SET transaction_read_only = 1": 1792, "LOCK TABLES items READ": 1099} {
		f.session.Reset()
		f.run(begin)
		for _, text := range []string{"INSERT INTO items VALUES (1, 'a')", "/*!40000 DROP TABLE items */", "TRUNCATE items", "CREATE USER u"} {
			f.fails(text, code, "READ")
		}
	}
	f.fails("LOCK TABLES absent READ", 1146, "absent")
	for _, text := range []string{"START TRANSACTION READ", "START TRANSACTION READ ONLY,", "COMMIT now", "SAVEPOINT", "SET TRANSACTION"} {
		f.fails(text, 1064, "")
	}
}

func TestAWriteLockMakesOtherWritersWait(t *testing.T) {
	f := newFixture(t)
	f.items()
	other := f.as("root")
	f.runAll("LOCK TABLES items WRITE; INSERT INTO items VALUES (1, 'a')")
	other.run("CREATE TABLE shop.unlocked (a INT)")
	other.expect("SELECT note FROM shop.items", "a")
	for _, text := range []string{"DELETE FROM shop.`ITEMS`", "LOCK TABLES shop.items WRITE"} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := other.session.Query(ctx, text)
		cancel()
		require.ErrorContains(t, err, "interrupted")
	}
	var unlocking sync.WaitGroup
	unlocking.Go(f.session.Reset)
	other.run("UPDATE shop.items SET note = 'b'")
	unlocking.Wait()
	other.expect("SELECT note FROM shop.items", "b")
}

func TestMaxExecutionTime(t *testing.T) {
	f := newFixture(t)
	hinted := func(millis string) string {
		return strings.Replace(querytest.Slow, "SELECT SUM", "SELECT /*+ BKA(a) max_execution_time( "+millis+" ) */ SUM", 1)
	}
	f.fails(hinted("30"), 3024, "maximum statement execution time")
	f.run("SET max_execution_time = 30")
	f.fails(querytest.Slow, 3024, "maximum statement execution time")
	f.run("SET max_execution_time = 1")
	f.expect("SELECT /*+ MAX_EXECUTION_TIME(600000) */ COUNT(*) > 0 FROM information_schema.keywords", "1")
}
