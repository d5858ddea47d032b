package web_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/query/querytest"
)

func TestConsole(t *testing.T) {
	c, _ := onEngine(t)
	root := c.as("root")
	require.Equal(t, [][]any{{"9007199254740993", "1.50", nil, "", "<b>", `\xff\x00é`, "2027-01-02"}},
		root.run("SELECT 9007199254740993, 1.50, NULL, '', '<b>', X'FF00C3A9', DATE '2027-01-02'"))

	done := root.try("CREATE DATABASE d; USE d; CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2), (3); SELEC; DROP TABLE t")
	require.Len(t, done.Results, 5, "a script stops at its first failure")
	require.Equal(t, 3, done.Results[3].Affected)
	require.Contains(t, done.Results[4].Error, "syntax")
	require.Equal(t, "d", done.Database)

	for limit, truncated := range map[int]bool{2: true, 3: false} {
		found := decode[outcome](t, root.submit(script{"sql": "SELECT * FROM t", "database": "d", "rows": limit})).Results[0]
		require.Len(t, found.Rows, limit)
		require.Equal(t, truncated, found.Truncated)
	}
	large := root.try("SELECT REPEAT('x', 12000000) FROM d.t").Results[0]
	require.True(t, large.Truncated)
	require.Equal(t, 2, len(large.Rows))

	require.True(t, root.try("BEGIN; SELECT * FROM d.t").LeftOpen)
	single := decode[outcome](t, root.submit(script{"sql": "SELECT 1; DROP TABLE d.t", "single": true, "rows": 1}))
	require.Contains(t, single.Results[0].Error, "more than one statement")
	require.Equal(t, [][]any{{"3"}}, root.run("SELECT COUNT(*) FROM d.t"))

	for _, refused := range []script{
		{"sql": "SELECT 1", "rows": 10_001}, {"sql": strings.Repeat("SELECT 1;", 101), "rows": 1}, {"sql": 1}, {"sql": "SELECT 1", "rows": 1, "database": "absent"},
	} {
		require.Equal(t, http.StatusBadRequest, root.submit(refused).Code)
	}
}

func TestLeavingCancelsAStatement(t *testing.T) {
	root := onServer(t).as("root")
	ctx, leave := context.WithCancel(t.Context())
	slow := root.request(http.MethodPost, "/page/sql", script{"sql": querytest.Slow, "rows": 1}).WithContext(ctx)
	go root.send(slow)
	awaitSessions := func(count int) {
		require.Eventually(t, func() bool { return len(root.run("SHOW PROCESSLIST")) == count }, time.Minute, 20*time.Millisecond)
	}
	awaitSessions(2)
	leave()
	awaitSessions(1)
}

func TestOnePortTakesPlainHTTPAndTLS(t *testing.T) {
	c := onServer(t)
	address := strings.TrimPrefix(c.origin, "http://")
	silent, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer func() { _ = silent.Close() }()

	// The generated certificate has no authority behind it.
	browser := &http.Client{Timeout: 8 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer browser.CloseIdleConnections()
	for _, scheme := range []string{"http", "https"} {
		answer, err := browser.Post(scheme+"://"+address+"/page/session", "application/json", strings.NewReader(`{"user": "root", "password": "`+password+`"}`))
		require.NoError(t, err)
		require.NoError(t, answer.Body.Close())
		require.Equal(t, http.StatusOK, answer.StatusCode)
		require.Equal(t, scheme == "https", answer.Cookies()[0].Secure)
	}
}

type tablePage struct {
	Freshness, Size, Schema, Jobs result
	Actions                       []struct{ Label, SQL string }
}

func (p tablePage) labels() (labels []string) {
	for _, action := range p.Actions {
		labels = append(labels, action.Label)
	}
	return labels
}

func tablePath(database, name string) string { return "/page/table?" + tableQuery(database, name) }

func tableQuery(database, name string) string {
	return url.Values{"database": {database}, "name": {name}}.Encode()
}

func TestEveryPathKeepsToGrants(t *testing.T) {
	c := onServer(t)
	root := c.as("root")
	root.run(`CREATE DATABASE sales; CREATE DATABASE secret; CREATE TABLE sales.t (id INT PRIMARY KEY); CREATE TABLE secret.t (id INT);
		CREATE MART sales.m AS SELECT COUNT(*) AS n FROM secret.t; CREATE MART secret.m AS SELECT id FROM sales.t;` +
		createUser("ann") + "; GRANT SELECT ON sales.* TO ann")
	ann := c.as("ann")
	require.Contains(t, decode[struct{ Tables result }](t, ann.get("/page/overview")).Tables.Error, "denied")
	require.Equal(t, http.StatusForbidden, c.getAs("ann", password, "/api/v1/freshness").Code)
	require.Equal(t, http.StatusForbidden, c.getAs("ann", password, "/debug/pprof/").Code)
	require.Contains(t, ann.try("SELECT * FROM secret.t").Results[0].Error, "denied")

	root.run("GRANT SELECT ON tarn.* TO ann")
	for _, path := range []string{"/page/overview", "/page/lineage", "/page/marts", "/api/v1/freshness", "/metrics"} {
		require.Contains(t, root.getAs("root", password, path).Body.String(), "secret", path)
		seen := ann.getAs("ann", password, path).Body.String()
		require.Contains(t, seen, `"sales"`, path)
		require.NotContains(t, seen, "secret", path)
	}
	require.Empty(t, root.run("SELECT * FROM tarn.queries WHERE user = 'ann' AND statement LIKE '%tarn.%'"), "an open page does not flood the log")
	hidden, absent := ann.get(tablePath("secret", "t")), ann.get(tablePath("secret", "absent"))
	require.Equal(t, http.StatusNotFound, hidden.Code)
	require.Equal(t, http.StatusNotFound, ann.get("/page/commits?"+tableQuery("secret", "t")).Code)
	require.Equal(t, absent.Body.String(), hidden.Body.String())
	require.Empty(t, decode[tablePage](t, ann.get(tablePath("sales", "m"))).Actions)

	report := decode[struct {
		Counts map[string]int
		Tables []struct {
			Name string   `json:"table_name"`
			Rate *float64 `json:"changes_per_second"`
		}
	}](t, c.getAs("ann", password, "/api/v1/freshness"))
	require.Len(t, report.Counts, 6)
	require.Equal(t, 2, report.Counts["fresh"]+report.Counts["idle"])
	require.Equal(t, "m", report.Tables[0].Name)
	require.NotNil(t, report.Tables[0].Rate)
}

func TestTablePageTakesAnyName(t *testing.T) {
	const name, quoted = "a'b\\.`c", "`a'b\\.``c`"
	root := onServer(t).as("root")
	root.run("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1); CREATE MART d." + quoted + " AS SELECT id FROM d.t")
	page := func() tablePage { return decode[tablePage](t, root.get(tablePath("d", name))) }

	shown, commits := page(), decode[struct{ Timeline, Rejects result }](t, root.get("/page/commits?"+tableQuery("d", name)))
	for _, part := range []result{shown.Freshness, shown.Size, shown.Schema, commits.Timeline} {
		require.NotEmpty(t, part.Rows, part.Error)
	}
	require.Empty(t, commits.Rejects.Error+shown.Jobs.Error)
	require.Equal(t, []string{"Pause", "Refresh"}, shown.labels())
	root.run(shown.Actions[1].SQL)
	root.run(shown.Actions[0].SQL)
	require.Equal(t, []string{"Resume", "Refresh"}, page().labels())
}
