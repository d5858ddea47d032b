package pipeline_test

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// costs are what a server holds, and what it asks for in a quiet spell.
type costs struct {
	goroutines, files                       int
	budget, lakeRequests, partitionsFetched int64
}

func (w *world) idleCosts(partitionsFetched *atomic.Int64) costs {
	for _, def := range w.catalog.AllTables() {
		w.table(def.Name).Rest()
	}
	time.Sleep(time.Second) // for the last fetch to name its lanes
	requests, fetched := w.requests.Load(), partitionsFetched.Load()
	c := costs{goroutines: runtime.NumGoroutine()}
	for range 25 { // longer than the time between two looks for new topics
		time.Sleep(100 * time.Millisecond)
		c.goroutines = min(c.goroutines, runtime.NumGoroutine())
	}
	files, err := os.ReadDir("/dev/fd")
	require.NoError(w.t, err)
	c.files, c.budget = len(files), w.budget.Used()
	c.lakeRequests, c.partitionsFetched = w.requests.Load()-requests, partitionsFetched.Load()-fetched
	return c
}

func TestIdleTablesCostNothing(t *testing.T) {
	w := newLoneWorld(t)
	var partitionsFetched atomic.Int64
	w.answer(kmsg.Fetch, func(request kmsg.Request) kmsg.Response {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			partitionsFetched.Add(int64(len(topic.Partitions)))
		}
		return nil
	})
	w.put(mirror(nil))
	growTo := func(from, tables int) costs {
		var records []*kgo.Record
		for i := from; i < tables; i++ {
			topic := fmt.Sprint("pg.public.t", i)
			w.topic(topic, 1)
			records = append(records, record(topic, 0, upsert(i, "a", 10)))
		}
		w.send(records...)
		require.Len(t, w.sync(), tables)
		return w.idleCosts(&partitionsFetched)
	}
	few, many := growTo(0, 10), growTo(10, 1000)
	t.Logf("10 tables: %+v; 1,000 tables: %+v", few, many)
	const slack = 3 // the broker and the producer are in this process too
	require.LessOrEqual(t, many.goroutines, few.goroutines+slack)
	require.LessOrEqual(t, many.files, few.files+slack)
	require.Zero(t, many.budget)
	require.Zero(t, many.lakeRequests)
	require.Zero(t, many.partitionsFetched)

	w.produce("pg.public.t500", upsert(500, "b", 20))
	w.shows("t500", "500 b")
}
