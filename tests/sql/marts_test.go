package sql_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMartsFollowAStreamAndAlertOnAFailedCheck(t *testing.T) {
	t.Parallel()
	s, b, _ := monitored(t, "commit_interval = '100ms'")
	s.run("CREATE MART raw.ids WITH (expect = 'id < 100') AS SELECT id FROM raw.a")
	s.run("CREATE MATERIALIZED VIEW raw.total AS SELECT SUM(id) AS total FROM raw.ids")
	require.Equal(t, "topic | pg.public.a | a | feed\ntable | a | ids | NULL\nmart | ids | total | NULL",
		s.run("SELECT from_kind, from_name, to_name, pipeline FROM tarn.lineage WHERE to_name NOT IN ('b', 'c') ORDER BY to_name"))
	addToEach(b, 2)
	s.await("SELECT total FROM raw.total", "3")

	addToEach(b, 100)
	s.await("SELECT table_name FROM tarn.freshness WHERE reason LIKE '%id < 100%' ORDER BY 1", "ids\ntotal")
	s.await("SELECT COUNT(*) > 0 FROM tarn.alerts WHERE resolved_at IS NULL AND CONCAT(summary, detail) LIKE '%id < 100%'", "1")
	require.Equal(t, "3", s.run("SELECT total FROM raw.total"))

	s.run("ALTER MART raw.ids SET (expect = DEFAULT)")
	s.await("SELECT total FROM raw.total", "103")
	s.await(unhealthy, "")
}
