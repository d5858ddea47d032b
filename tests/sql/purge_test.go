package sql_test

import (
	"database/sql"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/catalog/duckdb"
	"tarn/storage/blob"
	"tarn/storage/table/tabletest"
)

// Every value of one person starts with this, which sorts last, and so is also a bound in statistics.
const secret = "zzplanted"

const purgeAnn = "CALL purge('shop.users', 'email = ''" + secret + "@new.example''')"

// holders returns the files of the lake and the state folder, and the other places, that hold a text.
func (s *testServer) holders(text string) []string {
	lake, err := blob.OpenToRead(s.t.Context(), s.config.Lake)
	require.NoError(s.t, err)
	found := tabletest.Holders(s.t, lake, text)
	for _, folder := range []string{s.config.State, filepath.Join(s.config.Lake, ".tarn-tmp")} {
		require.NoError(s.t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // it may be a folder, or gone
			if isSparse := strings.Contains(path, "/cache/"); isSparse && strings.Contains(string(data), text) || !isSparse && tabletest.Holds(s.t, data, text) {
				found = append(found, path)
			}
			return nil
		}))
	}
	for _, system := range []string{"queries", "jobs", "rejects", "alerts", "freshness"} {
		if strings.Contains(s.run("SELECT * FROM tarn."+system), text) {
			found = append(found, "tarn."+system)
		}
	}
	if strings.Contains(s.log(), text) {
		found = append(found, "the log")
	}
	return found
}

func sendUser(b *testBroker, id, email, city string) {
	b.upsert("pg.users", fmt.Sprintf(`{"id":%q}`, id), fmt.Sprintf(`{"id":%q,"email":%q,"city":%q,"age":30}`, id, email, city))
}

// plantUsers mirrors Ann, whose email and city have changed, and Bob, into every kind of place.
func plantUsers(s, marts *testServer, b *testBroker, options string) {
	sendUser(b, secret+"-id", secret+"@old.example", secret+"ville")
	sendUser(b, "bob", "bob@example.com", "Oslo")
	s.run(fmt.Sprintf("CREATE CONNECTION bus TYPE kafka WITH (brokers = '%s')", b.address))
	s.run("CREATE PIPELINE feed FROM bus INTO shop WITH (topics = 'pg.*', bronze = 'bronze', history = '{table}_history', commit_interval = '50ms'" + options + ")")
	s.run("CALL sync('feed')")
	s.run("CALL savepoint('shop.users', 'start')")
	marts.comesTo("SELECT COUNT(*) FROM shop.users", "2")
	marts.run("CREATE MART shop.cities AS SELECT city, COUNT(*) AS people FROM shop.users GROUP BY city")
	sendUser(b, secret+"-id", secret+"@new.example", secret+"town")
	sendUser(b, "bob", "bob@example.com", "Rome")
	s.run("CALL sync('feed')")
}

