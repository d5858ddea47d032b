package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"tarn/catalog"
	"tarn/ingest/heal"
	"tarn/ingest/repair"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
)

// Repairer returns the server's one repairer.
func (m *Manager) Repairer() *repair.Repairer { return m.repairer }

// Healer returns the server's one healer.
func (m *Manager) Healer() *heal.Healer { return m.healer }

// feeder returns the pipeline whose routes lead to a table, if there is one.
func (m *Manager) feeder(def catalog.Table) *managed {
	if p := m.find(def.Pipeline); p != nil && p.routes != nil && p.routes.Leads(def.Source, def.FullName()) {
		return p
	}
	return nil
}

// Settings returns a table's settings, or nil if no pipeline feeds it, and whether it is paused.
func (m *Manager) Settings(def catalog.Table) (settings *spec.Settings, paused bool) {
	p := m.feeder(def)
	if p == nil {
		return nil, false
	}
	_, settings = p.routes.Route(def.Source)
	return settings, p.def.Paused || settings.Paused
}

// Mirror says what a table is a copy of.
func (m *Manager) Mirror(ctx context.Context, def catalog.Table) (repair.Mirror, error) {
	p := m.feeder(def)
	if p == nil {
		return repair.Mirror{}, fmt.Errorf("no pipeline mirrors a source into table %s, so there is nothing to compare it with", def.FullName())
	}
	_, settings := p.routes.Route(def.Source)
	if !settings.Repairable() {
		return repair.Mirror{}, fmt.Errorf("the source database of table %s is not known: create a postgres or mysql connection, "+
			"and ALTER PIPELINE %s SET (backfill_from = 'its name')", def.FullName(), p.def.Name)
	}
	connection, err := m.database(settings.BackfillFrom(def.Source))
	if err != nil {
		return repair.Mirror{}, err
	}
	mirror := repair.Mirror{
		Def: def, Connection: connection, Table: sourceTable(p.routes, def.Source).String(), Rules: settings.Rules, Relayed: !p.routes.Kind.Database,
		CatchUp: func(ctx context.Context) error {
			_, err := m.sync(ctx, def.Pipeline, def.FullName())
			return err
		},
	}
	if isReplica(p.routes) {
		return mirror, nil
	}
	if mirror.Relayed {
		mirror.Heartbeat = m.heartbeatOf(p.def.Connection, def.Source)
	}
	summary, err := m.env.Catalog.Summary(ctx, def)
	if err != nil || len(summary.Checkpoint) == 0 {
		return mirror, err
	}
	stored, err := parseCheckpoint(summary.Checkpoint)
	mirror.Schemaless = stored.Schemaless || stored.Untyped
	return mirror, err
}

// database returns the connection that backfill_from names.
func (m *Manager) database(name string) (catalog.Connection, error) {
	connection, err := m.env.Catalog.Connection(name)
	if err == nil && connection.Type != sourcedb.Postgres && connection.Type != sourcedb.MySQL {
		err = fmt.Errorf("connection %q is of type %s, and must be postgres or mysql", connection.Name, connection.Type)
	}
	if err != nil {
		return connection, fmt.Errorf("option backfill_from: %w", err)
	}
	return connection, nil
}

// sourceTable returns the database's table whose changes a stream carries.
func sourceTable(routes *spec.Routes, stream string) sourcedb.Name {
	_, schema, table := spec.SplitName(stream)
	if before, after, qualified := strings.Cut(stream, "."); qualified && routes.Kind.Database {
		schema, table = before, after
	}
	return sourcedb.Name{Schema: schema, Table: table}
}

// Repaired brings a table's other layers in line with a repair. Those of a table that is not being fed are left.
func (m *Manager) Repaired(ctx context.Context, def catalog.Table) error {
	err := m.withRunner(def.Pipeline, func(r spec.Runner) error { return r.Repaired(ctx, def.FullName()) })
	if errors.Is(err, repair.ErrNotFed) {
		return nil
	}
	return err
}

// Healed tells a table's runner that the table is owed less than it was.
func (m *Manager) Healed(def catalog.Table) {
	if p := m.feeder(def); p != nil && p.broken == nil && isReplica(p.routes) {
		p.runner.Refresh()
	}
}
