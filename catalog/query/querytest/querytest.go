// Package querytest starts engines for tests.
package querytest

import (
	"io"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
)

// Password is root's password.
const Password = "test-password"

// Slow is a SELECT that runs for longer than any test, without returning a row.
const Slow = "WITH d AS (SELECT LENGTH(word) AS n FROM information_schema.keywords) " +
	"SELECT SUM(a.n * b.n + c.n * e.n + f.n) FROM d a, d b, d c, d e, d f"

// NewEngine returns an engine over a lake, which logs everything to log.
func NewEngine(t testing.TB, lake *laketest.Lake, log io.Writer) *query.Engine {
	engine, err := query.New(query.Config{
		Catalog: lake.Catalog, Files: lake.Files, MemoryBytes: 512 << 20, SpillDir: t.TempDir(), RootPassword: Password,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	return engine
}
