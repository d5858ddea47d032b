package duckdb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// insertBytes is how much Parquet one statement copies. The copy's size is checked between them.
const insertBytes = 256 << 20

var errCopyTooLarge = errors.New("the copy is larger than its share of --cache-size")

// createCopy attaches an empty copy of some columns, which its caller holds.
func (db *DB) createCopy(ctx context.Context, schema *batch.Schema, columns []int, unpacked bool) (*tableCopy, error) {
	c := &tableCopy{name: "copy_" + strings.ToLower(rand.Text()), columns: map[int32]batch.Type{}, unpacked: unpacked}
	c.users.Store(1)
	for _, at := range columns {
		c.columns[schema.Fields[at].ID] = schema.Fields[at].Type
	}
	q := db.NewQuery(ctx)
	defer q.Close()
	err := os.MkdirAll(db.copies.folderOf(c), 0o700)
	if err == nil {
		// It outlives no crash, so it needs no log, and no older DuckDB reads it.
		err = q.execute(fmt.Sprintf("ATTACH %s AS %s (RECOVERY_MODE no_wal_writes, STORAGE_VERSION 'latest'); %s",
			quoteText(db.copies.fileOf(c)), c.name, c.definition(schema, columns)))
	}
	return c, err
}

// follow makes a copy hold the live rows of a snapshot's files. columns are its columns in that snapshot.
// Rows that the table has lost stay while it goes on losing more: queries must sift anyway, and deletes would only slow their scans.
func (db *DB) follow(ctx context.Context, c *tableCopy, snapshot *table.Snapshot, columns []int) error {
	f := c.content.fit(snapshot) // only this goroutine changes it
	deleting := f.hidden > 0 && f.hidden == c.lastHidden
	if c.lastHidden = f.hidden; deleting {
		c.lastHidden = 0
	} else if f.missing == 0 {
		return nil
	}
	next := c.content.after(f, deleting)
	if next.places > placesMax {
		return errors.New("its files have too many rows")
	}
	q := db.NewQuery(ctx)
	defer q.Close()
	if err := q.begin(); err != nil {
		return err
	}
	if deleting {
		if err := q.change(func(step *Query) (string, error) {
			return fmt.Sprintf("DELETE FROM %s WHERE %s = 0", c.table(), step.sift(c.content, f)), nil
		}); err != nil {
			return err
		}
	}
	var counted int64 // of the copy's size, in its table's
	if c.content.written > 0 {
		counted = db.copies.bytesOf(c)
	}
	for start, end := 0, 0; start < len(f.absent); start = end {
		var bytes int64
		for end = start; end < len(f.absent) && bytes < insertBytes; end++ {
			bytes += f.absent[end].Size
		}
		if err := q.change(func(step *Query) (string, error) {
			some := *snapshot
			some.Parts = f.absent[start:end]
			return step.insertion(c, &some, columns, next.slots[len(c.content.slots)+start:])
		}); err != nil {
			return err
		}
		size := db.copies.bytesOf(c)
		if size > db.copies.config.Bytes {
			return errCopyTooLarge
		} else if db.copies.giveWay() {
			return errNoRoomForCopy
		}
		db.copies.makeRoom(size - counted)
	}
	if err := c.commit(q, next); err != nil {
		return err
	}
	return q.execute("CHECKPOINT " + c.name) // compresses the last rows, and frees their memory
}

func (c *tableCopy) commit(q *Query, content copyContent) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := q.execute("COMMIT"); err != nil {
		c.damaged.Store(true)
		return err
	}
	q.inTransaction, c.content = false, content
	return nil
}

// insertion returns the statement that copies a snapshot's files, each into the slot at its position.
func (q *Query) insertion(c *tableCopy, snapshot *table.Snapshot, columns []int, slots []copiedFile) (string, error) {
	relation, err := q.Scan(snapshot, Scan{Columns: columns, Address: innerAddress})
	var names, firsts []string
	for _, at := range columns {
		names = append(names, copyColumn(snapshot.Schema.Fields[at]))
	}
	for _, slot := range slots[:len(snapshot.Parts)] {
		firsts = append(firsts, fmt.Sprint(slot.first))
	}
	place := fmt.Sprintf("([%s]::BIGINT[])[(address >> 32) + 1] + (address & 4294967295)", strings.Join(firsts, ", "))
	list := func(last string) string { return strings.Join(append(slices.Clip(names), last), ", ") }
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s files(%s)", c.table(), list(placeColumn), list(place), relation, list("address")), err
}

// change runs a statement to its end in the query's transaction. What write makes it read is let go afterwards.
func (q *Query) change(write func(step *Query) (string, error)) error {
	step := &Query{db: q.db, ctx: q.ctx, connection: q.connection, turn: turn{lane: q.db.lanes.heavy}}
	defer step.Close()
	statement, err := write(step)
	if err == nil {
		err = step.Start(statement)
	}
	for err == nil {
		_, err = step.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *copies) folderOf(held *tableCopy) string { return filepath.Join(c.folder, held.name) }

func (c *copies) fileOf(held *tableCopy) string {
	return filepath.Join(c.folderOf(held), "copy.duckdb")
}

func (c *copies) bytesOf(held *tableCopy) int64 {
	info, err := os.Stat(c.fileOf(held))
	if err != nil {
		held.damaged.Store(true)
		return 0
	}
	return info.Size()
}