func TestPurgeLeavesNoByte(t *testing.T) {
	t.Parallel()
	b, s := startBroker(t, nil), startServer(t)
	plantUsers(s, s, b, ", publish = 'iceberg,hudi', publish_interval = '10ms'")
	for _, statement := range []string{
		"CREATE VIEW shop.all_cities AS SELECT * FROM shop.cities",
		"CREATE MART shop.top WITH (publish = 'iceberg') REFRESH MANUAL AS SELECT MAX(city) AS city FROM shop.all_cities",
		"CREATE MART shop.mails AS SELECT email FROM shop.users_history",
		"CREATE MART shop.gone AS SELECT email FROM bronze.users", "DROP MART shop.gone",
		"CALL savepoint('shop.cities', 'report')", "ALTER MART shop.mails PAUSE",
		"ALTER PIPELINE feed SET (bronze = 'second')", "DROP TABLE bronze.users",
		"SELECT * FROM shop.users WHERE email = '" + secret + "@new.example'",
	} {
		if strings.HasPrefix(statement, "DROP TABLE") {
			s.run("ALTER PIPELINE feed PAUSE")
		}
		s.run(statement)
	}
	s.run("ALTER PIPELINE feed RESUME")
	b.produce("pg.users", `{"id":"`+secret+`-id"}`, secret+" is not JSON")
	b.produce("pg.users", `?`, `{"email":"`+secret+`@new.example"`)
	b.produce("pg.users", `??`, `{"email":"bob@example.com"`)
	s.run("CALL sync('feed')")
	s.await("SELECT SUM(publish_lag_seconds) FROM tarn.freshness", "0")
	leftover := filepath.Join(s.config.Lake, ".tarn-tmp", "of-a-crash")
	require.NoError(t, os.WriteFile(leftover, []byte(secret), 0o600))
	require.NoError(t, os.Chtimes(leftover, time.Time{}, time.Now().Add(-50*time.Minute)))
	before := strings.Join(s.holders(secret), "\n")
	for _, place := range []string{"_delta_log", "savepoints", "_tarn/rejects", "_iceberg", "_hudi", "marts-v1", "/gone-", "bronze/", ".tarn-tmp", "tarn.queries"} {
		require.Contains(t, before, place)
	}

	// Others' changes keep coming.
	var sent atomic.Int64
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(10 * time.Millisecond):
				sendUser(b, fmt.Sprint("user", sent.Add(1)), "user@example.com", "Rome")
			}
		}
	}()
	answer := s.run(purgeAnn)
	close(stop)
	<-stopped
	require.Empty(t, s.holders(secret))
	for _, line := range []string{
		"shop | users | table | erased | 1 | ", "shop | users_history | history | erased | 2 | ", "bronze | users | dropped bronze | erased | 2 | ",
		"shop | users | rejects | erased | 2 | ", "shop | users | rejects | kept | 1 | ", "shop | users | log | given up", "shop | users | published copy | erased",
		"shop | top | mart | erased", "savepoints dropped: report", "shop | gone | dropped mart | given up", "source | not reached | NULL | pg.users of pipeline feed",
	} {
		require.Contains(t, answer, line)
	}
	require.Contains(t, s.run("SELECT statement FROM tarn.queries"), "CALL purge('shop.users', ...)")

	s.run("CALL sync('feed')")
	s.run("CALL refresh('shop.cities')")
	s.run("UNDROP TABLE bronze.users")
	for query, want := range map[string]string{
		"SELECT id, city FROM shop.users AS OF 'start'":                   "bob | Oslo",
		"SELECT city FROM shop.users_history WHERE id = 'bob' ORDER BY 1": "Oslo\nRome",
		"SELECT city FROM bronze.users ORDER BY 1":                        "Oslo\nRome",
		"SELECT city FROM shop.top":                                       "Rome",
		"SELECT payload FROM tarn.rejects":                                `{"email":"bob@example.com"`,
		"SELECT COUNT(*) FROM shop.users":                                 fmt.Sprint(1 + sent.Load()),
		"SELECT COUNT(*) FROM second.users":                               fmt.Sprint(sent.Load()),
		"SELECT * FROM shop.cities":                                       fmt.Sprint("Rome | ", 1+sent.Load()),
		"SELECT COUNT(*) FROM shop.users_history WHERE valid_to IS NULL":  fmt.Sprint(1 + sent.Load()),
	} {
		require.Equal(t, want, s.run(query), query)
	}
	require.Contains(t, s.refusal("SELECT * FROM table_changes('shop.users', 1)"), "no longer kept")
}

func startPeople(t *testing.T) *testServer { return startServer(t).addPeople() }

func (s *testServer) addPeople() *testServer {
	for _, statement := range []string{
		"CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY, email TEXT, note TEXT)",
		"INSERT INTO d.t VALUES (1, 'ann', '" + secret + "1'), (2, 'ann', '" + secret + "2'), (3, 'old', '" + secret + "3'), (4, 'bob', 'b')",
	} {
		s.run(statement)
	}
	return s
}

