//go:build interop

package interop

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/tests/harness"
)

// wagers is a source's table of 3,000 rows over ten days, and its mirrors. Each has a pipeline and a database of one name.
type wagers struct {
	tarn    *harness.Tarn
	mirrors []string
	// write and query run on the source. sync waits until the mirrors have all that it has.
	write func(statement string) error
	query func(query string) [][]string
	sync  func()
	// noDeletes says that the stream cannot see them.
	noDeletes bool
}

const threeDays = "placed_at >= ''2030-01-03'' AND placed_at < ''2030-01-06''"

// call runs a procedure on every mirror at once, and returns the counts of each.
func (w wagers) call(t *testing.T, procedure, condition string) []string {
	counts := make([]string, len(w.mirrors))
	var calls errgroup.Group
	for i, name := range w.mirrors {
		calls.Go(func() error {
			result, err := w.tarn.Try(strings.Replace(fmt.Sprintf("CALL %s('%s.wagers', '%s')", procedure, name, condition), ", '')", ")", 1))
			if err == nil {
				counts[i] = strings.Join(result.Strings()[0][2:5], " ")
			}
			return err
		})
	}
	require.NoError(t, calls.Wait())
	return counts
}

func (w wagers) expect(t *testing.T, procedure, condition, counts string) {
	t.Helper()
	for i, got := range w.call(t, procedure, condition) {
		require.Equal(t, counts, got, "%s of %s", procedure, w.mirrors[i])
	}
}

// keepWriting changes the source until stop is called. It leaves the first hundred rows alone.
func (w wagers) keepWriting(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writer errgroup.Group
	writer.Go(func() error {
		random, pace := rand.New(rand.NewPCG(*seed, 0)), time.NewTicker(5*time.Millisecond)
		defer pace.Stop()
		for next := 10_000; ctx.Err() == nil; next++ {
			id, day := 101+random.IntN(2900), 1+random.IntN(10)
			statement := fmt.Sprintf("UPDATE wagers SET stake = stake + 1 WHERE id = %d", id)
			switch roll := random.IntN(10); {
			case roll == 0:
				statement = fmt.Sprintf("INSERT INTO wagers (id, placed_at, stake, slip) VALUES (%d, '2030-01-%02d', 1, 'new')", next, day)
			case roll == 1 && !w.noDeletes:
				statement = fmt.Sprintf("DELETE FROM wagers WHERE id = %d", id)
			case roll == 2: // within or into the three days, so that no damaged row leaves them on both sides
				statement = fmt.Sprintf("UPDATE wagers SET placed_at = '2030-01-04' WHERE id = %d", id)
			}
			if err := w.write(statement); err != nil {
				return err
			}
			<-pace.C
		}
		return nil
	})
	return func() {
		cancel()
		require.NoError(t, writer.Wait())
	}
}

// repairThreeDays damages three days of each mirror and one row beyond them, and repairs the three days under live writes.
func (w wagers) repairThreeDays(t *testing.T) {
	w.sync()
	w.expect(t, "verify", "", "0 0 0")
	inRange := strings.ReplaceAll(threeDays, "''", "'")
	for _, name := range w.mirrors {
		for _, statement := range []string{
			"ALTER PIPELINE $ PAUSE",
			"UPDATE $.wagers SET stake = -1, slip = 'spoilt' WHERE " + inRange + " OR id = 9",
			"DELETE FROM $.wagers WHERE id % 100 = 2",
			"INSERT INTO $.wagers (id, placed_at, stake) VALUES (-1, '2030-01-04', 1), (-2, '2030-01-05', 1)",
			"UPDATE $.wagers SET placed_at = '2030-01-09' WHERE id = 3",  // it belongs in the range
			"UPDATE $.wagers SET placed_at = '2030-01-04' WHERE id = 17", // it does not
			"ALTER PIPELINE $ RESUME",
		} {
			w.tarn.Query(t, strings.ReplaceAll(statement, "$", name))
		}
	}
	w.expect(t, "verify", threeDays, "30 2 871")

	stop := w.keepWriting(t)
	w.call(t, "backfill", threeDays)
	w.expect(t, "verify", threeDays, "0 0 0")
	w.expect(t, "backfill", "", "0 1 0")
	w.expect(t, "verify", "", "0 0 0")
	stop()
	w.sync()
	for _, name := range w.mirrors {
		query := "SELECT id, CAST(placed_at AS date), stake, md5(slip) FROM %swagers ORDER BY id"
		require.Equal(t, w.query(fmt.Sprintf(query, "")), w.tarn.Query(t, fmt.Sprintf(query, name+".")).Strings())
		require.Empty(t, w.tarn.Query(t, "SELECT cause FROM tarn.rejects WHERE table_name = 'wagers'").Rows)
	}
}

