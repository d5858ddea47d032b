package catalog

import (
	"context"
	"time"
)

// Repair is what stands between a mirror and its source. It is kept with the table's name and not in
// its commits, so that it can be written while the table is paused, and outlasts a restore.
type Repair struct {
	// Serial counts the causes ever noted, so that a repair clears only those that came before it.
	Serial int64 `json:"serial,omitempty"`
	// Cause says why the table may differ from its source. It is empty if nothing is owed.
	Cause string `json:"cause,omitempty"`
	// Resync, unless zero, is the Serial at which a person asked for the repair, which may therefore delete any share of the rows.
	Resync int64 `json:"resync,omitempty"`
	// Held says why the repair waits for a person.
	Held string `json:"held,omitempty"`
	// ReadMillis is the source's time by which the last backfill behind a connector had read the rows that it wrote.
	ReadMillis int64 `json:"read_millis,omitempty"`
	// VerifiedAt is when the last scheduled comparison ended, or when the schedule began. Differs is what it found.
	VerifiedAt time.Time `json:"verified_at,omitzero"`
	Differs    string    `json:"differs,omitempty"`
}

// TableByID finds a table that has not been dropped, whatever its name now is.
func (c *Catalog) TableByID(id string) (Table, bool) {
	def, ok := c.log.state().tables[id]
	return def, ok
}

// UpdateRepair changes a table's Repair in one step. The function may be called more than once.
func (c *Catalog) UpdateRepair(ctx context.Context, id string, update func(*Repair)) error {
	return c.log.update(ctx, func(s *state) ([]change, error) {
		def, ok := s.tables[id]
		if !ok {
			return nil, named("table with id", id, ErrNotFound)
		}
		before := def.Repair
		if update(&def.Repair); def.Repair == before {
			return nil, nil
		}
		return []change{put(kindTable, id, def)}, nil
	})
}
