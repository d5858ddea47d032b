package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tarn/storage/table"
)

const (
	createTimeout = 10 * time.Minute
	// purgeGrace is the least time that a discarded folder stays, for the sake of queries and writes under way.
	purgeGrace = time.Hour
)

// discard is a folder that no table owns: a dropped table's, or that of one not yet fully created.
type discard struct {
	Table   Table     `json:"table"`
	PurgeAt time.Time `json:"purge_at"`
	// Purging is committed before the first file goes. From then on the folder cannot become a table.
	Purging bool `json:"purging,omitempty"`
}

// DropTable removes a table's name. Its files stay for its retention, and then Purge removes them.
func (c *Catalog) DropTable(ctx context.Context, database, name string) error {
	full := Name{database, name}
	return c.drop(ctx, func(s *state) ([]Table, []change, error) {
		def, ok := s.table(full)
		if !ok {
			return nil, nil, named("table", full.String(), ErrNotFound)
		}
		return []Table{def}, nil, nil
	})
}

// DropDatabase drops a database and its tables in one commit.
func (c *Catalog) DropDatabase(ctx context.Context, name string) error {
	return c.drop(ctx, func(s *state) ([]Table, []change, error) {
		if _, ok := s.databases[fold(name)]; !ok {
			return nil, nil, named("database", name, ErrNotFound)
		}
		return s.tablesOf(name), []change{remove(kindDatabase, fold(name))}, nil
	})
}

// drop discards the tables that choose returns, and commits its other changes with that.
func (c *Catalog) drop(ctx context.Context, choose func(*state) ([]Table, []change, error)) error {
	expected, _, err := choose(c.log.state())
	if err != nil {
		return err
	}
	retentions := c.retentions(ctx, expected)
	var dropped []Table
	err = c.log.update(ctx, func(s *state) (changes []change, err error) {
		dropped, changes, err = choose(s)
		for _, def := range dropped {
			retention, ok := retentions[def.ID]
			if !ok {
				retention = table.DefaultRetention
			}
			d := discard{Table: def, PurgeAt: c.config.Now().Add(max(retention, purgeGrace))}
			changes = append(changes, remove(kindTable, def.ID), put(kindDiscard, def.ID, d))
		}
		return changes, err
	})
	// Even after an error the drop may have landed, and none is purged sooner than this.
	c.purgeDue(c.config.Now().Add(purgeGrace))
	if err != nil {
		return err
	}
	for _, w := range c.watching() {
		if w.Dropped != nil {
			w.Dropped(ctx, dropped)
		}
	}
	for _, def := range dropped {
		c.forget(ctx, def)
	}
	return nil
}

// retentions returns the tables' retentions, by id. A table that cannot be read can still be dropped.
func (c *Catalog) retentions(ctx context.Context, defs []Table) map[string]time.Duration {
	retentions := map[string]time.Duration{}
	summaries, errs := c.Summaries(ctx, defs)
	for i, summary := range summaries {
		if errs[i] == nil {
			retentions[defs[i].ID] = summary.Retention
		}
	}
	return retentions
}

func (c *Catalog) purgeDue(at time.Time) {
	for _, w := range c.watching() {
		if w.PurgeDue != nil {
			w.PurgeDue(at)
		}
	}
}

// NextPurge returns when Purge next has work, if ever.
func (c *Catalog) NextPurge() (at time.Time, ok bool) {
	for _, d := range c.log.state().discards {
		if !ok || d.PurgeAt.Before(at) {
			at, ok = d.PurgeAt, true
		}
	}
	return at, ok
}

// Purge deletes the folders of dropped and half-created tables whose time has come, and
// returns how many. With none due it makes no request.
func (c *Catalog) Purge(ctx context.Context) (folders int, err error) {
	now := c.config.Now()
	if at, ok := c.NextPurge(); !ok || at.After(now) {
		return 0, nil
	}
	var due []discard
	err = c.log.update(ctx, func(s *state) (changes []change, _ error) {
		due = slices.DeleteFunc(inKeyOrder(s.discards), func(d discard) bool { return d.PurgeAt.After(now) })
		for _, d := range due {
			if !d.Purging {
				d.Purging = true
				changes = append(changes, put(kindDiscard, d.Table.ID, d))
			}
		}
		return changes, nil
	})
	if err != nil {
		return 0, err
	}
	var purged []change
	var faults []error
	for _, d := range due {
		if err := c.deleteFolder(ctx, d.Table.Root); err != nil {
			faults = append(faults, fmt.Errorf("purge %s: %w", d.Table.Root, err))
			continue
		}
		c.forget(ctx, d.Table)
		purged = append(purged, remove(kindDiscard, d.Table.ID))
	}
	err = c.log.update(ctx, func(*state) ([]change, error) { return purged, nil })
	return len(purged), errors.Join(append(faults, err)...)
}

func (c *Catalog) deleteFolder(ctx context.Context, root string) error {
	objects, err := c.store.List(ctx, root+"/", "")
	if err != nil {
		return err
	}
	keys := make([]string, len(objects))
	for i, object := range objects {
		keys[i] = object.Key
	}
	return c.store.Delete(ctx, keys...)
}
