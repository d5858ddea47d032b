package sql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// asNewUser creates an account with some grants, and returns the server as that account sees it.
func (s *testServer) asNewUser(name string, grants ...string) *testServer {
	const password = "long enough, surely"
	s.run(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", name, password))
	for _, grant := range grants {
		s.run("GRANT " + grant + " TO " + name)
	}
	config := mysql.NewConfig()
	config.Addr, config.User, config.Passwd = s.running.MySQLAddr(), name, password
	connector, err := mysql.NewConnector(config)
	require.NoError(s.t, err)
	user := &testServer{t: s.t, db: sql.OpenDB(connector)}
	s.t.Cleanup(func() { require.NoError(s.t, user.db.Close()) })
	return user
}

func TestHistoryAndSystemTablesFollowGrants(t *testing.T) {
	t.Parallel()
	b, s := startBroker(t, nil), startServer(t)
	b.produce("pg.bets", `{"id":3}`, "not json")
	mirror(s, b, "")
	s.run("CREATE TABLE raw.open AS SELECT 1 AS id")
	s.run("CALL savepoint('raw.bets', 'mark')")
	s.run("CALL savepoint('raw.open', 'mark')")
	s.run("CREATE VIEW raw.earlier AS SELECT id FROM raw.bets AS OF 'mark' UNION ALL SELECT id FROM table_changes('raw.bets', 0)")

	reader := s.asNewUser("reader", "SELECT ON raw.open", "SELECT ON raw.earlier", "SELECT, EXECUTE ON tarn.*")
	require.Equal(t, "1\n1", reader.run("SELECT * FROM raw.earlier"))
	require.Equal(t, "1", reader.run("SELECT id FROM raw.open AS OF 'mark' JOIN table_changes('raw.open', 0) c USING (id)"))
	for _, statement := range []string{
		"SELECT * FROM raw.bets AS OF 1",
		"SELECT * FROM raw.bets AS OF 99",
		"SELECT * FROM raw.nothing AS OF 1",
		"SELECT * FROM table_changes('raw.bets', 0)",
		"SELECT * FROM raw.earlier, raw.bets AS OF 'mark'",
		"SELECT (SELECT MAX(stake) FROM table_changes('RAW.Bets', 0, 1)) FROM raw.earlier",
		"WITH c AS (SELECT * FROM raw.bets AS OF table_changes(0)) SELECT * FROM c",
		"CALL savepoint('raw.open', 'mine')",
		"CALL drop_savepoint('raw.open', 'mark')",
		"CALL restore('raw.open', 0)",
		"CALL compact('raw.open')",
		"CALL vacuum('raw.nothing', '0s')",
	} {
		require.Contains(t, reader.refusal(statement), "1142", statement)
	}
	for _, statement := range []string{"SHOW PIPELINES", "SHOW CONNECTIONS", "ALTER PIPELINE feed PAUSE", "DROP CONNECTION bus"} {
		require.Contains(t, reader.refusal(statement), "SUPER", statement)
	}
	require.Empty(t, reader.run("CALL sync('feed')"))
	for name, want := range map[string]string{
		"table_name FROM tarn.tables": "open", "table_name FROM tarn.timeline": "open", "table_name FROM tarn.savepoints": "open",
		"target FROM tarn.jobs": "raw.open", "name FROM tarn.pipelines": "", "table_name FROM tarn.pipeline_tables": "", "table_name FROM tarn.rejects": "",
	} {
		require.Equal(t, want, reader.run("SELECT DISTINCT "+name), name)
		require.NotEqual(t, want, s.run("SELECT DISTINCT "+name), name)
	}

	owner := s.asNewUser("keeper", "SELECT, INSERT, DELETE, ALTER ON raw.*", "SELECT, EXECUTE ON tarn.*")
	owner.run("CALL restore('raw.open', 'mark')")
	require.Contains(t, owner.refusal("CALL restore('raw.bets', 'mark')"), "SUPER")
	require.Equal(t, "feed", owner.run("SELECT name FROM tarn.pipelines"))
}

func TestPreparedStatementsNameVersions(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for _, statement := range []string{
		"CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY)", "INSERT INTO d.t VALUES (1)", "INSERT INTO d.t VALUES (2)",
		"ALTER TABLE d.t ADD COLUMN note TEXT",
	} {
		s.run(statement)
	}
	const name = `it's "one"; \ --`
	_, err := s.db.ExecContext(t.Context(), "CALL savepoint(?, ?, ?)", "d.t", name, 1)
	require.NoError(t, err)
	prepared, err := s.db.PrepareContext(t.Context(), "SELECT ?, t.*, (SELECT COUNT(*) FROM table_changes('d.t', ?, ?)) FROM d.t AS OF ? ORDER BY id DESC LIMIT 1")
	require.NoError(t, err)
	defer func() { require.NoError(t, prepared.Close()) }()
	for point, want := range map[any]string{1: "x 1 1", name: "x 1 1", "2": "x 2 2", "2999-01-01 00:00:00": "x 2  2"} {
		cells := make([]sql.NullString, strings.Count(want, " ")+1)
		var into []any
		var got []string
		for i := range cells {
			into = append(into, &cells[i])
		}
		require.NoError(t, prepared.QueryRowContext(t.Context(), "x", 0, point, point).Scan(into...), point)
		for _, cell := range cells {
			got = append(got, cell.String)
		}
		require.Equal(t, want, strings.Join(got, " "), point)
	}

	s.run("ALTER TABLE d.t RENAME COLUMN id TO number")
	for _, text := range []string{"SELECT id FROM d.t AS OF 1 WHERE id = ?", "SELECT id FROM d.t AS OF ?"} {
		var id int
		require.NoError(t, s.db.QueryRowContext(t.Context(), text, 1).Scan(&id), text)
		require.Equal(t, 1, id, text)
	}
}

func TestStatementsBesideAPipelineLoseNoneOfItsRows(t *testing.T) {
	t.Parallel()
	b, s := startBroker(t, nil), startServer(t)
	mirror(s, b, "")
	addBet(b, 2)
	s.await("SELECT COUNT(*) FROM raw.bets", "2")
	require.Equal(t, "1", s.run("SELECT COUNT(*) FROM raw.bets AS OF '2999-01-01'"), "history has only commits")
	s.run("CALL savepoint('raw.bets', 'two')")
	require.Equal(t, "2", s.run("SELECT COUNT(*) FROM raw.bets AS OF 'two'"))

	for id := 3; id <= 8; id++ {
		addBet(b, id)
		s.run(fmt.Sprintf("INSERT INTO raw.bets VALUES (%d, 0)", -id))
		require.Contains(t, s.refusal("INSERT INTO raw.bets VALUES (100, 0), (1, 0)"), "Duplicate")
	}
	s.await("SELECT COUNT(*), SUM(id) FROM raw.bets", "14 | 3")
	s.run("CALL sync('feed')")
	require.Equal(t, "insert | 14", s.run("SELECT _change_type, COUNT(*) FROM table_changes('raw.bets', 0) GROUP BY 1"))
}
