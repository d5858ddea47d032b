package query

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/rowexec"
	"github.com/dolthub/go-mysql-server/sql/types"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan"
	"tarn/storage/batch"
)

// runInRowEngine leaves a SHOW, SET or USE to go-mysql-server.
func (r *statement) runInRowEngine() (*Result, error) {
	schema, rows, err := r.rowEngineRows()
	if err != nil {
		return nil, err
	}
	return r.rowsResult(schema, rows)
}

func (r *statement) rowEngineRows() (sql.Schema, []sql.Row, error) {
	bound, flags, err := r.bind(r.tree)
	if err != nil {
		return nil, nil, err
	}
	if err := refuseGlobals(bound); err != nil {
		return nil, nil, err
	}
	node, err := r.engine.analyzer.Analyze(r.ctx, bound, nil, flags)
	if err != nil {
		return nil, nil, err
	}
	iter, err := r.engine.analyzer.ExecBuilder.Build(r.ctx, node, nil)
	if err != nil {
		return nil, nil, err
	}
	iter, schema, err := rowexec.FinalizeIters(r.ctx, node, flags, iter)
	if err != nil {
		return nil, nil, err
	}
	rows, err := sql.RowIterToRows(r.ctx, iter)
	if err != nil {
		return nil, nil, err
	}
	if schema == nil {
		schema = node.Schema(r.ctx)
	}
	return schema, rows, nil
}

func (r *statement) rowsResult(schema sql.Schema, rows []sql.Row) (*Result, error) {
	if len(schema) == 0 || types.IsOkResultSchema(schema) {
		return &Result{}, nil
	}
	converted, err := batchOf(r.ctx, schema, rows)
	if err != nil {
		return nil, err
	}
	return resultOf(converted), nil
}

// readRowEngineTable reads a table of information_schema or mysql.
func (r *statement) readRowEngineTable(table sql.Table) (*batch.Batch, error) {
	partitions, err := table.Partitions(r.ctx)
	if err != nil {
		return nil, err
	}
	rows, err := sql.RowIterToRows(r.ctx, sql.NewTableRowIter(r.ctx, table, partitions))
	if err != nil {
		return nil, err
	}
	// The tables of mysql that have no data give one row of no cells.
	return batchOf(r.ctx, table.Schema(r.ctx), slices.DeleteFunc(rows, func(row sql.Row) bool { return len(row) == 0 }))
}

func batchOf(ctx *sql.Context, columns sql.Schema, rows []sql.Row) (*batch.Batch, error) {
	schema := &batch.Schema{Fields: make([]batch.Field, len(columns))}
	for i, column := range columns {
		field, err := plan.FieldOf(column)
		if err != nil {
			return nil, err
		}
		// go-mysql-server does not keep its own tables to the lengths and NOT NULLs that it declares.
		schema.Fields[i] = batch.Field{Name: field.Name, Type: field.Type}
	}
	converted := batch.New(schema)
	for _, row := range rows {
		for i, column := range columns {
			if err := appendValue(ctx, &converted.Columns[i], column.Type, row[i]); err != nil {
				return nil, fmt.Errorf("column %s: %w", column.Name, err)
			}
		}
	}
	return converted, nil
}

// appendValue adds one of go-mysql-server's values to a column of the type that plan.FieldOf gave.
func appendValue(ctx *sql.Context, out *batch.Column, declared sql.Type, value any) error {
	kind := out.Type.Kind
	if text, ok := value.(string); ok && (kind.IsText() || kind == batch.Binary) {
		out.AppendString(text)
		return nil
	}
	if value == nil {
		out.AppendNull()
		return nil
	}
	switch {
	case kind.IsText():
		text, err := declared.SQL(ctx, nil, value)
		out.AppendBytes(text.Raw())
		return err
	case kind == batch.Binary:
		return convert(ctx, types.LongBlob, value, out.AppendBytes)
	case kind.IsFloat():
		return convert(ctx, types.Float64, value, out.AppendFloat)
	case kind == batch.Bool, kind.IsInteger():
		return convert(ctx, types.Int64, value, out.AppendWord)
	case kind == batch.Decimal && types.IsUnsigned(declared):
		return convert(ctx, types.Uint64, value, func(v uint64) { out.AppendInt128(0, v) })
	case kind == batch.Timestamp, kind == batch.TimestampTZ:
		return convert(ctx, types.DatetimeMaxPrecision, value, func(v time.Time) { out.AppendWord(v.UnixMicro()) })
	}
	return errors.New("its type is not supported")
}

func convert[T any](ctx *sql.Context, to sql.Type, value any, add func(T)) error {
	converted, _, err := to.Convert(ctx, value)
	if err == nil {
		add(converted.(T))
	}
	return err
}

func sessionHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.Show:
		return func(r *statement) (*Result, error) { return r.show(tree) }
	case *ast.Prepare:
		return withoutResult(func(r *statement) error { return r.prepare(tree) })
	case *ast.Execute:
		return func(r *statement) (*Result, error) { return r.executeNamed(tree) }
	case *ast.Deallocate:
		return withoutResult(func(r *statement) error { return r.deallocate(tree) })
	case *ast.Use:
		return (*statement).runInRowEngine
	case *ast.Set:
		return func(r *statement) (*Result, error) { return r.set(tree) }
	case *ast.LockTables:
		return withoutResult(func(r *statement) error { return r.lockTables(tree) })
	}
	return nil
}
