package duckdb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// A copy is made once queries have read its table this many times over.
	readsBeforeCopy = 3
	// Making one takes about as long as this many scans of it, so it is made afresh once dead rows have cost as much.
	scansPerCopy = 64
	// Making one waits for a lull in the queries, but not for ever.
	lull, lullWaitMax = 2 * time.Second, 30 * time.Second
	// A copy rests between changes for restShare times as long as the last took, so that a busy table takes little CPU.
	restShare, restMin = 10, time.Second
	// coldAfter is how long a table goes unread before its copy and its count are dropped, and how long a failure is not tried again.
	coldAfter = time.Hour
	// slackSlots is how many files may come and go before their empty slots alone make a copy worth making afresh.
	slackSlots = 4096
	// spaceCheck is how often the volume is looked at, as others fill it too.
	spaceCheck = time.Second
)

var errNoRoomForCopy = errors.New("the state folder's disk is nearly full")

func (u *tableUse) isWorthWriting() bool {
	return u.isWasteful() || u.unserved > 0 && (u.copy != nil || u.unserved >= readsBeforeCopy*u.rows)
}

func (u *tableUse) isWasteful() bool { return u.wasted > scansPerCopy*u.rows }

// keep writes and drops copies until ctx ends. It has no timer while no table has been read.
func (c *copies) keep(ctx context.Context) {
	for ctx.Err() == nil {
		var later <-chan time.Time
		if use, due := c.nextDue(); use != nil && time.Until(due) <= 0 {
			c.tend(ctx, use)
			continue
		} else if use != nil {
			later = time.After(min(time.Until(due), spaceCheck))
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-later:
			c.giveWay()
		}
	}
}

func (c *copies) nextDue() (first *tableUse, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, use := range c.tables {
		if due := c.dueOf(use); first == nil || due.Before(at) {
			first, at = use, due
		}
	}
	return first, at
}

func (c *copies) dueOf(use *tableUse) time.Time {
	cold := use.read.Add(coldAfter)
	switch {
	case use.copy != nil && use.copy.damaged.Load():
		return time.Time{}
	case !use.isWorthWriting() || c.config.Caching != CacheAuto:
		return cold
	}
	start := use.wanted
	if use.copy == nil || len(use.copy.columns) < len(use.columns) {
		start = slices.MinFunc([]time.Time{c.lastRead.Add(lull), use.wanted.Add(lullWaitMax)}, time.Time.Compare)
	}
	return slices.MinFunc([]time.Time{cold, slices.MaxFunc([]time.Time{start, use.resting}, time.Time.Compare)}, time.Time.Compare)
}

func (c *copies) tend(ctx context.Context, use *tableUse) {
	c.mu.Lock()
	cold, damaged := time.Since(use.read) >= coldAfter, use.copy != nil && use.copy.damaged.Load()
	if cold {
		delete(c.tables, use.ID)
	}
	c.mu.Unlock()
	if cold || damaged {
		c.drop(use)
	} else {
		c.update(ctx, use)
	}
}

// update makes a table's copy current. A failure costs only the copy.
func (c *copies) update(ctx context.Context, use *tableUse) {
	c.working.Lock()
	defer c.working.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.mu.Lock()
	if c.cancelWork = cancel; c.dropping > 0 {
		cancel()
	}
	c.mu.Unlock()

	start := time.Now()
	written, err := c.write(ctx, use)
	bytes, rest := int64(0), max(restMin, restShare*time.Since(start))
	if err == nil {
		bytes = c.bytesOf(written)
	} else {
		c.letGo(written)
		written = nil
	}
	c.replace(use, written)

	c.mu.Lock()
	if err != nil && ctx.Err() == nil {
		rest = coldAfter
		c.config.Logger.Warn("a table is read from its files, as no cached copy could be made", "table", use.name, "error", err)
	}
	use.bytes, use.unserved, use.resting = bytes, 0, time.Now().Add(rest)
	c.mu.Unlock()
	c.makeRoom(0)
}

// write returns a held copy that is current: the table's own, or a new one if that lacks columns or has too many dead rows.
func (c *copies) write(ctx context.Context, use *tableUse) (*tableCopy, error) {
	if c.giveWay() {
		return nil, errNoRoomForCopy
	}
	snapshot, release, err := use.Pin(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	c.mu.Lock()
	wanted := positionsOf(snapshot.Schema, slices.Collect(maps.Keys(use.columns)))
	clear(use.columns) // of those that have been dropped
	for _, at := range wanted {
		use.columns[snapshot.Schema.Fields[at].ID] = true
	}
	wasteful := use.isWasteful()
	var others int64
	for _, other := range c.tables {
		if other != use {
			others += other.bytes
		}
	}
	c.mu.Unlock()

	spare := c.unpackedBytes - snapshot.Rows()*unpackedRowBytes(snapshot.Schema, wanted)
	if held := c.hold(use); held != nil {
		outgrown := held.unpacked && spare < 0
		if len(held.columns) == len(wanted) && held.holds(snapshot.Schema, wanted) && !held.content.isWorn(snapshot) && !outgrown && !wasteful {
			return held, c.db.follow(ctx, held, snapshot, wanted)
		}
		c.letGo(held)
	}
	made, err := c.db.createCopy(ctx, snapshot.Schema, wanted, others <= spare)
	if err == nil {
		err = c.db.follow(ctx, made, snapshot, wanted)
	}
	return made, err
}

// giveWay drops every copy if the volume is nearly full, and reports whether it is. Ingest and spills need the space more.
func (c *copies) giveWay() (short bool) {
	if short = c.config.Lacking(c.folder) > 0; short {
		c.makeRoom(c.config.Bytes)
	}
	return short
}

// makeRoom drops the copies that were read longest ago, until the rest fit beside some more bytes.
func (c *copies) makeRoom(more int64) {
	total := more
	for _, use := range c.uses() {
		c.mu.Lock()
		total += use.bytes
		over := use.bytes > 0 && total > c.config.Bytes
		if over { // tables that do not fit together must not take turns at being copied
			total, use.unserved, use.resting = total-use.bytes, 0, time.Now().Add(coldAfter)
		}
		c.mu.Unlock()
		if over {
			c.drop(use)
		}
	}
}

// uses lists the tables, the one read last first.
func (c *copies) uses() []*tableUse {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.tables), func(a, b *tableUse) int { return b.read.Compare(a.read) })
}
