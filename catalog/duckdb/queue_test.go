package duckdb_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
)

// heavyAtOnce is what the memory of a test's instance allows.
const heavyAtOnce = 2

// heavy runs a query over a stream, which calls running once it has its turn.
func heavy(ctx context.Context, db *duckdb.DB, running func()) (time.Duration, error) {
	query := db.NewQuery(ctx)
	relation := query.Stream(&batch.Schema{}, duckdb.Scan{}, func() func() (*batch.Batch, error) {
		running()
		return func() (*batch.Batch, error) { return nil, io.EOF }
	})
	_, err := drain(query, "SELECT count(*) FROM "+relation)
	return query.Waited(), err
}

func TestHeavyQueriesQueueAndLightOnesPass(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := open(t, lake), lake.Create("items", laketest.Field("id", batch.Int64))
	many := make([]row, 200_000)
	for i := range many {
		many[i] = row{i}
	}
	snapshot := items.Upsert(many...).Commit().Live()

	var queries sync.WaitGroup
	started, held := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer queries.Wait()
	defer release()
	failures := make(chan error, heavyAtOnce+1)
	run := func(running func()) {
		queries.Go(func() {
			_, err := heavy(t.Context(), db, running)
			failures <- err
		})
	}
	for range heavyAtOnce {
		run(func() { started <- struct{}{}; <-held })
		<-started
	}
	run(func() {})

	require.Equal(t, [][]string{{"5"}}, read(t, db, snapshot, "FROM %s WHERE id = 5", between(snapshot.Schema, 0, 5, 5)))
	_, err := drain(db.NewQuery(t.Context()), "SELECT 1")
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	waited, err := heavy(ctx, db, func() { t.Error("a query ran out of turn") })
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Positive(t, waited)
	require.Empty(t, failures)

	release()
	for range heavyAtOnce + 1 {
		require.NoError(t, <-failures)
	}
}

func TestResultsThatAreNotReadHoldUpNobody(t *testing.T) {
	db := open(t, laketest.InMemory(t))
	var unread []*duckdb.Query
	for range heavyAtOnce + 1 {
		query := db.NewQuery(t.Context())
		defer query.Close()
		query.Stream(&batch.Schema{}, duckdb.Scan{}, nil) // makes it heavy
		require.NoError(t, query.Start("FROM range(1000000000000)"))
		unread = append(unread, query)
	}
	for _, query := range unread {
		_, err := query.Next()
		require.NoError(t, err)
	}
}
