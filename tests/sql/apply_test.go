package sql_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"tarn/server/apply"
)

// repository is a folder of statements, and the server that they are applied to.
type repository struct {
	*testServer
	folder    string
	variables map[string]string
}

func newRepository(t *testing.T) *repository {
	return &repository{startServer(t), t.TempDir(), map[string]string{}}
}

func (r *repository) write(name, text string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.folder, name), []byte(text), 0o600))
}

func (r *repository) try(options apply.Options) (string, error) {
	var out strings.Builder
	options.Path, options.URL, options.Out, options.Status = r.folder, r.running.Login().URL(), &out, io.Discard
	if options.Wait == 0 {
		options.Wait = time.Minute
	}
	options.Variable = func(name string) (string, bool) {
		value, set := r.variables[name]
		return value, set
	}
	err := apply.Run(r.t.Context(), options)
	return strings.ReplaceAll(out.String(), r.folder+"/", ""), err
}

// catalogFiles returns all that the catalog has written.
func (r *repository) catalogFiles() string {
	var all strings.Builder
	folder := os.DirFS(filepath.Join(r.config.Lake, "_tarn", "catalog"))
	names, err := fs.Glob(folder, "*.json")
	require.NoError(r.t, err)
	for _, name := range names {
		data, err := fs.ReadFile(folder, name)
		require.NoError(r.t, err)
		all.Write(data)
	}
	return all.String()
}

// apply requires that a dry run changes nothing and foretells the real one, and that a second finds no difference.
func (r *repository) apply(options apply.Options) string {
	r.t.Helper()
	dry, before := options, r.catalogFiles()
	dry.DryRun = true
	foretold, err := r.try(dry)
	require.NoError(r.t, err, foretold)
	require.Equal(r.t, before, r.catalogFiles())
	out, err := r.try(options)
	require.NoError(r.t, err, out)
	require.Equal(r.t, withoutSummary(foretold), withoutSummary(out))
	again, err := r.try(options)
	require.NoError(r.t, err, again)
	require.Contains(r.t, again, "Nothing was changed")
	return withoutSummary(out)
}

// refused requires that a dry run and a real one fail alike.
func (r *repository) refused(options apply.Options, cause string) {
	r.t.Helper()
	for _, options.DryRun = range []bool{true, false} {
		out, err := r.try(options)
		require.Error(r.t, err, out)
		require.Contains(r.t, out, cause)
	}
}

func withoutSummary(out string) string {
	return out[:strings.LastIndex(strings.TrimSuffix(out, "\n"), "\n")+1]
}

const shopFile = `CREATE MART shop.totals WITH (freshness = '5m', expect = 'total >= 0') AS SELECT kind, SUM(price) AS total FROM shop.sold GROUP BY kind;
CREATE VIEW shop.sold AS SELECT id, kind, price, price+1 FROM shop.orders WHERE price > 0;
GRANT reader TO ana;
GRANT SELECT ON shop.* TO reader;
CREATE USER ana IDENTIFIED BY '${PASSWORD}';
CREATE ROLE reader;
CREATE TABLE shop.orders (id INT PRIMARY KEY, kind VARCHAR(10), price INT DEFAULT 1) WITH (retention = '2d');
CREATE DATABASE shop;
`

func newShop(t *testing.T) *repository {
	r := newRepository(t)
	r.variables["PASSWORD"] = `it's \ first`
	r.write("shop.sql", shopFile)
	require.Equal(t, `+ mart shop.totals (shop.sql:1)
+ view shop.sold (shop.sql:2)
+ grant of reader@% to ana@% (shop.sql:3)
+ grant on `+"`shop`"+`.* to reader@% (shop.sql:4)
    + SELECT
+ user ana@% (shop.sql:5)
+ role reader@% (shop.sql:6)
+ table shop.orders (shop.sql:7)
+ database shop (shop.sql:8)
`, r.apply(apply.Options{}))
	r.run("INSERT INTO shop.orders VALUES (1, NULL, 5)")
	return r
}

