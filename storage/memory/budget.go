// Package memory accounts for the memory that the process's large consumers share.
package memory

import "sync/atomic"

// Budget counts bytes in use against a limit. It allocates nothing and nobody waits on it:
// a consumer that finds it tight gives way by staging its buffers or paging to disk, so
// no two can deadlock.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes now counted, which can pass the limit.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take counts bytes as in use.
func (b *Budget) Take(bytes int64) { b.used.Add(bytes) }

// Release returns bytes that Take counted.
func (b *Budget) Release(bytes int64) { b.used.Add(-bytes) }
