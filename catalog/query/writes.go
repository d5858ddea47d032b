package query

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/coerce"
	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// MySQL's error codes for statements that write rows.
const (
	codeDuplicateKey    = 1062
	codeBadSeparator    = 1083
	codeUnknownTarget   = 1109
	codeColumnTwice     = 1110
	codeGroupFunction   = 1111
	codeValueCount      = 1136
	codeMixedGroup      = 1140
	codeUnsafeUpdate    = 1175
	codeWrongUsage      = 1221
	codeTooFewFields    = 1261
	codeTooManyFields   = 1262
	codeNotUpdatable    = 1288
	codeNoDefault       = 1364
	codeMisplacedWindow = 3593
)

// warningsMax is how many warnings a statement keeps: MySQL's max_error_count.
const warningsMax = 1024

func writeHandler(tree ast.Statement) handler {
	switch tree := tree.(type) {
	case *ast.Insert:
		return func(r *statement) (*Result, error) { return r.insert(tree) }
	case *ast.Update:
		return func(r *statement) (*Result, error) { return r.update(tree) }
	case *ast.Delete:
		return func(r *statement) (*Result, error) { return r.delete(tree) }
	case *ast.Load:
		return func(r *statement) (*Result, error) { return r.load(tree) }
	case *ast.DDL:
		switch {
		case tree.Action == ast.TruncateStr:
			return withoutResult(func(r *statement) error { return r.truncate(tree.Table) })
		case tree.OptSelect != nil:
			return func(r *statement) (*Result, error) { return r.createTableAs(tree) }
		}
	}
	return nil
}

// write is a statement's hold on the one table that it changes. Nobody sees what
// it applies before it commits, and whatever it has not committed is rolled back.
type write struct {
	*statement
	name   catalog.Name
	hold   *table.Hold
	schema *batch.Schema
	// rules has a Warn under IGNORE.
	rules    coerce.Rules
	columns  []*coerce.Column
	warnings int64
}

// beginWrite checks the caller's rights to a table, and holds it. The caller must release the hold.
func (r *statement) beginWrite(target ast.TableName, needs access.Privilege, ignore bool) (*write, error) {
	name, err := r.usableName(needs, target)
	if err != nil {
		return nil, err
	}
	def, err := r.existingTable(name)
	if err != nil && AsError(err).Code == codeNotATable {
		return nil, notUpdatable(name.Table)
	}
	if err != nil {
		return nil, err
	}
	if err := RefuseIfMart(def); err != nil {
		return nil, err
	}
	opened, err := r.engine.catalog.Open(r.ctx, def)
	if err != nil {
		return nil, withCodes(err, codeUnknown, codeUnknownTable, codeUnknown)
	}
	return r.holdTable(name, opened, ignore)
}

func notUpdatable(name string) error {
	return newError(codeNotUpdatable, "The target table %s is not updatable: only a base table is", name)
}

func (r *statement) holdTable(name catalog.Name, opened *table.Table, ignore bool) (w *write, err error) {
	w = &write{statement: r, name: name}
	if w.rules.Zone, err = scalar.ParseZone(fmt.Sprint(r.session.variable("time_zone"))); err != nil {
		return nil, err
	}
	if r.ignores = ignore; ignore {
		w.rules.Warn = w.warn
	}
	if w.hold, err = opened.Hold(r.ctx); err != nil {
		return nil, err
	}
	w.schema = w.hold.Snapshot.Schema
	for at, field := range w.schema.Fields {
		field.NotNull = field.NotNull || slices.Contains(w.schema.Key, at)
		w.columns = append(w.columns, w.rules.Column(field))
	}
	return w, nil
}

func (w *write) warn(err error) {
	if w.warnings++; w.warnings <= warningsMax {
		failure := AsError(err)
		w.ctx.Warn(int(failure.Code), "%s", failure.Message)
	}
}

// unlessIgnored returns an error, or under IGNORE makes it a warning.
func (w *write) unlessIgnored(err error) error {
	if w.rules.Warn == nil {
		return err
	}
	w.warn(err)
	return nil
}

// commit cannot be interrupted once it has begun, so that a statement that was killed has changed nothing.
func (w *write) commit(operation string) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if err := w.hold.Commit(context.WithoutCancel(w.ctx), operation); err != nil {
		if open := w.session.transaction; open != nil {
			open.writes++ // it may have landed, so ROLLBACK must not claim otherwise
		}
		return fmt.Errorf("the commit to %s was not confirmed, so check the table before trying again: %w", w.name, err)
	}
	return nil
}

func (w *write) columnAt(name ast.ColIdent) (int, error) {
	at := w.schema.Index(name.String())
	if at < 0 {
		return 0, newError(codeUnknownColumn, "Unknown column '%s' in 'field list'", name.String())
	}
	return at, nil
}

func (w *write) duplicate(rows *batch.Batch, row int) error {
	parts := make([]string, len(w.schema.Key))
	for i, at := range w.schema.Key {
		parts[i] = w.columns[at].Show(&rows.Columns[at], row)
	}
	return newError(codeDuplicateKey, "Duplicate entry '%.64s' for key '%s.PRIMARY'", strings.Join(parts, "-"), w.name.Table)
}

// differs reports whether a row has other values in some columns after an edit.
func differs(before, after []batch.Column, columns []int, row int) bool {
	return slices.ContainsFunc(columns, func(at int) bool {
		a, b := &before[at], &after[at]
		switch {
		case a.States[row] != b.States[row]:
			return true
		case a.Type.InWords():
			return a.Words[row] != b.Words[row]
		}
		return !bytes.Equal(a.Bytes(row), b.Bytes(row))
	})
}

// pick returns some rows of columns. If that is all of them it copies nothing, so they must be in order.
func pick(columns []batch.Column, rows []uint32) []batch.Column {
	if len(rows) == columns[0].Len() {
		return columns
	}
	picked := make([]batch.Column, len(columns))
	for i := range columns {
		picked[i].Type = columns[i].Type
		picked[i].AppendRows(&columns[i], rows)
	}
	return picked
}

// batchOf returns the table's own among columns, which come first.
func (w *write) batchOf(columns []batch.Column) *batch.Batch {
	rows := batch.New(w.schema)
	copy(rows.Columns, columns)
	return rows
}

// A run is as many rows as are worth a query of their own.
const (
	runRows  = 64 << 10
	runBytes = 16 << 20
)

// runLength returns how many rows make a run if they hold little but defaults.
func (w *write) runLength() int {
	const cellBytes = 16
	size := 0
	for _, field := range w.schema.Fields {
		size += cellBytes + len(field.Default)
	}
	return min(runRows, 1+runBytes/size)
}

// gatherer joins chunks of rows into runs.
type gatherer struct {
	columns []batch.Column
	take    func(run []batch.Column) error
}

func (g *gatherer) add(chunk []batch.Column) error {
	if g.columns == nil {
		g.columns = make([]batch.Column, len(chunk))
	}
	for i := range chunk {
		g.columns[i].Type = chunk[i].Type
		g.columns[i].AppendRange(&chunk[i], 0, chunk[i].Len())
	}
	if run := (batch.Batch{Columns: g.columns}); run.Len() < runRows && run.Size() < runBytes {
		return nil
	}
	return g.flush()
}

func (g *gatherer) flush() error {
	run := g.columns
	if g.columns = nil; run == nil {
		return nil
	}
	return g.take(run)
}
