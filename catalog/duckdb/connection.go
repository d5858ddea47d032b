package duckdb

import (
	"errors"
	"math"
	"os"

	"github.com/duckdb/duckdb-go/v2/mapping"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	idleConnectionsMax = 16
	// parsedShare bounds the text that idle connections keep parsed, to one part in so many of the
	// memory limit. Its trees take many times as much.
	parsedShare = 128
)

// connection is one of DuckDB's, with the statements that it has lately parsed. Preparing is a third of planning.
type connection struct {
	mapping.Connection
	parsed *simplelru.LRU[string, mapping.PreparedStatement]
	// held is the length of their text, and limit the most that it keeps.
	held, limit int
}

// prepare returns a statement that is valid until the next call. DuckDB plans it afresh for each run.
func (c *connection) prepare(text string) (mapping.PreparedStatement, error) {
	prepared, ok := c.parsed.Get(text)
	if ok {
		return prepared, nil
	}
	if mapping.Prepare(c.Connection, text, &prepared) == mapping.StateError {
		defer mapping.DestroyPrepare(&prepared)
		return prepared, newError(mapping.PrepareError(prepared))
	}
	c.parsed.Add(text, prepared)
	c.held += len(text)
	return prepared, nil
}

// done is called when a statement's result is closed. One with no parameter has been planned, perhaps with the time of day in it.
func (c *connection) done(text string, prepared mapping.PreparedStatement) {
	if mapping.NParams(prepared) == 0 || len(text) > c.limit {
		c.parsed.Remove(text)
	}
	for c.held > c.limit {
		c.parsed.RemoveOldest()
	}
}

func (c *connection) close() {
	c.parsed.Purge()
	mapping.Disconnect(&c.Connection)
}

func (c *connection) execute(statement string) error {
	var result mapping.Result
	defer mapping.DestroyResult(&result)
	if mapping.Query(c.Connection, statement, &result) == mapping.StateError {
		return resultError(&result)
	}
	return nil
}

// acquire never waits, because a client that reads slowly keeps its connection.
func (db *DB) acquire() (c *connection, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil, ErrClosed
	}
	_ = os.MkdirAll(db.spillDir, 0o700) // it may be deleted at any time, and only a query that spills would miss it
	if last := len(db.idle) - 1; last >= 0 {
		c, db.idle = db.idle[last], db.idle[:last]
	} else if c, err = db.newConnection(); err != nil {
		return nil, err
	}
	db.inUse.Add(1)
	return c, nil
}

func (db *DB) newConnection() (c *connection, err error) {
	c = &connection{limit: int(db.memoryBytes / parsedShare / idleConnectionsMax)}
	if mapping.Connect(db.database, &c.Connection) == mapping.StateError {
		return nil, errors.New("cannot connect to DuckDB")
	}
	c.parsed, err = simplelru.NewLRU(math.MaxInt, func(text string, gone mapping.PreparedStatement) {
		mapping.DestroyPrepare(&gone)
		c.held -= len(text)
	})
	return c, err
}

func (db *DB) release(c *connection) {
	db.mu.Lock()
	defer db.mu.Unlock()
	defer db.inUse.Done()
	if len(db.idle) < idleConnectionsMax {
		db.idle = append(db.idle, c)
	} else {
		c.close()
	}
}
