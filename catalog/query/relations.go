package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// selfReading is a table that knows how DuckDB is to read it.
type selfReading interface {
	relation(*duckdb.Query, *plan.Scan) (string, error)
}

func (r *statement) relation(execution *duckdb.Query, scan *plan.Scan) (string, error) {
	if own, ok := scan.Table.(selfReading); ok {
		return own.relation(execution, scan)
	}
	if lake, ok := scan.Table.(*lakeTable); ok {
		return execution.Scan(r.needsOf(lake, scan))
	}
	if _, ok := scan.Table.(*systemTable); ok {
		if streamed, ok := r.engine.streamedTables[strings.ToLower(scan.Table.Name())]; ok {
			return r.streamedRelation(execution, scan, streamed)
		}
	}
	rows, err := r.rowsOf(scan)
	if err != nil {
		return "", err
	}
	return execution.Rows(rows, scanOf(scan, rows.Schema)), nil
}

func (r *statement) needsOf(lake *lakeTable, scan *plan.Scan) (*table.Snapshot, duckdb.Scan) {
	snapshot := r.tables.snapshotOf(lake)
	needs := scanOf(scan, snapshot.Schema)
	needs.Copy = r.copyOf(lake)
	return snapshot, needs
}

// rowsOf reads a table that is not in the lake, once however often the statement names it.
func (r *statement) rowsOf(scan *plan.Scan) (rows *batch.Batch, err error) {
	if described, ok := scan.Table.(*describingTable); ok { // its rows depend on the scan
		return described.read(r, scan)
	}
	name := strings.ToLower(scan.Database + "." + scan.Table.Name())
	wanted := wantedBy(scan)
	key := fmt.Sprintf("%s %q", name, wanted)
	if rows := r.tables.read[key]; rows != nil {
		return rows, nil
	}
	if system, ok := scan.Table.(*systemTable); ok {
		rows, err = system.rows(context.WithValue(r.ctx, wantedTables{}, wanted))
	} else {
		rows, err = r.readRowEngineTable(scan.Table)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	r.tables.read[key] = rows
	return rows, nil
}

func scanOf(scan *plan.Scan, schema *batch.Schema) duckdb.Scan {
	needs := duckdb.Scan{Table: scan.Database + "." + scan.Table.Name(), ByPosition: true, BesideSubqueries: scan.BesideSubqueries}
	for _, field := range scan.Fields {
		needs.Columns = append(needs.Columns, schema.Index(field.Name))
	}
	for _, bound := range scan.Bounds {
		at := schema.Index(bound.Column)
		ends := batch.Column{Type: schema.Fields[at].Type}
		for _, end := range []*batch.Column{bound.Low, bound.High} {
			if end != nil && isValueOf(end, ends.Type) {
				ends.AppendCell(end, 0)
			} else {
				ends.AppendNull()
			}
		}
		needs.Bounds = append(needs.Bounds, duckdb.Bound{Column: at, Range: ends})
	}
	return needs
}

// isValueOf reports whether a column of type t could hold a cell. The plan takes UUID and untyped columns for text.
func isValueOf(cell *batch.Column, t batch.Type) bool {
	if t.Kind == batch.UUID && cell.Type.Kind.IsText() {
		parsed, err := uuid.ParseBytes(cell.Bytes(0))
		return err == nil && parsed.String() == string(cell.Bytes(0))
	}
	return cell.Type == t
}
