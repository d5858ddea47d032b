package duckdb

import (
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

// fileSet is the files of one scan. DuckDB takes longer to parse and bind a statement
// than to run many, so their SQL leaves out whatever they do not need.
type fileSet struct {
	scan   Scan
	schema *batch.Schema
	files  []file
	// clashes says that a file may hold a column with a reserved name.
	clashes bool
	// live, unless empty, is 1 for the rows that are not deleted and 0 for the others.
	live string
	// aliases, unless empty, names the files' columns by their positions.
	aliases string
}

func (q *Query) newFileSet(schema *batch.Schema, scan Scan, files []file) (set fileSet, err error) {
	set = fileSet{scan: scan, schema: schema, files: files, live: q.liveTest(files)}
	set.clashes, err = q.db.reserved.within(schema, files)
	return set, err
}

// allHold reports whether DuckDB is known to find a column in every file, with its natural type.
func (s fileSet) allHold(field batch.Field) bool {
	return slices.Contains([]batch.Kind{batch.Int32, batch.Int64, batch.Decimal, batch.Float64, batch.Date, batch.String}, field.Type.Kind) &&
		!slices.ContainsFunc(s.files, func(f file) bool {
			column, known := f.Stats.Columns[field.ID]
			return !known || column.Bounds.Type != field.Type || column.Nulls == f.Stats.Rows
		})
}

// startsWithColumns reports whether the source has nothing before or between the scan's columns.
func (s fileSet) startsWithColumns() bool {
	return !s.clashes && !slices.ContainsFunc(s.scan.Columns, func(at int) bool { return !s.allHold(s.schema.Fields[at]) })
}

// source returns a FROM clause that has the live rows, under the scan's inner names. A file of an
// older schema gives NULL for a column that it lacks and a widened value for one that it holds narrower.
func (s fileSet) source() string {
	list, matching := s.byName(), matchByName
	if s.clashes {
		list, matching = s.byID()
	}
	return s.selection(list, matching)
}

func (s fileSet) selection(list []string, matching string) string {
	if s.scan.Address != "" {
		firstAddresses := make([]string, len(s.files))
		for i, file := range s.files {
			firstAddresses[i] = fmt.Sprint(firstAddress(file.at))
		}
		list = append(list, fmt.Sprintf("([%s]::BIGINT[])[file_index::BIGINT + 1] + file_row_number AS %s", strings.Join(firstAddresses, ", "), innerAddress))
	}
	paths := make([]string, len(s.files))
	for i, file := range s.files {
		paths[i] = quotePath(file.path)
	}
	text := fmt.Sprintf("read_parquet([%s], %s, hive_partitioning := %s", strings.Join(paths, ", "), matching, lateZero)
	if slices.ContainsFunc(s.scan.Columns, func(at int) bool { return s.schema.Fields[at].Type.Kind.IsFloat() }) {
		text += ", can_have_nan := true"
	}
	return liveRows(list, text+") files"+s.aliases, s.live, isNarrowedDimension(s.scan, rowsOf(s.files)))
}

// matchByName is the only way of matching columns under which DuckDB's planner sees their statistics.
// It is safe because no two columns of a table ever have one name in its files.
const matchByName = "union_by_name := true"

func (s fileSet) byName() (list []string) {
	for _, at := range s.scan.Columns {
		field := s.schema.Fields[at]
		value := quoteName(delta.PhysicalName(field))
		if !s.allHold(field) {
			_, typeName := naturalType(field.Type)
			// A name means the files' column, and the alias before it only if no file has one.
			value = fmt.Sprintf("NULL AS %s, CAST(%[1]s AS %s)", value, typeName)
		}
		list = append(list, value+" AS "+s.scan.innerName(at))
	}
	return list
}

// byID suits files that may hold a column of any name.
func (s fileSet) byID() (list []string, matching string) {
	columns := s.scan.Columns
	if len(columns) == 0 {
		columns = []int{0} // DuckDB wants one, though it reads none
	}
	var entries []string
	for _, at := range columns {
		field, name := s.schema.Fields[at], s.scan.innerName(at)
		_, typeName := naturalType(field.Type)
		list = append(list, name)
		entries = append(entries, fmt.Sprintf("%d: {name: '%s', type: '%s', default_value: NULL}", field.ID, name, typeName))
	}
	return list, "schema := MAP {" + strings.Join(entries, ", ") + "}"
}
