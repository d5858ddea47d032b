//go:build interop

package interop

import (
	"cmp"
	"database/sql"
	"flag"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
	"tarn/tests/interop/randomsql"
)

var (
	querySeed  = flag.Uint64("query-seed", 1, "seed of the random queries")
	queryCount = flag.Int("queries", 0, "how many random queries to compare with MySQL, if not the usual number")
)

// TestAnswersAgreeWithMySQL runs random queries on tarn and on MySQL.
func TestAnswersAgreeWithMySQL(t *testing.T) {
	mysql, tarn := harness.StartMySQL(t), harness.NewTarn(t, harness.DiskLake(t)).Start(t)
	mysql.LoadZone(t, "America/New_York")
	mysql.LoadZone(t, "Australia/Lord_Howe")
	for _, dsn := range []func(string) string{mysql.DSN, tarn.DSN} {
		_, err := openSession(t, dsn, "", "+00:00").Exec("CREATE DATABASE shop")
		require.NoError(t, err)
		db := openSession(t, dsn, "shop", "+00:00")
		for statement := range strings.Lines(readCheckout(t, "tests/sql/testdata/mysql/typed.sql")) {
			_, err := db.Exec(statement)
			require.NoError(t, err, statement)
		}
	}
	_, err := mysql.DB.Exec("ANALYZE TABLE shop.typed") // or its plans would change once it had gathered statistics by itself
	require.NoError(t, err)
	compareRandomQueries(t, mysql.DSN, tarn.DSN)
}

func compareRandomQueries(t *testing.T, mysqlDSN, tarnDSN func(string) string) {
	const mostReported = 40
	count, manual := 3000, readCheckout(t, "docs/sql.md")
	if *queryCount > 0 {
		count = *queryCount
	} else if os.Getenv("TARN_SOAK") == "1" {
		count = 200_000
	}
	for _, listed := range listedErrors {
		require.Contains(t, manual, listed.manual)
	}
	var sessions []serverPair
	for _, zone := range []string{"+00:00", "+00:00", "+05:30", "America/New_York"} {
		sessions = append(sessions, serverPair{zone, openSession(t, mysqlDSN, "shop", zone), openSession(t, tarnDSN, "shop", zone)})
	}

	generator, outcomes, reported := randomsql.New(*querySeed), map[string]int{}, map[string]bool{}
	unseen := wordsToCover(t, manual)
	var check func(serverPair, *randomsql.Node)
	check = func(servers serverPair, query *randomsql.Node) {
		outcome, first := servers.compare(query)
		outcomes[outcome]++
		switch outcome {
		case sameRows:
			for _, word := range queryWord.FindAllString(query.Tarn(), -1) {
				delete(unseen, word)
			}
		case different:
			query = query.Shrink(func(part *randomsql.Node) bool {
				outcome, _ := servers.compare(part)
				return outcome == different
			})
			if _, difference := servers.compare(query); !reported[query.Tarn()] {
				reported[query.Tarn()] = true
				t.Errorf("%s: %s\n%s", servers.zone, query.Tarn(), cmp.Or(difference, first))
			}
		default: // one item's error must not hide the others' values
			for _, item := range query.Items() {
				check(servers, item)
			}
		}
	}
	for i := 0; i < count && len(reported) < mostReported; i++ {
		check(sessions[i%len(sessions)], generator.Query())
	}
	t.Logf("%d queries from seed %d, and the items of those that failed: %v", count, *querySeed, outcomes)
	require.Empty(t, unseen, "in no query that both servers answered")
}

var queryWord = regexp.MustCompile(`[A-Z][A-Z0-9_]+`)

// wordsToCover returns the keywords of every plan node, and the manual's functions, which are those of the function table.
func wordsToCover(t *testing.T, manual string) map[string]bool {
	_, section, _ := strings.Cut(manual, "\n## Functions\n")
	section, _, _ = strings.Cut(section, "\n\n#")
	words := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^\|.*`).FindAllString(section, -1) {
		for _, name := range regexp.MustCompile("`([A-Z0-9_]+)`").FindAllStringSubmatch(row, -1) {
			words[name[1]] = true
		}
	}
	require.Greater(t, len(words), 200)
	for word := range strings.FieldsSeq("DUAL VALUES JSON_TABLE WHERE JOIN CROSS NATURAL USING LATERAL EXISTS ANY ALL GROUP ROLLUP HAVING " +
		"DISTINCT OVER WINDOW ROWS RANGE ORDER LIMIT UNION INTERSECT EXCEPT WITH RECURSIVE") {
		words[word] = true
	}
	return words
}

func openSession(t *testing.T, dsn func(string) string, database, zone string) *sql.DB {
	db, err := sql.Open("mysql", dsn(database+"?collation_connection=utf8mb4_0900_bin&time_zone="+url.QueryEscape("'"+zone+"'")))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func readCheckout(t *testing.T, path string) string {
	data, err := os.ReadFile(harness.Checkout(path))
	require.NoError(t, err)
	return string(data)
}
