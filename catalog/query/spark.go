package query

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/catalog/plan/printer"
	"tarn/catalog/spark"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// suitsSpark reports whether a query reads stored rows, and none that only this statement has.
// So a driver's chatter, and the search for the rows that a write changes, stay on this server.
func suitsSpark(query *plan.Query) (suits bool) {
	for _, scan := range query.Scans {
		switch scan.Table.(type) {
		case *ownTable, *batchTable:
			return false
		case *lakeTable, *changesTable:
			suits = true
		}
	}
	return suits
}

// sparkExecution runs a query on Spark. DuckDB reads what has to be staged, and the files of the result.
type sparkExecution struct {
	run        *statement
	connection string
	job        *spark.Job
	// tables has the readings, and never starts.
	tables *duckdb.Query
	// summary has a line for each scan.
	summary strings.Builder

	unread  []string
	current *duckdb.Query
}

// planOnSpark readies a query whose tables are pinned. It is closed with its statement, if not before.
func (r *statement) planOnSpark(name string, query *plan.Query) (*selection, error) {
	connection, err := r.engine.sparkConnection(r.ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := query.Spark(func(*plan.Scan) string { return "" }); err != nil {
		return nil, err
	}
	e := &sparkExecution{run: r, connection: name, tables: r.engine.duck.NewQuery(r.ctx)}
	if e.job, err = spark.Begin(r.ctx, connection, r.engine.files); err != nil {
		return nil, err
	}
	r.cleanups, r.executions = append(r.cleanups, e.Close), append(r.executions, e.tables)
	relations := map[*plan.Scan]string{}
	for _, scan := range query.Scans {
		if relations[scan], err = e.job.Relation(e.input(scan)); err != nil {
			return nil, e.failure(err)
		}
	}
	text, err := query.Spark(func(scan *plan.Scan) string { return relations[scan] })
	return &selection{e, query, text}, err
}

func (e *sparkExecution) input(scan *plan.Scan) spark.Input {
	in := spark.Input{Scan: scan}
	lake, stored := scan.Table.(*lakeTable)
	if !stored {
		in.Rest = e.rows(scan, func(local *duckdb.Query) (string, error) { return e.run.relation(local, scan) })
		fmt.Fprintf(&e.summary, "Table %s.%s: staged\n", scan.Database, scan.Table.Name())
		return in
	}
	snapshot := e.run.tables.snapshotOf(lake)
	needs := scanOf(scan, snapshot.Schema)
	for _, at := range needs.Columns {
		in.Fields = append(in.Fields, snapshot.Schema.Fields[at])
	}
	files, rest := e.tables.Split(snapshot, needs, func(part table.Part) bool { return spark.Reads(part, in.Fields) })
	in.Files, in.Rest = files, e.rows(scan, func(local *duckdb.Query) (string, error) { return local.Scan(rest, needs) })
	reading := e.tables.Readings()[len(e.tables.Readings())-1]
	fmt.Fprintf(&e.summary, "Table %s: version %d, files read=%d pruned=%d staged=%d, rows in memory=%d\n",
		needs.Table, snapshot.Version, len(files), reading.FilesPruned, reading.FilesRead-len(files), reading.MemoryRows)
	return in
}

// rows returns the rows of a relation of DuckDB's, in a scan's columns.
func (e *sparkExecution) rows(scan *plan.Scan, relation func(*duckdb.Query) (string, error)) spark.Rows {
	return func(take func(*batch.Batch) error) error {
		local := e.run.engine.duck.NewQuery(e.run.ctx)
		defer local.Close()
		from, err := relation(local)
		if err != nil {
			return err
		}
		return eachBatch(local, printer.DuckDB.Print(scan, func(*plan.Scan) string { return from }), take)
	}
}

// Start returns when the whole result is in the lake.
func (e *sparkExecution) Start(text string) (err error) {
	e.unread, err = e.job.Run(text)
	return e.failure(err)
}

func (e *sparkExecution) Next() (*batch.Batch, error) {
	for {
		if e.current != nil {
			if rows, err := e.current.Next(); !errors.Is(err, io.EOF) {
				return rows, err
			}
			e.current.Close()
			e.current = nil
		}
		if len(e.unread) == 0 {
			return nil, io.EOF
		}
		e.current = e.run.engine.duck.NewQuery(e.run.ctx)
		if err := e.current.StartFile(e.unread[0]); err != nil {
			return nil, err
		}
		e.unread = slices.Delete(e.unread, 0, 1)
	}
}

func (e *sparkExecution) Explain(text string, analyze bool) (string, error) {
	if analyze {
		return "", unsupported("EXPLAIN ANALYZE on Spark", "see the query on Spark's own page")
	}
	steps, err := e.job.Explain(text)
	return fmt.Sprintf("On Spark, through connection %s\n%s\n%s", e.connection, steps, e.summary.String()), e.failure(err)
}

func (e *sparkExecution) Close() {
	if e.current != nil {
		e.current.Close()
	}
	e.job.Close()
}

// failure gives an error of Spark's the code that it would have on DuckDB.
func (e *sparkExecution) failure(err error) error {
	failure, ok := errors.AsType[*spark.Error](err)
	if !ok {
		return err
	}
	switch failure.Class {
	case spark.Raised:
		return fromDuckDB(&duckdb.Error{Message: failure.Message})
	case spark.Other:
		e.run.engine.logger.Warn("a query failed on Spark", "connection", e.connection, "error", failure.Detail)
	}
	return newError([...]uint16{
		spark.Other: codeUnknown, spark.OutOfRange: codeOutOfRange, spark.ManyRows: codeSubqueryRows, spark.Unsupported: codeUnsupported,
	}[failure.Class], "%s", failure.Message)
}

// RunOn is Run for the whole query, on a connection to Spark.
func (q *MartQuery) RunOn(connection string, take func(rows *batch.Batch) error) error {
	selected, err := q.run.planOnSpark(connection, q.Query)
	if err != nil {
		return q.run.settle(err, nil)
	}
	defer selected.Close()
	var refused error // by take, which is returned as it is
	err = eachBatch(selected, selected.text, func(rows *batch.Batch) error {
		refused = take(rows)
		return refused
	})
	return cmp.Or(refused, q.run.settle(err, nil))
}

// CheckEngine fails unless the mart's owner may use a connection to Spark, and Spark can say the query.
func (q *MartQuery) CheckEngine(connection string) error {
	_, err := q.run.engine.sparkConnection(q.run.ctx, connection)
	if err == nil {
		_, err = q.Spark(func(*plan.Scan) string { return "" })
	}
	return q.run.settle(err, nil)
}
