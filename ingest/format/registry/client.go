// Package registry reads schemas from a Confluent-compatible Schema Registry, and compiles each once.
package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	requestTimeout = 10 * time.Second
	// patience is how long a caller waits for a registry that was well when last asked.
	patience = time.Second
	// An outage is asked about again after outagePause, and a schema that is missing or unusable after refusalPause.
	outagePause, refusalPause = 250 * time.Millisecond, 5 * time.Second

	// maxCachedBytes bounds the text of the schemas that are kept. Past it, the client starts afresh.
	maxCachedBytes = 64 << 20
	bytesPerEntry  = 1 << 10
)

// Client is one registry's schemas. It is safe for concurrent use.
type Client struct {
	api       *sr.Client
	closeIdle func()
	ctx       context.Context
	cancel    context.CancelFunc
	loads     sync.WaitGroup

	mu          sync.Mutex
	entries     map[ID]*entry
	cachedBytes int
	// trouble is why the last request failed or was not waited for. While it is set, no caller waits.
	trouble error
}

// entry is a schema, or the attempt to get it. The rest is set before done is closed.
type entry struct {
	done    chan struct{}
	schema  *Schema
	err     error
	expires time.Time
}

func newClient(api *sr.Client, closeIdle func()) *Client {
	ctx, cancel := context.WithCancel(context.Background())
	return &Client{api: api, closeIdle: closeIdle, ctx: ctx, cancel: cancel, entries: map[ID]*entry{}}
}

// Close ends the requests in progress. A nil client needs no closing, and allows it.
func (c *Client) Close() {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.loads.Wait()
	c.closeIdle()
}

// Schema returns the schema that has an id. It waits a second at most, so that a hung registry holds
// up no other work; the request goes on, for a later call. The error is then an Unavailable.
func (c *Client) Schema(id ID) (*Schema, error) {
	e, trouble := c.entry(id)
	if e != nil && e.ended() {
		return e.schema, e.err
	}
	if trouble != nil {
		return nil, trouble
	}
	select {
	case <-e.done:
		return e.schema, e.err
	case <-time.After(patience):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.ended() {
		return e.schema, e.err
	}
	c.trouble = outage(fmt.Errorf("it has not yet answered about schema %s", id))
	return nil, c.trouble
}

func (e *entry) ended() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// entry finds or starts the attempt to get a schema.
func (c *Client) entry(id ID) (e *entry, trouble error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil && (e.err == nil || time.Now().Before(e.expires)) {
		return e, c.trouble
	}
	if err := c.ctx.Err(); err != nil {
		return nil, outage(err)
	}
	if c.cachedBytes+bytesPerEntry*len(c.entries) > maxCachedBytes {
		c.entries, c.cachedBytes = map[ID]*entry{}, 0
	}
	e = &entry{done: make(chan struct{})}
	c.entries[id] = e
	c.loads.Go(func() {
		schema, err := c.load(c.ctx, id)
		c.finish(e, schema, err)
	})
	return e, c.trouble
}

func (c *Client) finish(e *entry, schema *Schema, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.schema, e.err, e.expires, c.trouble = schema, err, time.Now().Add(refusalPause), nil
	if errors.As(err, new(Unavailable)) {
		e.expires, c.trouble = time.Now().Add(outagePause), err
	} else if err == nil {
		c.cachedBytes += schema.size
	}
	close(e.done)
}
