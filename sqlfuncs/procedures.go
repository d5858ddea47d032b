package sqlfuncs

import (
	"context"
	"fmt"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/catalog/query"
	"tarn/ingest/jobs"
	"tarn/ingest/upkeep"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func (f *funcs) registerProcedures(engine *query.Engine) {
	engine.RegisterProcedure("sync", 1, 1, f.sync)
	engine.RegisterProcedure("compact", 1, 1, f.compact)
	engine.RegisterProcedure("vacuum", 1, 2, f.vacuum)
}

func (f *funcs) sync(ctx context.Context, _ query.Caller, args []string) (*batch.Batch, error) {
	def, err := f.Catalog.Pipeline(args[0])
	if err != nil {
		return nil, err
	}
	result := newRows(text("table_schema"), text("table_name"), number("version"))
	return result.Batch, f.Jobs.Run(ctx, jobs.Job{Kind: "sync", Target: def.Name, Run: func(ctx context.Context) (string, error) {
		synced, err := f.Pipelines.Sync(ctx, def.Name)
		if err != nil {
			return "", err
		}
		for _, s := range synced {
			result.add(s.Database, s.Table, s.Version)
		}
		return fmt.Sprintf("%d tables", len(synced)), nil
	}})
}

func (f *funcs) compact(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	result := newRows(text("table_schema"), text("table_name"), number("files_in"), number("files_out"), number("row_count"), number("bytes"))
	return result.Batch, f.runOnTable(ctx, upkeep.KindCompact, caller, args[0], func(ctx context.Context, def catalog.Table, opened *table.Table) (string, error) {
		done, err := opened.Compact(ctx, true)
		result.add(def.Database, def.Name, done.FilesIn, done.FilesOut, done.Rows, done.Bytes)
		return upkeep.DescribeCompaction(done), err
	})
}

func (f *funcs) vacuum(ctx context.Context, caller query.Caller, args []string) (*batch.Batch, error) {
	var retention time.Duration // zero asks for the table's own
	if len(args) > 1 {
		given, err := table.ParseDuration(args[1])
		if err != nil {
			return nil, fmt.Errorf("the retention: %w", err)
		}
		retention = max(given, time.Nanosecond)
	}
	result := newRows(text("table_schema"), text("table_name"), number("files_removed"), number("bytes_removed"))
	return result.Batch, f.runOnTable(ctx, upkeep.KindVacuum, caller, args[0], func(ctx context.Context, def catalog.Table, opened *table.Table) (string, error) {
		done, err := opened.Vacuum(ctx, retention)
		result.add(def.Database, def.Name, done.Files, done.Bytes)
		return upkeep.DescribeVacuum(done), err
	})
}

// runOnTable runs a task on the table that a procedure's argument names, as a recorded job.
func (f *funcs) runOnTable(ctx context.Context, kind string, caller query.Caller, argument string, task upkeep.Task) error {
	name, err := parseTableName(argument, caller.Database)
	if err != nil {
		return err
	}
	def, ok := f.Catalog.Table(name.Database, name.Table)
	if !ok {
		return fmt.Errorf("table %q %w", name, catalog.ErrNotFound)
	}
	return f.Jobs.Run(ctx, jobs.Job{Kind: kind, Target: def.FullName().String(), Run: func(ctx context.Context) (string, error) {
		opened, err := f.Catalog.Open(ctx, def)
		if err != nil {
			return "", err
		}
		return task(ctx, def, opened)
	}})
}

// parseTableName reads 'db.table', or 'table' in the current database. Only a name with a dot in it needs backquotes.
func parseTableName(argument, currentDatabase string) (catalog.Name, error) {
	const maxBytes = 4096
	parts := strings.SplitN(argument, ".", 2)
	if strings.Contains(argument, "`") && len(argument) <= maxBytes {
		p := newParser(argument)
		parts = []string{p.name("a name")}
		if p.accept(".") {
			parts = append(parts, p.name("a table's name"))
		}
		if p.err != nil || p.kind != 0 {
			parts = nil
		}
	}
	if len(parts) == 1 && currentDatabase != "" {
		parts = []string{currentDatabase, parts[0]}
	}
	if len(parts) != 2 || len(argument) > maxBytes {
		return catalog.Name{}, fmt.Errorf("expected 'database.table', found %.80q", argument)
	}
	return catalog.Name{Database: parts[0], Table: parts[1]}, nil
}
