package duckdb

import (
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

// parquetSource returns a parenthesised SELECT of the files' live rows. A file of an older
// schema gives NULL for a column that it lacks and a widened value for one that it holds narrower.
func (q *Query) parquetSource(schema *batch.Schema, scan Scan, files []file) (string, error) {
	clashes, err := q.db.reserved.within(schema, files)
	if err != nil {
		return "", err
	}
	paths, firstAddresses := make([]string, len(files)), make([]string, len(files))
	for i, file := range files {
		paths[i], firstAddresses[i] = quotePath(file.path), fmt.Sprint(firstAddress(file.at))
	}
	list, matching := scan.byName(schema)
	if clashes {
		list, matching = scan.byID(schema)
	}
	if scan.Address != "" {
		list = append(list, fmt.Sprintf("([%s]::BIGINT[])[file_index::BIGINT + 1] + file_row_number AS %s", strings.Join(firstAddresses, ", "), innerAddress))
	}
	where := ""
	if slices.ContainsFunc(files, func(f file) bool { return f.DeletedRows() > 0 }) {
		where = " WHERE "+q.liveTest(files)
	}
	if len(list) == 0 {
		list = append(list, "1")
	}
	return fmt.Sprintf("(SELECT %s FROM read_parquet([%s], %s, hive_partitioning = %s, can_have_nan = true) files%s)",
		strings.Join(list, ", "), strings.Join(paths, ", "), matching, lateZero, where), nil
}

// byName is the only way of matching columns under which DuckDB's planner sees their statistics.
// It is safe because no two columns of a table ever have one name in its files.
func (s Scan) byName(schema *batch.Schema) (list []string, matching string) {
	for _, at := range s.Columns {
		name := quoteName(delta.PhysicalName(schema.Fields[at]))
		_, typeName := naturalType(schema.Fields[at].Type)
		// A name means the files' column, and the alias before it only if no file has one.
		list = append(list, fmt.Sprintf("NULL AS %s, CAST(%[1]s AS %s) AS %s", name, typeName, s.innerName(at)))
	}
	return list, "union_by_name = true"
}

// byID suits files that may hold a column of any name.
func (s Scan) byID(schema *batch.Schema) (list []string, matching string) {
	columns := s.Columns
	if len(columns) == 0 {
		columns = []int{0} // DuckDB wants one, though it reads none
	}
	var entries []string
	for _, at := range columns {
		_, typeName := naturalType(schema.Fields[at].Type)
		list = append(list, s.innerName(at))
		entries = append(entries, fmt.Sprintf("%d: {name: '%s', type: '%s', default_value: NULL}", schema.Fields[at].ID, s.innerName(at), typeName))
	}
	return list, "schema = MAP {" + strings.Join(entries, ", ") + "}"
}
