package pipeline

import (
	"context"

	"tarn/catalog"
	"tarn/ingest/heal"
	"tarn/ingest/sourcedb"
)

// SourceDatabase stands in for every database that backfill_from names.
type SourceDatabase interface {
	heal.Repairer
	Describe(ctx context.Context, connection catalog.Connection, name sourcedb.Name) (*sourcedb.Table, error)
}

func NewManagerOver(config Config, database SourceDatabase) *Manager {
	m := newManager(config, database)
	m.describe = database.Describe
	return m
}
