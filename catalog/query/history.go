package query

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// pastName is a table's id, and what a statement asks of its history.
type pastName struct {
	id   string
	asOf any
}

// pastRead is a version or a range of changes, pinned once however often a statement names it or is bound.
type pastRead struct {
	snapshot *table.Snapshot
	changes  *table.Changes
}

// GetTableNamesAsOf is refused, as only tables have a history.
func (d lakeDatabase) GetTableNamesAsOf(*sql.Context, any) ([]string, error) {
	return nil, unsupported("AS OF outside a query", "")
}

func (d lakeDatabase) GetTableInsensitiveAsOf(ctx *sql.Context, name string, asOf any) (sql.Table, bool, error) {
	past, ok := plan.PastOf(asOf)
	if !ok {
		return nil, false, unsupported("AS OF outside a query", "")
	}
	def, ok, err := findTable(ctx, d.catalog, d.name, name)
	if !ok {
		return nil, false, cmp.Or(err, noSuchTable(d.name, name))
	}
	scope, key := scopeOf(ctx), pastName{def.ID, asOf}
	if scope.past == nil {
		scope.past = map[pastName]*pastRead{}
	}
	read := scope.past[key]
	if read == nil {
		if read, err = scope.statement.readPast(def, past); err != nil {
			return nil, false, err
		}
		scope.past[key] = read
	}
	if past.Changes {
		return &changesTable{newTableInfo(def.Database, def.Name, read.changes.Schema), read.changes, ctx}, true, nil
	}
	return newFixedTable(def, read.snapshot), true, nil
}

func (r *statement) readPast(def catalog.Table, past plan.Past) (*pastRead, error) {
	opened, err := r.engine.catalog.Open(r.ctx, def)
	if err != nil {
		return nil, withCodes(err, codeUnknown, codeUnknownTable, codeUnknown)
	}
	points := make([]table.Point, len(past.Points))
	for i, text := range past.Points {
		if points[i], err = r.evaluatePoint(text); err != nil {
			return nil, err
		}
	}
	read := &pastRead{}
	var release func()
	switch {
	case !past.Changes:
		read.snapshot, release, err = opened.At(r.ctx, points[0])
	case len(points) == 1:
		read.changes, release, err = opened.Changes(r.ctx, points[0], nil)
	default:
		read.changes, release, err = opened.Changes(r.ctx, points[0], &points[1])
	}
	if err != nil && mayRead(r.rights(), def.Database, def.Name) { // a view does not name what it hides
		err = fmt.Errorf("%s: %w", def.FullName(), err)
	}
	if err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, release)
	return read, nil
}

// evaluatePoint works out an expression that names a version.
func (r *statement) evaluatePoint(text string) (table.Point, error) {
	tree, err := ast.Parse("SELECT CAST((" + text + ") AS CHAR) LIMIT 1")
	selection, ok := tree.(*ast.Select)
	if err != nil || !ok {
		return table.Point{}, unsupported("This expression in AS OF or table_changes", "")
	}
	// It has a scope of its own, or it would take the place of the snapshots that the statement has pinned.
	inner := *r
	inner.cleanups, inner.tables = nil, &tableScope{}
	defer inner.finish()
	result, err := inner.startSelect(selection, plan.Settings{})
	if err != nil {
		return table.Point{}, err
	}
	rows, err := result.Next()
	if err != nil {
		return table.Point{}, err
	}
	if rows.Columns[0].States[0] != batch.Present {
		return table.Point{}, badPoint("NULL")
	}
	return r.pointOf(string(rows.Columns[0].Bytes(0)))
}

// PointOf reads a procedure's argument that names a version, as AS OF does. ctx is the statement's.
func PointOf(ctx context.Context, text string) (table.Point, error) {
	return ctx.Value(tableScopeKey{}).(*tableScope).statement.pointOf(text)
}

// pointOf reads a version, a savepoint's name or a time, which is in the session's zone unless it gives its own.
func (r *statement) pointOf(text string) (table.Point, error) {
	if table.IsSavepointName(text) {
		return table.Point{Savepoint: text}, nil
	}
	if version, err := strconv.ParseInt(text, 10, 64); err == nil {
		return table.Point{Version: version}, nil
	}
	name, err := r.ctx.GetSessionVariable(r.ctx, "time_zone")
	if err != nil {
		return table.Point{}, err
	}
	zone, err := scalar.ParseZone(fmt.Sprint(name))
	if err != nil {
		return table.Point{}, err
	}
	for _, layout := range []string{time.DateTime, time.DateTime + "Z07:00", "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), zone); err == nil && !at.IsZero() {
			return table.Point{Time: at}, nil
		}
	}
	return table.Point{}, badPoint(fmt.Sprintf("%.40q", text))
}

func badPoint(found string) error {
	return newError(codeWrongArguments, "Expected a version, a time such as '2027-01-01 12:00:00' or a savepoint's name, found %s", found)
}

// changesTable is a call of table_changes.
type changesTable struct {
	tableInfo
	changes *table.Changes
	ctx     context.Context // the statement's
}

func (t *changesTable) relation(execution *duckdb.Query, scan *plan.Scan) (string, error) {
	columns, schema := scanOf(scan, t.schema).Columns, &batch.Schema{}
	if len(columns) == 0 { // rows can be counted only in some column, and this one is in no file
		columns = []int{len(t.schema.Fields) - 1}
	}
	for _, at := range columns {
		schema.Fields = append(schema.Fields, t.schema.Fields[at])
	}
	return execution.Stream(schema, scanOf(scan, schema), func() func() (*batch.Batch, error) {
		reader := t.changes.Read(columns)
		return func() (*batch.Batch, error) { return reader.Next(t.ctx) }
	}), nil
}
