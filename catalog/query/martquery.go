package query

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog"
	"tarn/catalog/coerce"
	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/printer"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// clockShift moves every part of a date and a time.
const clockShift = 400*24*time.Hour + time.Hour + time.Minute + 1111111*time.Microsecond

// MartQuery is a mart's query, bound with its owner's rights. It runs any tree made of its parts, and must be closed.
type MartQuery struct {
	*plan.Query
	// Fields hold the result's columns, and have no ids.
	Fields []batch.Field
	// Fingerprint is the same for two bindings that compute the same from the same rows of the same tables.
	Fingerprint string
	// Timed says that the result can change while no table does.
	Timed bool

	run *statement
}

func newDetachedState(e *Engine, identity Identity) sessionState {
	return sessionState{sql.NewBaseSessionWithClientServer("", sql.Client{User: identity.User, Address: identity.Host}, 0), e}
}

// BindMart binds a mart's query at a time, to snapshots that the caller keeps pinned, by table id.
// With none, the query can be examined but not run.
func (e *Engine) BindMart(ctx context.Context, mart catalog.Mart, now time.Time, snapshots map[string]*table.Snapshot) (q *MartQuery, err error) {
	session, err := e.ownerSession(mart.Owner)
	if err != nil {
		return nil, err
	}
	run := session.begin(ctx)
	defer func() {
		if err = run.settle(err, recover()); err != nil {
			run.finish()
		}
	}()
	run.tables.pinned, q = snapshots, &MartQuery{run: run}
	if err := q.lower(mart.Select, now); err != nil {
		return nil, err
	}
	for _, scan := range q.Scans {
		if input, ok := q.Input(scan); ok && snapshots != nil && snapshots[input.ID] == nil {
			return nil, newError(codeDefinitionChanged, "Table definition has changed, please retry")
		}
	}
	columns := columnsOf(run.ctx, q.Query)
	for i := range columns {
		columns[i].Nullable = true
	}
	q.Fields, err = fieldsOf(columns)
	return q, err
}

func (q *MartQuery) lower(text string, now time.Time) error {
	syntax, err := q.run.parseView(text)
	if err != nil {
		return err
	}
	if syntax.GetInto() != nil {
		return unsupported("SELECT ... INTO", "")
	}
	if syntax, err = q.run.prepareSelect(syntax); err != nil {
		return err
	}
	bound, _, err := q.run.bind(syntax)
	if err != nil {
		return err
	}
	// The clock is read during lowering, so a query that reads it comes out differently at another time.
	later, err := plan.Lower(q.run.ctx, bound, plan.Settings{Now: now.Add(clockShift), Stored: true})
	if err != nil {
		return err
	}
	if q.Query, err = plan.Lower(q.run.ctx, bound, plan.Settings{Now: now, Stored: true}); err != nil {
		return err
	}
	q.Fingerprint = q.fingerprint(q.Query, now)
	q.Timed = q.Fingerprint != q.fingerprint(later, now) || slices.ContainsFunc(q.Scans, func(scan *tree.Scan) bool {
		_, isInput := q.Input(scan)
		return !isInput
	})
	return nil
}