func TestApplyIgnoresFormattingAndUndoesDrift(t *testing.T) {
	r := newShop(t)
	r.write("shop.sql", "\uFEFFuse shop; -- ${UNSET}\r\n"+strings.NewReplacer(
		"shop.sold", "`sold`", "shop.orders", "ORDERS", "SELECT", "select /* all */\r\n\t", "price+1", "price + 1", "INT ", "integer ",
		"MART", "or replace materialized view", "'5m'", `"5m"`, "SUM(price)", "sum( `price` )", ";\n", ";\r\n",
	).Replace(shopFile))
	_, err := r.try(apply.Options{ExitCode: true})
	require.NoError(t, err)

	r.write("shop.sql", shopFile)
	for _, byHand := range []string{
		"ALTER MART shop.totals PAUSE", "ALTER MART shop.totals SET (timeout = '1m')", "ALTER TABLE shop.orders SET (retention = '3d')",
		"CREATE OR REPLACE VIEW shop.sold AS SELECT id, kind, price, price+1 FROM shop.orders", "ALTER USER ana IDENTIFIED BY 'by hand' ACCOUNT LOCK",
		"GRANT INSERT ON shop.* TO reader", "GRANT DELETE ON shop.orders TO ana", "REVOKE reader FROM ana",
	} {
		r.run(byHand)
	}
	_, err = r.try(apply.Options{DryRun: true, ExitCode: true})
	require.ErrorIs(t, err, apply.DiffersError{})
	out := r.apply(apply.Options{})
	for _, want := range []string{
		"- timeout = '1m'", "+ retention = '2d'", "+ SELECT id, kind, price, price+1 FROM shop.orders WHERE price > 0", "- ACCOUNT LOCK",
		"~ the password differs", "- INSERT", "kept: grant on `shop`.`orders` to ana@%", "+ grant of reader@%",
	} {
		require.Contains(t, out, want)
	}
	require.NotContains(t, out+r.log()+r.catalogFiles()+r.run("SELECT * FROM tarn.queries"), `\ first`)

	r.write("shop.sql", strings.Replace(shopFile, "SUM(price)", "SUM(price) * 2", 1))
	require.Contains(t, r.apply(apply.Options{}), "~ mart shop.totals")
	require.Equal(t, "paused", r.run("SELECT state FROM tarn.marts"))
	require.Equal(t, "NULL | 10", r.run("SELECT * FROM shop.totals"))
}

func TestApplyAltersATableOnlyWhereNothingIsLost(t *testing.T) {
	r := newShop(t)
	const declared = "(id INT PRIMARY KEY, kind VARCHAR(10), price INT DEFAULT 1) WITH (retention = '2d')"
	for definition, cause := range map[string]string{
		"(id INT PRIMARY KEY, price INT)":                                                    "apply never drops data",
		"(id INT PRIMARY KEY, kind VARCHAR(5), price INT)":                                   "a type can only widen",
		"(id INT, kind VARCHAR(10), price INT)":                                              "Changing the PRIMARY KEY",
		"(id INT PRIMARY KEY, kind VARCHAR(10) NOT NULL, price INT)":                         "column kind holds NULL",
		"(id INT PRIMARY KEY, kind VARCHAR(10), price INT, n INT NOT NULL)":                  "needs a DEFAULT",
		"(id INT PRIMARY KEY, kind VARCHAR(10), price BIGINT)":                               "which these marts use",
		"(id INT PRIMARY KEY, kind VARCHAR(10), price INT) WITH (storage = 'copy_on_write')": "only when a table is created",
	} {
		r.write("shop.sql", strings.Replace(shopFile, declared, definition, 1))
		r.refused(apply.Options{}, cause)
	}
	r.write("shop.sql", strings.Replace(shopFile, declared, "(id INT PRIMARY KEY, n INT NOT NULL DEFAULT 7, price INT NOT NULL, kind VARCHAR(20) COMMENT 'k')", 1)+
		"CREATE VIEW shop.later AS SELECT n FROM shop.orders")
	require.Contains(t, r.apply(apply.Options{}), "+ retention = '7d'")
	require.Equal(t, "1 | 7 | 5 | NULL", r.run("SELECT * FROM shop.orders"))
}