func TestPurgeTakesOnlyRowsThatMatchFromTheTable(t *testing.T) {
	t.Parallel()
	s := startPeople(t)
	for _, statement := range []string{
		"CREATE TABLE d.twin AS SELECT * FROM d.t", "RENAME TABLE d.t TO d.aside, d.twin TO d.t", "DROP TABLE d.t", "RENAME TABLE d.aside TO d.t",
		"UPDATE d.t SET email = 'cat', note = 'c' WHERE id = 2", "UPDATE d.t SET email = 'ann' WHERE id = 3", "DELETE FROM d.t WHERE id = 3",
		"ALTER TABLE d.t RENAME COLUMN email TO mail", "ALTER TABLE d.t ADD COLUMN phone TEXT",
	} {
		s.run(statement)
	}
	require.Contains(t, s.run("CALL purge('d.t', 'phone IS NULL AND id > 4')"), "table | erased | 0 | no version has such a row")
	require.Equal(t, "4", s.run("SELECT COUNT(*) FROM table_changes('d.t', 1, 1)"), "a purge that finds nothing gives up nothing")

	answer := s.run("CALL purge('d.t', 'mail = ''ann'' OR email IN (''ann'', ''old'') OR phone = ''555''')")
	require.Contains(t, answer, "d | t | table | erased | 1 | ")
	require.Contains(t, answer, "d | t | dropped table | erased | 3 | ")
	require.Regexp(t, `kept \| 1 \| .*purge by key: id = 2`, answer)
	require.Empty(t, s.holders(secret))
	require.Equal(t, "2 | cat\n4 | bob", s.run("SELECT id, mail FROM d.t ORDER BY id"))
	require.Equal(t, "4 | bob | b", s.run("SELECT * FROM d.t AS OF 1"))
	s.run("CALL restore('d.t', 2)")
	require.Equal(t, "2 | cat\n4 | bob", s.run("SELECT id, email FROM d.t ORDER BY id"))
}

func TestPurgeRefusals(t *testing.T) {
	t.Parallel()
	s := startPeople(t)
	s.run("CREATE DATABASE hidden")
	s.run("CREATE MART hidden.m WITH (expect = 'n > 3') AS SELECT COUNT(*) AS n FROM d.t")
	for where, want := range map[string]string{
		" ": "empty", "1": "names no column", "emial = 'ann'": "unknown column", "email = 0": "put the value in quotes",
		"id IN (SELECT 1)": "subquery", "id = 1) OR (1": "cannot be parsed", "id = 1 LIMIT 1": "cannot be parsed", "id = 1; id = 2": "semicolon",
		"id = @id": "only columns", "id = ?": "placeholder", "note = '" + secret: "cannot be parsed", "note REGEXP '(" + secret + "'": "the condition failed",
	} {
		_, err := s.db.ExecContext(t.Context(), "CALL purge('d.t', ?)", where)
		require.ErrorContains(t, err, want, where)
		require.NotContains(t, err.Error(), secret)
	}
	require.Contains(t, s.refusal("CALL purge('hidden.m', 'n = 4')"), "is a mart")
	require.Contains(t, s.asNewUser("writer", "SELECT, DELETE ON *.*", "EXECUTE ON tarn.*").refusal("CALL purge('d.t', 'id = 1')"), "ALTER command denied")
	officer := s.asNewUser("officer", "SELECT, DELETE, ALTER ON d.*", "EXECUTE ON PROCEDURE tarn.purge")
	denied := officer.refusal("CALL purge('d.t', 'id = 1')")
	require.Contains(t, denied, "1142")
	require.NotContains(t, denied, "hidden")
	require.Equal(t, "4", s.run("SELECT COUNT(*) FROM d.t"))

	s.run("GRANT SELECT, DELETE, ALTER ON hidden.* TO officer")
	require.Contains(t, officer.refusal("CALL purge('d.t', 'id = 1')"), "must be called again: mart hidden.m: it cannot be rebuilt")
	s.run("ALTER MART hidden.m SET (expect = DEFAULT)")
	officer.run("CALL tarn.purge('d.t', 'id = 1')")
	require.Equal(t, "3", s.run("SELECT n FROM hidden.m"))
}

func TestPurgeWaitsForAnOpenTransaction(t *testing.T) {
	t.Parallel()
	s := startPeople(t)
	const count = "SELECT COUNT(note) FROM d.t"
	var sessions [2]querier
	for i := range sessions {
		transaction, err := s.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		require.NoError(t, err)
		defer func() { _ = transaction.Rollback() }()
		sessions[i] = transaction
		_, err = queryLines(t.Context(), transaction, count)
		require.NoError(t, err)
	}
	ended := make(chan error, 1)
	go func() {
		_, err := queryLines(t.Context(), sessions[0], "CALL purge('d.t', 'id < 4')")
		ended <- err
	}()
	s.await("SELECT progress FROM tarn.jobs WHERE kind = 'purge' AND target = 'd.t'", "waiting for the queries and transactions that read d.t")
	require.Equal(t, "1", s.run(count))
	require.NotContains(t, s.run("SHOW FULL PROCESSLIST"), "id < 4")
	lines, err := queryLines(t.Context(), sessions[1], "SELECT MAX(note) FROM d.t")
	require.NoError(t, err)
	require.Equal(t, secret+"3", lines[1])
	_, err = queryLines(t.Context(), sessions[1], "COMMIT")
	require.NoError(t, err)
	require.NoError(t, <-ended)
	require.Empty(t, s.holders(secret))
}

