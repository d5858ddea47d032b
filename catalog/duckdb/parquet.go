package duckdb

import (
	"fmt"
	"regexp"
	"runtime/cgo"
	"slices"
	"strings"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

const liveFunction = "tarn_live"

// parquetSource returns a parenthesised SELECT of the files' live rows. A file of an older
// schema gives NULL for a column that it lacks and a widened value for one that it holds narrower.
func (q *Query) parquetSource(schema *batch.Schema, scan Scan, files []file) string {
	paths, firstAddresses := make([]string, len(files)), make([]string, len(files))
	deleted, where := make([][]uint64, len(files)), ""
	for i, file := range files {
		paths[i], firstAddresses[i], deleted[i] = quotePath(file.path), fmt.Sprint(firstAddress(file.at)), file.Deleted()
	}
	if slices.ContainsFunc(files, func(f file) bool { return f.DeletedRows() > 0 }) {
		where = fmt.Sprintf(" WHERE %s(%d, file_index::BIGINT, file_row_number)", liveFunction, q.handle(deleted))
	}
	list, matching := scan.byName(schema)
	if schema.DroppedID > 0 || slices.ContainsFunc(schema.Fields, hasReservedName) {
		list, matching = scan.byID(schema)
	}
	if scan.Address != "" {
		list = append(list, fmt.Sprintf("([%s]::BIGINT[])[file_index::BIGINT + 1] + file_row_number AS %s", strings.Join(firstAddresses, ", "), innerAddress))
	}
	if len(list) == 0 {
		list = append(list, "1")
	}
	return fmt.Sprintf("(SELECT %s FROM read_parquet([%s], %s, hive_partitioning = false, can_have_nan = true) files%s)",
		strings.Join(list, ", "), strings.Join(paths, ", "), matching, where)
}

// reservedName matches what a source's SELECT means by a name if no column has it, such as file_index.
var reservedName = regexp.MustCompile(`(?i)^(file(s|name|_index|_row_\w+)|r\d+c\d+|` + innerAddress + `)$`)

func hasReservedName(field batch.Field) bool {
	return reservedName.MatchString(delta.PhysicalName(field))
}

// byName is the only way of matching columns under which DuckDB's planner sees their statistics.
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

// registerLiveFilter adds the function that tells whether a row of a file is not deleted. Its
// arguments are a handle on one bitmap per file, the file's position, and the row's.
func registerLiveFilter(connection mapping.Connection) error {
	word := batch.Of(batch.Int64)
	return registerScalar(connection, liveFunction, []batch.Type{word, word, word}, batch.Of(batch.Bool),
		func(input mapping.DataChunk, output mapping.Vector) error {
			count := int(mapping.DataChunkGetSize(input))
			if count == 0 {
				return nil
			}
			argument := func(at mapping.IdxT) []int64 { return cells[int64](mapping.DataChunkGetVector(input, at), count) }
			deleted := cgo.Handle(argument(0)[0]).Value().([][]uint64)
			files, rows, live := argument(1), argument(2), cells[bool](output, count)
			for i := range live {
				bitmap := deleted[files[i]]
				live[i] = bitmap == nil || !isSet(bitmap, int(rows[i]))
			}
			return nil
		})
}
