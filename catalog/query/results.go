package query

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"weak"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	resultCacheVariable = "tarn_result_cache"
	// Results take one part in resultsShare of the queries' memory, and one result one part in resultShare of that.
	resultsShare, resultShare = 16, 8
	// columnBytes is what a column of a kept result costs beside its cells.
	columnBytes = 256
)

// resultCache keeps the rows of recent queries, and their bindings. It knows nothing of grants: a statement
// learns a result's key only from a binding, which checks them.
type resultCache struct {
	limit int

	mu      sync.Mutex
	entries *simplelru.LRU[string, *cachedResult]
	bytes   int
	// era counts the times that it was emptied, so that a query which ran through one adds nothing.
	era int
}

// cachedResult has rows or a binding.
type cachedResult struct {
	// snapshots are weak, as a table's tail can be large.
	snapshots  []weak.Pointer[table.Snapshot]
	rows       *batch.Batch
	binding    *binding
	bytes, era int
}

func newResultCache(memoryBytes int64) *resultCache {
	c := &resultCache{limit: int(memoryBytes / resultsShare)}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone *cachedResult) { c.bytes -= gone.bytes }) // the size is valid
	return c
}

// find returns the entry for a key over the same snapshots, or else an empty one to fill and add.
func (c *resultCache) find(key string, snapshots []weak.Pointer[table.Snapshot]) (entry *cachedResult, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, ok := c.entries.Get(key); ok && slices.Equal(entry.snapshots, snapshots) {
		return entry, true
	}
	return &cachedResult{snapshots: snapshots, era: c.era}, false
}

// binding returns the entry that holds a binding, or nil.
func (c *resultCache) binding(key string) *cachedResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, ok := c.entries.Get(key); ok && entry.binding != nil {
		return entry
	}
	return nil
}

func (c *resultCache) add(key string, entry *cachedResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.era != c.era {
		return
	}
	c.entries.Remove(key)
	c.entries.Add(key, entry)
	for c.bytes += entry.bytes; c.bytes > c.limit; {
		c.entries.RemoveOldest()
	}
}

func (c *resultCache) empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
	c.era++
}

// filling passes on a query's rows, and adds them to the cache after the last, unless they are too many.
func (c *resultCache) filling(key string, entry *cachedResult, next func() (*batch.Batch, error)) func() (*batch.Batch, error) {
	entry.bytes = len(key) + columnBytes
	return func() (*batch.Batch, error) {
		rows, err := next()
		switch {
		case entry == nil:
		case errors.Is(err, io.EOF):
			c.add(key, entry)
			entry = nil
		case err != nil:
			entry = nil
		default:
			if entry.bytes += rows.Size() + columnBytes*len(rows.Columns); entry.bytes > c.limit/resultShare {
				entry = nil
			} else {
				entry.append(rows)
			}
		}
		return rows, err
	}
}

func (r *cachedResult) append(rows *batch.Batch) {
	if r.rows == nil {
		r.rows = batch.New(rows.Schema)
	}
	for i := range rows.Columns {
		r.rows.Columns[i].AppendRange(&rows.Columns[i], 0, rows.Len())
	}
}

// replay gives rows, if there are any, as a query would.
func replay(rows *batch.Batch) func() (*batch.Batch, error) {
	return func() (given *batch.Batch, err error) {
		if given, rows = rows, nil; given == nil || given.Len() == 0 {
			return nil, io.EOF
		}
		return given.View(), nil
	}
}

// resultKey returns what decides a pinned query's rows. The printed query has every setting and variable that
// it depends on folded into it. ok is false if they could differ another time, or the client wants them afresh.
func (r *statement) resultKey(query *plan.Query) (key string, tables []*lakeTable, ok bool) {
	if query.Varies || !r.keepsResults() || r.sparkFor(query) != "" {
		return "", nil, false
	}
	var text strings.Builder
	text.WriteString(query.Shape)
	for _, scan := range query.Scans {
		lake, ok := scan.Table.(*lakeTable)
		if !ok {
			return "", nil, false
		}
		fmt.Fprintf(&text, "\x00%s", lake.def.ID)
		tables = append(tables, lake)
	}
	return text.String(), tables, true
}

func (r *statement) keepsResults() bool {
	return r.engine.caching != duckdb.CacheNever && r.session.variable(resultCacheVariable) != int8(0)
}

func (r *statement) weakSnapshots(tables []*lakeTable) (snapshots []weak.Pointer[table.Snapshot]) {
	for _, lake := range tables {
		snapshots = append(snapshots, weak.Make(r.tables.snapshotOf(lake)))
	}
	return snapshots
}

func refusesCache(tree ast.SelectStatement) bool {
	switch tree := tree.(type) {
	case *ast.Select:
		return tree.QueryOpts.SQLNoCache
	case *ast.SetOp:
		return refusesCache(tree.Left)
	case *ast.ParenSelect:
		return refusesCache(tree.Select)
	}
	return false
}

// DropCaches forgets every result and deletes every table's copy.
func (e *Engine) DropCaches() error {
	e.results.empty()
	return e.duck.DropCopies()
}