func TestADryRunReportsEveryFailure(t *testing.T) {
	r := newRepository(t)
	r.write("a.sql", `CREATE DATABASE d; USE d;
CREATE TABLE t (id INT PRIMARY KEY);
CREATE VIEW good AS SELECT id FROM t;
CREATE MART m AS SELECT id FROM good;
CREATE VIEW bad AS SELECT absent FROM m;
CREATE VIEW after_bad AS SELECT * FROM bad;
CREATE VIEW ping AS SELECT * FROM pong;
CREATE VIEW pong AS SELECT * FROM ping;
CREATE MART checked WITH (expect = 'absent > 0') AS SELECT id FROM t;
CREATE MART odd WITH (freshnes = '1m') AS SELECT id FROM t;
CREATE TABLE good (id INT);
CREATE TABEL x (id INT);
INSERT INTO t VALUES (1);
CREATE USER u IDENTIFIED BY '${UNSET}';
GRANT SELECT ON d.* TO nobody;
CREATE CONNECTION c TYPE kafka WITH (brokers = '127.0.0.1:1', pasword = 'hunter2');
CREATE PIPELINE p FROM c INTO raw WITH (topic = 'a');
CREATE VIEW elsewhere.v AS SELECT 1;
CREATE VIEW lost AS SELECT * FROM nowhere;`)
	before := r.catalogFiles()
	out, err := r.try(apply.Options{DryRun: true})
	require.Error(t, err)
	for line, want := range map[int]string{
		5: "absent", 6: "skipped", 7: "cycle", 8: "cycle", 9: "option expect", 10: "freshness", 11: "already declared at a.sql:3", 12: "syntax",
		13: "INSERT cannot be applied", 14: "variable UNSET is not set", 15: "does not exist", 16: "password", 17: "topics", 18: "CREATE DATABASE", 19: "d.nowhere",
	} {
		require.Regexp(t, fmt.Sprintf(`(?m)^a.sql:%d: .*%s`, line, want), out)
	}
	require.Contains(t, out, "+ mart d.m (a.sql:4)")
	require.NotContains(t, out, "hunter2")

	// What cannot even be read stops a real run before its first change.
	out, err = r.try(apply.Options{})
	require.Error(t, err)
	require.Contains(t, out, "Nothing was changed")
	require.Equal(t, before, r.catalogFiles())
}

func TestPruneRemovesOnlyWhatApplyCreated(t *testing.T) {
	r, prune := newShop(t), apply.Options{Prune: true}
	r.run("CREATE VIEW shop.adopted AS SELECT 1 AS a")
	r.write("more.sql", "CREATE VIEW shop.adopted AS SELECT 2 AS a; CREATE VIEW shop.retaken AS SELECT 1 AS a")
	r.apply(prune)
	r.run("CREATE OR REPLACE VIEW shop.retaken AS SELECT 3 AS a")
	r.run("CREATE VIEW shop.by_hand AS SELECT * FROM shop.totals")
	r.write("more.sql", "")
	r.write("shop.sql", "CREATE VIEW shop.oops AS SELECT absent")
	r.refused(prune, "shop.oops")
	r.write("shop.sql", "-- nothing")
	require.Empty(t, r.apply(apply.Options{Prune: true, Set: "another"}))
	require.Contains(t, r.apply(apply.Options{}), "orphaned: view shop.sold")
	r.stop()
	r.start()
	out, err := r.try(apply.Options{Prune: true, DryRun: true})
	require.Error(t, err)
	require.Contains(t, out, "mart shop.totals: it is no longer declared, but view shop.by_hand uses it")

	r.run("DROP VIEW shop.by_hand")
	require.Contains(t, r.apply(prune), "kept: table shop.orders")
	require.Equal(t, "adopted\norders\nretaken", r.run("SHOW TABLES FROM shop"))
	require.Equal(t, "1", r.run("SELECT COUNT(*) FROM shop.orders"))
	require.Contains(t, r.refusal("SHOW GRANTS FOR ana"), "no such grant")
}

