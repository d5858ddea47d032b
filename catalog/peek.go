package catalog

import "tarn/storage/table"

// Peek returns what the process already knows of a table, and never waits: the table if it is open,
// or else its summary if Summary has loaded that. The summary is read-only.
func (c *Catalog) Peek(def Table) (*table.Table, *Summary) {
	c.mu.Lock()
	h := c.handles[def.Root]
	c.mu.Unlock()
	if h == nil {
		return nil, nil
	}
	if opened := h.opened.Load(); opened != nil {
		return opened, nil
	}
	return nil, h.saved.Load()
}