// The slip of every third row is stored out of line, so an update does not carry it.
const postgresWagers = `
	CREATE TABLE wagers (id int PRIMARY KEY, placed_at timestamp NOT NULL, stake numeric(10,2), slip text);
	ALTER TABLE wagers ALTER slip SET STORAGE EXTERNAL;
	INSERT INTO wagers SELECT n, date '2030-01-01' + n % 10, n, repeat(n::text, CASE n % 3 WHEN 0 THEN 2500 ELSE 1 END) FROM generate_series(1, 3000) n`

func (m *debeziumMirror) backfillThreeDays(t *testing.T) {
	m.pg.Exec(t, postgresWagers)
	conn := connectPostgres(t, m.pg, "")
	wagers{
		tarn: m.tarn, mirrors: pipelines(), sync: func() { m.sync(t) },
		write: func(statement string) error { _, err := conn.Exec(t.Context(), statement); return err },
		query: func(query string) [][]string { return m.pg.Query(t, query).Strings() },
	}.repairThreeDays(t)
}

const mysqlWagers = `
	CREATE TABLE shop.wagers (id int PRIMARY KEY, placed_at datetime NOT NULL, stake decimal(10,2), slip text,
		changed timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), KEY (changed));
	SET cte_max_recursion_depth = 3000;
	INSERT INTO shop.wagers WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3000)
		SELECT n, '2030-01-01' + INTERVAL n % 10 DAY, n, n, '2020-01-01' + INTERVAL n DAY FROM r`

// newMySQLWagers creates the table in the database shop, for the pipeline of a given name to mirror.
func newMySQLWagers(t *testing.T, source *sql.DB, server *harness.Tarn, name string) wagers {
	_, err := source.Exec(mysqlWagers)
	require.NoError(t, err)
	inShop := func(text string) string { return strings.Replace(text, " wagers", " shop.wagers", 1) }
	const digest = "SELECT COUNT(*), SUM(stake), SUM(DAY(placed_at)) FROM %s.wagers"
	return wagers{
		tarn: server, mirrors: []string{name},
		write: func(statement string) error { _, err := source.Exec(inShop(statement)); return err },
		query: func(query string) [][]string { return mysqlStrings(t, source, inShop(query)) },
		sync: func() {
			want := mysqlStrings(t, source, fmt.Sprintf(digest, "shop"))
			server.Await(t, name+" to catch up", func() error {
				got, err := server.Try(fmt.Sprintf(digest, name))
				if err == nil && !slices.Equal(want[0], got.Strings()[0]) {
					err = fmt.Errorf("want %q, got %q", want, got.Strings())
				}
				return err
			})
		},
	}
}

func TestBackfillFromMySQL(t *testing.T) {
	s := startShop(t)
	s.Exec(t, `CREATE TABLE names (name varchar(9) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, changed int NOT NULL, doc json);
		INSERT INTO names VALUES ('ann', 1, '{"b": 1, "a": [1, 2]}'), ('Bob', 2, NULL), ('cy', 3, NULL)`)
	server := harness.NewTarn(t, harness.DiskLake(t)).Start(t)
	polled := newMySQLWagers(t, s.server.DB, server, "shop")
	polled.noDeletes = true
	server.Query(t, fmt.Sprintf("CREATE CONNECTION my TYPE mysql WITH (url = '%s')", s.url()))
	server.Query(t, "CREATE PIPELINE shop FROM my INTO shop WITH (tables = 'shop.*', cursor = 'changed', poll_interval = '200ms')")
	polled.repairThreeDays(t)

	// The source's collation finds 'ANN' for 'ann', which to the table is another key.
	server.Query(t, "ALTER PIPELINE shop PAUSE")
	s.Exec(t, "UPDATE names SET name = 'ANN' WHERE name = 'ann'")
	require.Equal(t, []string{"1", "0", "1"}, server.Query(t, "CALL backfill('shop.names', 'name = ''ann''')").Strings()[0][2:5])
	require.Equal(t, [][]string{{"ANN"}, {"Bob"}, {"cy"}}, server.Query(t, "SELECT name FROM shop.names ORDER BY 1").Strings())
	require.Equal(t, []string{"0", "0", "0"}, server.Query(t, "CALL verify('shop.names')").Strings()[0][2:5])
}