// serveBucket returns a lake on a fake S3, which refuses the writes that refuses picks.
func serveBucket(t *testing.T, refuses func(path string) bool) string {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("lake"))
	fake := gofakes3.New(backend).Server()
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && refuses(r.URL.Path) {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		} else {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(bucket.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": bucket.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	return "s3://lake/prod"
}

func TestPurgeIsFinishedAcrossServersAndARestart(t *testing.T) {
	var failing atomic.Bool
	lake := serveBucket(t, func(path string) bool { return failing.Load() && strings.Contains(path, "/users_history-") })
	b, marts := startBroker(t, nil), newServer(t)
	marts.config.Lake, marts.config.Groups = lake, []string{"default"}
	marts.start()
	feeds, reader := marts.beside("feeds").start(), marts.beside().readOnly().start()
	// Only bronze has the emails, and it has the key under another name.
	plantUsers(feeds, marts, b, ", `group` = 'feeds', transform = 'SELECT id AS login, city FROM batch'")
	b.remove("pg.users", `{"id":"`+secret+`-id"}`)
	feeds.run("CALL sync('feed')")
	reader.comesTo("SELECT MAX(email) FROM bronze.users", secret+"@old.example")
	require.Contains(t, strings.Join(reader.holders(secret), " "), reader.config.State)
	reader.stop()
	marts.refuses(feeds.running.MySQLAddr(), purgeAnn)

	failing.Store(true)
	require.Contains(t, feeds.refusal(purgeAnn), "must be called again")
	require.Equal(t, "bob@example.com", feeds.run("SELECT MAX(email) FROM bronze.users"), "the condition no longer leads to the key")
	failing.Store(false)
	feeds.stop()
	answer := feeds.start().run(purgeAnn)
	require.Contains(t, answer, "shop | cities | mart | erased")
	require.NotContains(t, answer, "has not answered")
	require.Empty(t, feeds.holders(secret))
	require.Empty(t, marts.holders(secret))
	require.Equal(t, "Rome | 1", marts.run("SELECT * FROM shop.cities"))
	marts.comesTo("SELECT * FROM shop.users AS OF 'start'", "bob | Oslo")
	reader.start()
	require.Eventually(t, func() bool { return len(reader.holders(secret)) == 0 }, patience, poll)
}

func TestPurgeLeavesNoByteInCopies(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	reader := s.beside().readOnly()
	s.config.Caching, reader.config.Caching = duckdb.CacheAlways, duckdb.CacheAlways
	s.start().addPeople()
	reader.start()
	// readAll has both servers copy each table, and returns how many of the copies hold a text.
	readAll := func(text string, tables ...string) (holding int) {
		for _, server := range []*testServer{s, reader} {
			for _, table := range tables {
				server.comesTo("SELECT SQL_NO_CACHE MIN(note) FROM "+table, "b")
			}
			holding += strings.Count(strings.Join(server.holders(text), " "), "copy.duckdb")
		}
		return holding
	}
	s.run("CREATE MART d.notes AS SELECT note FROM d.t")
	s.run("CREATE MART d.gone AS SELECT note FROM d.t")
	require.Equal(t, 6, readAll(secret, "d.t", "d.notes", "d.gone"), "the search can see into a copy")
	s.run("DROP MART d.gone")

	// Queries keep making copies, from before the purge until after it.
	stop, reading := make(chan struct{}), errgroup.Group{}
	reading.Go(func() error {
		for {
			select {
			case <-stop:
				return nil
			case <-time.After(time.Millisecond):
				if _, err := queryLines(t.Context(), s.db, "SELECT SQL_NO_CACHE MAX(t.note), MAX(n.note) FROM d.t t, d.notes n"); err != nil {
					return err
				}
			}
		}
	})
	s.run("CALL purge('d.t', 'id < 4')")
	close(stop)
	require.NoError(t, reading.Wait())
	require.Empty(t, s.holders(secret))
	require.Eventually(t, func() bool { return len(reader.holders(secret)) == 0 }, patience, poll)
	require.Zero(t, readAll(secret, "d.t", "d.notes"))
	require.Equal(t, 4, readAll("tarn_place", "d.t", "d.notes"), "the copies are made again")
}
