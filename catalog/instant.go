package catalog

import (
	"context"

	"tarn/storage/table"
)

// Instant holds every table as it was at one moment, against vacuum too, until it is released.
// Taking one opens nothing: a table that is not open cannot change, so it joins when it opens.
type Instant struct {
	catalog *Catalog
	// The catalog's mutex guards these.
	snapshots map[string]*table.Snapshot // by table root
	releases  []func()
}

// Instant returns the present moment, which must be released.
func (c *Catalog) Instant() *Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	var open []*table.Table
	for _, h := range c.handles {
		if opened := h.opened.Load(); opened != nil {
			open = append(open, opened)
		}
	}
	instant := &Instant{catalog: c, snapshots: map[string]*table.Snapshot{}}
	instant.keep(open...)
	c.instants[instant] = struct{}{}
	return instant
}

func (i *Instant) keep(tables ...*table.Table) {
	snapshots, release := table.Pin(tables...)
	i.releases = append(i.releases, release)
	for at, opened := range tables {
		i.snapshots[opened.Root()] = snapshots[at]
	}
}

// publish hands out a table that has just been read from the lake, once every instant holds it.
func (c *Catalog) publish(h *handle, opened *table.Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for instant := range c.instants {
		if instant.snapshots[opened.Root()] == nil {
			instant.keep(opened)
		}
	}
	h.opened.Store(opened)
}

// Snapshot returns a table as it was, or nil if it has been created since.
func (i *Instant) Snapshot(ctx context.Context, def Table) (*table.Snapshot, error) {
	opened, err := i.catalog.Open(ctx, def)
	if err != nil {
		return nil, err
	}
	i.catalog.mu.Lock()
	defer i.catalog.mu.Unlock()
	return i.snapshots[opened.Root()], nil
}

// Release lets vacuum have the files. It may be called again.
func (i *Instant) Release() {
	i.catalog.mu.Lock()
	defer i.catalog.mu.Unlock()
	delete(i.catalog.instants, i)
	for _, release := range i.releases {
		release()
	}
	i.snapshots, i.releases = nil, nil
}
