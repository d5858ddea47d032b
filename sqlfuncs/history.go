package sqlfuncs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query"
	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/table"
)

func (f *funcs) registerHistory(engine *query.Engine) {
	engine.RegisterProcedure("savepoint", 2, 3, f.savepoint)
	engine.RegisterProcedure("drop_savepoint", 2, 2, f.dropSavepoint)
	engine.RegisterProcedure("restore", 2, 2, f.restore)
	engine.RegisterSystemTable("timeline", newTimelineRows().Schema, f.timelineRows)
	engine.RegisterSystemTable("savepoints", newSavepointRows().Schema, f.savepointRows)
}

func (f *funcs) savepoint(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	result := newSavepointRows()
	return result.Batch, f.runOnTable(ctx, "savepoint", access.Alter, caller, args[0], func(ctx context.Context, def catalog.Table, opened *table.Table) (string, error) {
		var point table.Point
		var err error
		if len(args) > 2 {
			point, err = query.PointOf(ctx, args[2])
		} else {
			point, err = commitLive(ctx, opened)
		}
		if err != nil {
			return "", err
		}
		saved, err := opened.Save(ctx, args[1], point)
		if err != nil {
			return "", err
		}
		result.add(def.Database, def.Name, saved.Name, saved.Version, saved.Time)
		return fmt.Sprintf("version %d kept as %s", saved.Version, saved.Name), nil
	})
}

// commitLive returns a version that has every row that a query can see now.
func commitLive(ctx context.Context, opened *table.Table) (table.Point, error) {
	hold, err := opened.Hold(ctx)
	if err != nil {
		return table.Point{}, err
	}
	defer hold.Release()
	return table.Point{Version: hold.Snapshot.Version}, nil
}

func (f *funcs) dropSavepoint(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	result := newRows(text("table_schema"), text("table_name"), text("savepoint"), number("version"))
	return result.Batch, f.runOnTable(ctx, "drop_savepoint", access.Alter, caller, args[0], func(ctx context.Context, def catalog.Table, opened *table.Table) (string, error) {
		version, err := opened.DropSavepoint(ctx, args[1])
		if err != nil {
			return "", err
		}
		result.add(def.Database, def.Name, args[1], version)
		return fmt.Sprintf("version %d no longer kept as %s", version, args[1]), nil
	})
}

func (f *funcs) restore(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	point, err := query.PointOf(ctx, args[1])
	if err != nil {
		return nil, err
	}
	const needs = access.Alter | access.Insert | access.Delete
	result := newRows(text("table_schema"), text("table_name"), number("restored_version"), number("version"), number("row_count"), text("paused_pipeline"))
	return result.Batch, f.runOnTable(ctx, "restore", needs, caller, args[0], func(ctx context.Context, def catalog.Table, opened *table.Table) (string, error) {
		if err := query.RefuseIfMart(def); err != nil {
			return "", err
		}
		// The version is found first, so that a mistaken one stops no pipeline.
		past, release, err := opened.At(ctx, point)
		if err != nil {
			return "", err
		}
		defer release()
		paused, err := f.pauseMirror(ctx, def)
		if err != nil {
			return "", err
		}
		if paused != "" {
			cause := fmt.Sprintf("it was restored to version %d, and its stream goes on from where it was", past.Version)
			if err := f.Pipelines.Healer().Need(ctx, def, cause); err != nil {
				return "", fmt.Errorf("%w; the table stays paused in pipeline %s", err, paused)
			}
		}
		now, err := restoreTo(ctx, opened, past.Version)
		if err != nil && paused != "" {
			return "", fmt.Errorf("%w; the table stays paused in pipeline %s", err, paused)
		} else if err != nil {
			return "", err
		}
		result.add(def.Database, def.Name, past.Version, now.Version, now.Rows(), paused)
		return fmt.Sprintf("version %d restored as %d", past.Version, now.Version), nil
	})
}

func restoreTo(ctx context.Context, opened *table.Table, version int64) (*table.Snapshot, error) {
	hold, err := opened.Hold(ctx)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	return hold.Restore(ctx, version)
}

// pauseMirror pauses a table in the pipeline that feeds it, if there is one, and returns that pipeline's name.
func (f *funcs) pauseMirror(ctx context.Context, def catalog.Table) (paused string, err error) {
	if def.Pipeline == "" {
		return "", nil
	}
	err = f.define(ctx, func() error {
		feeder, err := f.Catalog.Pipeline(def.Pipeline)
		if errors.Is(err, catalog.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if err := query.Require(ctx, access.Super, "", ""); err != nil {
			return fmt.Errorf("restoring %s pauses its pipeline: %w", def.FullName(), err)
		}
		name := strings.ToLower(def.Name)
		setTable(&feeder, name, catalog.PipelineTable{Options: feeder.Tables[name].Options, Paused: true})
		paused = feeder.Name
		return f.Catalog.PutPipeline(ctx, feeder)
	})
	return paused, err
}

func newTimelineRows() rows {
	return newRows(text("table_schema"), text("table_name"), number("version"), moment("committed_at"), text("operation"))
}

func (f *funcs) timelineRows(ctx context.Context) (*batch.Batch, error) {
	result := newTimelineRows()
	return result.Batch, eachOfTables(ctx, f, (*table.Table).Timeline, func(def catalog.Table, e delta.Entry) {
		result.add(def.Database, def.Name, e.Version, e.Time, e.Operation)
	})
}

func newSavepointRows() rows {
	return newRows(text("table_schema"), text("table_name"), text("savepoint"), number("version"), moment("committed_at"))
}

func (f *funcs) savepointRows(ctx context.Context) (*batch.Batch, error) {
	result := newSavepointRows()
	return result.Batch, eachOfTables(ctx, f, (*table.Table).Savepoints, func(def catalog.Table, s delta.Savepoint) {
		result.add(def.Database, def.Name, s.Name, s.Version, s.Time)
	})
}

// eachOfTables reads a list from every table that the caller may read, several at once, and visits its items in order.
func eachOfTables[T any](ctx context.Context, f *funcs, list func(*table.Table, context.Context) ([]T, error), visit func(catalog.Table, T)) error {
	const tablesAtOnce = 8
	defs := f.readableTables(ctx)
	lists := make([][]T, len(defs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	for i, def := range defs {
		group.Go(func() error {
			opened, err := f.Catalog.Open(ctx, def)
			if err == nil {
				lists[i], err = list(opened, ctx)
			}
			if err != nil && !errors.Is(err, catalog.ErrNotFound) {
				return fmt.Errorf("read the history of %s: %w", def.FullName(), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, def := range defs {
		for _, item := range lists[i] {
			visit(def, item)
		}
	}
	return nil
}
