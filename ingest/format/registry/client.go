// Package registry reads schemas from a Confluent-compatible Schema Registry, and compiles each once.
package registry

import (
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const requestTimeout = 10 * time.Second

// Client is one registry's schemas. It is safe for concurrent use.
type Client struct {
	api       *sr.Client
	closeIdle func()
}

func newClient(api *sr.Client, closeIdle func()) *Client {
	return &Client{api: api, closeIdle: closeIdle}
}

// Close ends the requests in progress. A nil client needs no closing, and allows it.
func (c *Client) Close() {
	if c != nil {
		c.closeIdle()
	}
}