func (q *MartQuery) fingerprint(of *plan.Query, now time.Time) string {
	text := printer.Plain.Print(of.Root, func(scan *tree.Scan) string {
		lake, ok := scan.Table.(*lakeTable)
		if !ok {
			return now.String()
		}
		identity := lake.def.ID
		if lake.fixed != nil {
			identity += fmt.Sprint("@", lake.fixed.Version)
		}
		for _, used := range scan.Fields {
			field := lake.schema.Fields[lake.schema.Index(used.Name)]
			identity += fmt.Sprint(" ", field.ID, field.Type)
		}
		return identity
	})
	for _, column := range of.Columns {
		text += fmt.Sprintf(" %q %s", column.Label, column.Type)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
}

// Close releases what the query holds.
func (q *MartQuery) Close() { q.run.finish() }

// Input returns the table whose present rows a scan reads, unless it reads history or a system table.
func (q *MartQuery) Input(scan *tree.Scan) (catalog.Table, bool) {
	if lake, ok := scan.Table.(*lakeTable); ok && lake.fixed == nil {
		return lake.def, true
	}
	return catalog.Table{}, false
}

// ScanAt returns a scan of an input at another snapshot, which the caller keeps pinned.
func (q *MartQuery) ScanAt(scan *tree.Scan, snapshot *table.Snapshot) *tree.Scan {
	moved := *scan
	moved.Table = newFixedTable(scan.Table.(*lakeTable).def, snapshot)
	return &moved
}

// ScanRows returns a scan that gives each column of some rows under one of the outputs.
func (q *MartQuery) ScanRows(rows *batch.Batch, outputs []*tree.Column) *tree.Scan {
	named := &batch.Batch{Schema: &batch.Schema{}, Columns: rows.Columns}
	for i, column := range rows.Columns {
		named.Schema.Fields = append(named.Schema.Fields, batch.Field{ID: int32(i + 1), Name: fmt.Sprint("v", i), Type: column.Type})
	}
	return &tree.Scan{Table: &batchTable{tableInfo{schema: named.Schema}, named}, Fields: named.Schema.Fields, Outputs: outputs}
}

// ScanAddresses returns a scan of some columns of a snapshot, and last of each row's address (see duckdb.Scan).
func (q *MartQuery) ScanAddresses(snapshot *table.Snapshot, columns []int, outputs []*tree.Column) *tree.Scan {
	own := newSnapshotTable(snapshot)
	scan := &tree.Scan{Table: own, Outputs: outputs}
	for _, at := range append(slices.Clip(columns), len(snapshot.Schema.Fields)) {
		scan.Fields = append(scan.Fields, own.schema.Fields[at])
	}
	return scan
}

func newSnapshotTable(snapshot *table.Snapshot) *ownTable {
	fields := append(slices.Clip(snapshot.Schema.Fields), batch.Field{Name: addressName, Type: batch.Of(batch.Int64)})
	return &ownTable{tableInfo{schema: &batch.Schema{Fields: fields}}, snapshot}
}

// Run evaluates a tree, and gives take its rows a chunk at a time. An error of take's is returned as it is.
func (q *MartQuery) Run(node tree.Node, take func(rows *batch.Batch) error) error {
	execution := q.run.engine.duck.NewQuery(q.run.ctx)
	defer execution.Close()
	if err := q.start(execution, node); err != nil {
		return q.run.settle(err, nil)
	}
	for {
		rows, err := execution.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return q.run.settle(err, nil)
		}
		if err := take(rows); err != nil {
			return err
		}
	}
}

func (q *MartQuery) start(execution *duckdb.Query, node tree.Node) (err error) {
	defer funcs.Catch(&err)
	return execution.Start(printer.DuckDB.Print(node, func(scan *tree.Scan) string {
		relation, err := q.run.relation(execution, scan)
		if err != nil {
			funcs.Abort(err)
		}
		return relation
	}))
}

// Storer returns a function that puts rows of the query's result into a schema with its Fields.
// The rows may have further columns, and share their buffers with what is returned.
func (q *MartQuery) Storer(schema *batch.Schema) func(rows *batch.Batch) (*batch.Batch, error) {
	columns, forms := make([]*coerce.Column, len(schema.Fields)), formsOf(q.Query)
	for i, field := range schema.Fields {
		columns[i] = coerce.Rules{Zone: time.UTC}.Column(field)
	}
	return func(rows *batch.Batch) (stored *batch.Batch, err error) {
		stored = batch.New(schema)
		for i, column := range columns {
			if stored.Columns[i], err = column.Convert(&rows.Columns[i], forms[i], 1); err != nil {
				return nil, AsError(err)
			}
		}
		return stored, nil
	}
}

// CountFalse evaluates a condition over a snapshot, with no rights, and returns for how many rows it is false.
// One that aggregates is evaluated once. Any table that it names is the snapshot.
func (e *Engine) CountFalse(ctx context.Context, condition string, snapshot *table.Snapshot) (count int64, err error) {
	run := (&Session{engine: e, ctx: e.ctx, state: newDetachedState(e, Identity{})}).begin(ctx)
	defer run.finish()
	defer func() { err = run.settle(err, recover()) }()
	syntax, err := run.parseView("SELECT COUNT(*) FROM (SELECT (" + condition + "\n) AS holds FROM mart) checked WHERE NOT holds")
	if err != nil {
		return 0, err
	}
	info := newTableInfo(sql.InformationSchemaDatabaseName, "tarn "+rand.Text(), snapshot.Schema)
	run.tables.own = map[string]sql.Table{info.name: &lakeTable{tableInfo: info, fixed: snapshot}}
	if err := walkSources(&batchTable{tableInfo: info}, nil, syntax); err != nil {
		return 0, err
	}
	selected, err := run.planSource(syntax)
	if err != nil {
		return 0, err
	}
	err = eachChunk(selected, func(_ []coerce.Form, cells []batch.Column) error {
		count = cells[0].Words[0]
		return nil
	})
	return count, err
}

func formsOf(query *plan.Query) []coerce.Form {
	forms := make([]coerce.Form, len(query.Columns))
	for i, column := range query.Root.Columns() {
		if forms[i] = coerce.FormOf(query.Columns[i].Vector.Kind, query.Columns[i].Fraction); column.Of.Hex {
			forms[i].Kind = coerce.Hex
		}
	}
	return forms
}
