package client

import (
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
	"tarn/catalog/query/querytest"
	"tarn/server/mysql"
	"tarn/storage/batch"
)

func TestTheTargetOfALongStatement(t *testing.T) {
	for statement, want := range map[string]string{
		"call tarn.backfill('raw.`bets`', 'id > 1')":           "raw.bets",
		"CREATE MART IF NOT EXISTS a.`b c` AS SELECT 'x'":      "a.b c",
		"CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT mart": "m",
		"SELECT 'raw.bets'": "",
	} {
		require.Equal(t, want, jobTarget(statement))
	}
}

func TestALongCallShowsItsProgressAndWipesIt(t *testing.T) {
	engine, released := querytest.NewEngine(t, laketest.InMemory(t), t.Output()), make(chan struct{})
	jobs := &batch.Schema{}
	for at, name := range []string{"id", "kind", "target", "state", "progress"} {
		jobs.Fields = append(jobs.Fields, batch.Field{ID: int32(at + 1), Name: name, Type: batch.Of(batch.String)})
	}
	engine.RegisterSystemTable("jobs", jobs, func(context.Context) (*batch.Batch, error) {
		rows := batch.New(jobs)
		for at, cell := range []string{"1", "backfill", "raw.bets", "running", "3 of 8\x1b ranges"} {
			rows.Columns[at].AppendString(cell)
		}
		return rows, nil
	})
	engine.RegisterProcedure("backfill", 1, 1, func(ctx context.Context, _ query.Caller, _ []string) (*batch.Batch, error) {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return nil, ctx.Err()
	})
	server, err := mysql.Listen(mysql.Config{Address: "127.0.0.1:0", Engine: engine, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	go func() { _ = server.Serve() }()
	defer func() { require.NoError(t, server.Close()) }()
	c, err := open(t.Context(), "mysql://root:"+querytest.Password+"@"+server.Addr().String(), io.Discard)
	require.NoError(t, err)
	defer c.close()
	seen, screen, err := os.Pipe()
	require.NoError(t, err)
	c.screen = screen
	outcome := make(chan error, 1)
	go func() {
		outcome <- c.run(t.Context(), "CALL backfill('Bets')")
		_ = screen.Close() // which ends the reading below
	}()
	first := make([]byte, 256)
	count, err := seen.Read(first)
	require.NoError(t, err)
	close(released)
	require.Contains(t, string(first[:count]), `backfill raw.bets: 3 of 8\x1b ranges`)
	rest, err := io.ReadAll(seen)
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(rest), clearLine))
	require.NoError(t, <-outcome)
}
