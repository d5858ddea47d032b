package duckdb

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"tarn/storage/guard"
	"tarn/storage/table"
	"tarn/storage/volume"
)

// Caching says when caches are used. Tests compare the answers under each.
type Caching string

// The kinds of Caching.
const (
	CacheAuto  Caching = ""
	CacheNever Caching = "never"
	// CacheAlways has a query wait until the copy of each table that it reads is current.
	CacheAlways Caching = "always"
	// CacheRandom is CacheAlways that now and then leaves a copy behind, or drops it.
	CacheRandom Caching = "random"
)

// Copies says how tables in regular use are copied into DuckDB's own storage, which it reads about twice as fast as Parquet.
type Copies struct {
	// Bytes bounds their files together. Zero means that there are none.
	Bytes   int64
	Caching Caching
	Logger  *slog.Logger
	// Lacking returns how many bytes a folder's volume is short of. Nil means volume.Lacking.
	Lacking func(folder string) int64
}

// CopyOf lets a scan use the copy of a table, and counts towards making one.
type CopyOf struct {
	// ID is the table's, for all its life.
	ID string
	// Pin returns the table as it is then.
	Pin func(context.Context) (snapshot *table.Snapshot, release func(), err error)
}

// copies knows how each table is used, and owns the copies.
type copies struct {
	db     *DB
	config Copies
	folder string
	// unpackedBytes is how large the copies may be together while new ones are left unpacked.
	unpackedBytes int64
	wake          guard.Signal
	stop          context.CancelFunc
	keeper        sync.WaitGroup
	// working is held by whoever writes a copy.
	working sync.Mutex

	mu     sync.Mutex
	tables map[string]*tableUse
	// lastRead is when a query last asked for a copy, and cancelWork ends the writing under way.
	lastRead   time.Time
	cancelWork context.CancelFunc
	// dropping counts the calls of DropCopies under way, during which no writing starts.
	dropping int
}

// tableUse is guarded by copies.mu.
type tableUse struct {
	CopyOf
	name    string
	columns map[int32]bool // the fields that queries have read
	rows    int64
	read    time.Time
	// unserved counts the rows that queries have read, since wanted, while the copy was missing or behind.
	unserved int64
	wanted   time.Time
	// wasted counts the rows that queries have scanned in the copy and not used, as the table had lost them.
	wasted int64
	// resting is when the copy may next be written.
	resting time.Time
	copy    *tableCopy
	bytes   int64
}

func startCopies(db *DB, config Copies, folder string, memoryBytes int64) *copies {
	if config.Bytes == 0 {
		config.Caching = CacheNever
	}
	if config.Lacking == nil {
		config.Lacking = volume.Lacking
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &copies{db: db, config: config, folder: folder, wake: guard.NewSignal(), stop: stop, tables: map[string]*tableUse{}, cancelWork: func() {}}
	c.unpackedBytes = min(memoryBytes, config.Bytes) / 2
	c.keeper.Go(func() { c.keep(ctx) })
	return c
}

// note records a scan's reading of a table.
func (c *copies) note(ctx context.Context, snapshot *table.Snapshot, scan Scan) *tableUse {
	c.mu.Lock()
	use := c.tables[scan.Copy.ID]
	if use == nil {
		use = &tableUse{CopyOf: *scan.Copy, columns: map[int32]bool{}}
		c.tables[use.ID] = use
		c.wake.Send()
	}
	c.lastRead = time.Now()
	use.name, use.rows, use.read = scan.Table, snapshot.Rows(), c.lastRead
	for _, at := range scan.Columns {
		use.columns[snapshot.Schema.Fields[at].ID] = true
	}
	c.mu.Unlock()

	switch chance := rand.IntN(8); {
	case c.config.Caching == CacheAlways, c.config.Caching == CacheRandom && chance < 2:
		c.update(ctx, use)
	case c.config.Caching == CacheRandom && chance == 2:
		c.drop(use)
	}
	return use
}

// want records how many rows a query read which a current copy would have served, and how many a fresh one would have spared it.
func (c *copies) want(use *tableUse, unserved, wasted int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := use.isWorthWriting()
	use.unserved, use.wasted = use.unserved+unserved, use.wasted+wasted
	if !was && use.isWorthWriting() {
		use.wanted = time.Now()
		c.wake.Send()
	}
}

// hold returns a table's copy, if it has a sound one, for letGo.
func (c *copies) hold(use *tableUse) *tableCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if use.copy == nil || use.copy.damaged.Load() {
		return nil
	}
	use.copy.users.Add(1)
	return use.copy
}

func (c *copies) letGo(held *tableCopy) {
	if held == nil || held.users.Add(-1) > 0 {
		return
	}
	q := c.db.NewQuery(context.Background())
	defer q.Close()
	_ = q.execute("DETACH DATABASE IF EXISTS " + held.name) // it is detached even if its last checkpoint fails
	if err := os.RemoveAll(c.folderOf(held)); err != nil {
		c.config.Logger.Warn("a cached copy could not be deleted", "error", err)
	}
}

func (c *copies) distrust(held *tableCopy) {
	if !held.damaged.Swap(true) {
		c.config.Logger.Warn("a cached copy could not be read, and is dropped", "file", c.fileOf(held))
	}
	c.wake.Send()
}

// replace gives a table another copy, or none, and takes over the caller's hold on it.
func (c *copies) replace(use *tableUse, next *tableCopy) {
	c.mu.Lock()
	old := use.copy
	if use.copy, use.bytes = next, 0; next != old {
		use.wasted = 0
	}
	c.mu.Unlock()
	c.letGo(old)
}

func (c *copies) drop(use *tableUse) { c.replace(use, nil) }

// DropCopies deletes every copy's file. Queries that are reading one still finish.
func (db *DB) DropCopies() error {
	c := db.copies
	c.mu.Lock()
	c.dropping++
	c.cancelWork()
	c.mu.Unlock()
	c.working.Lock()
	defer c.working.Unlock()
	c.mu.Lock()
	c.dropping--
	c.mu.Unlock()
	for _, use := range c.uses() {
		c.drop(use)
	}
	return errors.Join(os.RemoveAll(c.folder), os.MkdirAll(c.folder, 0o700))
}