func TestApplyWaitsForAPipelinesTables(t *testing.T) {
	r, broker := newRepository(t), startBroker(t, nil)
	broker.upsert("pg.public.bets", `{"id":1}`, `{"id":1,"stake":5}`)
	broker.upsert("pg.public.teams", `{"id":1}`, `{"id":1,"name":"a","city":"b"}`)
	r.variables["BROKER"] = broker.address
	const platform = `CREATE VIEW raw.stakes AS SELECT stake FROM raw.bets;
CREATE PIPELINE book FROM bus INTO raw WITH (topics = 'pg.public.*');
CREATE TABLE raw.teams (id BIGINT PRIMARY KEY, name TEXT);
CREATE CONNECTION bus TYPE kafka WITH (brokers = '${BROKER}');
`
	r.write("a.sql", platform+"CREATE VIEW raw.a AS SELECT steak FROM raw.bets;\nCREATE VIEW raw.b AS SELECT * FROM raw.bats")
	out, err := r.try(apply.Options{DryRun: true})
	require.Error(t, err)
	require.Regexp(t, `(?s)\+ view raw.stakes.*a.sql:5: failed: .*steak.*a.sql:6: failed: .*nothing that would become it`, out)

	r.write("a.sql", platform)
	r.apply(apply.Options{})
	require.Equal(t, "5", r.run("SELECT * FROM raw.stakes"))

	r.write("b.sql", "CREATE VIEW raw.b AS SELECT * FROM raw.bats")
	out, err = r.try(apply.Options{Wait: time.Millisecond})
	require.Error(t, err)
	require.Contains(t, out, "pipeline book did not create it within 1ms")

	r.write("b.sql", "")
	r.run("ALTER PIPELINE book PAUSE")
	r.write("a.sql", strings.Replace(platform, "'pg.public.*')", "'pg.public.*') TABLE bets WITH (freshness = '30s')", 1))
	out, err = r.try(apply.Options{})
	require.NoError(t, err)
	require.Equal(t, "~ pipeline book (a.sql:2)\n    + TABLE bets: freshness = '30s'\n", withoutSummary(out))
	require.Equal(t, "paused", r.run("SELECT state FROM tarn.pipelines"))

	r.write("a.sql", "")
	require.Contains(t, r.apply(apply.Options{Prune: true}), "- connection bus")
	require.Equal(t, "bets\nteams", r.run("SHOW TABLES FROM raw"))
}

func TestApplyNoticesAChangedSecret(t *testing.T) {
	r, broker := newRepository(t), startSecuredBroker(t, "first-secret", "second-secret")
	r.write("a.sql", "CREATE CONNECTION bus TYPE kafka WITH (brokers = '"+broker+"', sasl = 'plain', user = '${SECRET}', password = '${SECRET}-x')")
	r.variables["SECRET"] = "first-secret"
	r.apply(apply.Options{})
	r.variables["SECRET"] = "second-secret"
	out := r.apply(apply.Options{})
	require.Contains(t, out, "~ password (a secret) differs")
	require.NotContains(t, out+r.log()+r.catalogFiles()+r.run("SELECT * FROM tarn.queries")+r.run("SELECT * FROM tarn.jobs"), "secret-x")
}

// startSecuredBroker returns the address of a broker whose users have their name and "-x" as a password.
func startSecuredBroker(t *testing.T, users ...string) string {
	options := []kfake.Opt{kfake.EnableSASL()}
	for _, user := range users {
		options = append(options, kfake.Superuser("PLAIN", user, user+"-x"))
	}
	return startBroker(t, options).address
}

func TestApplyOfALargePlatformSharesCommits(t *testing.T) {
	views, marts := 500, 6
	if os.Getenv("TARN_SOAK") != "" {
		views, marts = 10_000, 600
	}
	r := newRepository(t)
	var text strings.Builder
	text.WriteString("CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, n INT);")
	for i := range views {
		fmt.Fprintf(&text, "CREATE VIEW v%d AS SELECT id, n + %[1]d AS n FROM t WHERE id > %[1]d;\n", i)
	}
	for i := range marts {
		fmt.Fprintf(&text, "CREATE MART m%d AS SELECT n, COUNT(*) AS c FROM v%[1]d GROUP BY n;\n", i)
	}
	r.write("a.sql", text.String())
	for _, step := range []struct {
		options apply.Options
		want    string
	}{{apply.Options{DryRun: true}, "created"}, {apply.Options{}, "created"}, {apply.Options{}, "unchanged"}} {
		started := time.Now()
		out, err := r.try(step.options)
		require.NoError(t, err)
		require.Contains(t, out, fmt.Sprintf(": %d %s.", views+marts+2, step.want))
		t.Logf("%s in %s", out[len(withoutSummary(out)):len(out)-1], time.Since(started))
	}
	commits, err := filepath.Glob(filepath.Join(r.config.Lake, "_tarn", "catalog", "*.json"))
	require.NoError(t, err)
	require.Less(t, len(commits), views/4+2*marts)
	r.write("a.sql", "")
	started := time.Now()
	out, err := r.try(apply.Options{Prune: true})
	require.NoError(t, err)
	require.Contains(t, out, fmt.Sprintf("%d removed", views+marts))
	t.Logf("%d catalog files; pruned in %s", len(commits), time.Since(started))
}
