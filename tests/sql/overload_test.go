package sql_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadQueriesStopNeitherTheServerNorIngest(t *testing.T) {
	b, s := startBroker(t, nil), newServer(t)
	s.config.Memory = 512 << 20
	mirror(s.start(), b, "")
	s.run("CREATE TABLE raw.n AS WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 1000) SELECT i, REPEAT(MD5(i), 8) AS s FROM r")

	const endless = "SELECT SUM(a.i * b.i % (c.i + d.i)) FROM raw.n a, raw.n b, raw.n c, raw.n d"
	ctx, hangUp := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer hangUp()
	for range 3 { // one more than may run at once
		clients.Go(func() {
			if _, err := queryLines(ctx, s.db, endless); ctx.Err() == nil {
				t.Errorf("the cross join ended by itself: %v", err)
			}
		})
	}
	running := fmt.Sprintf("SELECT COUNT(*) FROM information_schema.processlist WHERE info = '%s'", endless)
	s.await(running, "3")
	addBet(b, 2)
	s.await("SELECT COUNT(*) FROM raw.bets", "2")
	hangUp()
	s.await(running, "0")

	for i, greedy := range []string{
		"SELECT LENGTH(GROUP_CONCAT(a.s)) FROM raw.n a, raw.n b, raw.n c",
		"SELECT MEDIAN(a.i + b.i + c.i) FROM raw.n a, raw.n b, raw.n c",
	} {
		addBet(b, 3+i)
		require.Contains(t, s.refusal(greedy), "3170")
	}
	// The sort holds 200 MB, and queries have 128.
	require.Equal(t, "1", s.run("SELECT x = (SELECT CONCAT(LEFT(MAX(s), 99), LEFT(MAX(s), 99)) FROM raw.n) FROM "+
		"(SELECT CONCAT(LEFT(a.s, 99), LEFT(b.s, 99)) AS x FROM raw.n a, raw.n b ORDER BY x LIMIT 1000000 OFFSET 999999) sorted"))
	s.await("SELECT COUNT(*) FROM raw.bets", "4")
}

func TestOneLongValueInEveryRow(t *testing.T) {
	s := startServer(t)
	const from = " FROM (WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 100) SELECT i FROM r) n, " +
		"(SELECT CONCAT(REPEAT('x', 300000), ',7,90') AS list) l"
	require.Equal(t, "277", s.run("SELECT SUM(SIGN(FIND_IN_SET(i, list)) * (i + 90))"+from))
	lines, err := queryLines(t.Context(), s.db, "SELECT NULLIF(i, 50), list"+from+" ORDER BY i")
	require.NoError(t, err)
	require.Equal(t, 101, len(lines))
	for i, line := range lines[1:] {
		number, list, _ := strings.Cut(line, " | ")
		require.Equal(t, map[bool]string{false: fmt.Sprint(i + 1), true: "NULL"}[i == 49], number)
		require.Equal(t, 300005, len(list))
	}
}
