// Package memory accounts for the memory that the process's large consumers share.
package memory

import (
	"context"
	"sync"
)

// Budget counts reserved bytes against a limit. It allocates nothing itself.
type Budget struct {
	limit int64

	mu    sync.Mutex
	used  int64
	freed chan struct{} // closed at the next release; nil while nobody waits
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes now reserved, which Take can push past the limit.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Take counts memory that is already in use, and reports whether the budget still holds.
func (b *Budget) Take(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes
	return b.used <= b.limit
}

// Reserve waits until bytes fit, or nothing else is reserved. A caller must hold
// no reservation of its own while it waits, or two callers could wait for each other.
func (b *Budget) Reserve(ctx context.Context, bytes int64) error {
	for {
		b.mu.Lock()
		if b.used == 0 || b.used+bytes <= b.limit {
			b.used += bytes
			b.mu.Unlock()
			return nil
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Release returns bytes that Take or Reserve counted.
func (b *Budget) Release(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
