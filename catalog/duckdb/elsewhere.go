package duckdb

import (
	"fmt"

	"tarn/storage/table"
)

// Split is Scan for a statement that another engine runs. It returns the files that the bounds do not
// rule out and that the engine reads itself, and a snapshot of the other parts. Readings counts both.
func (q *Query) Split(snapshot *table.Snapshot, scan Scan, reads func(table.Part) bool) (files []table.Part, rest *table.Snapshot) {
	reading := Reading{scan: scan, schema: snapshot.Schema}
	others := *snapshot
	others.Parts = nil
	for _, part := range snapshot.Parts {
		switch {
		case part.DeletedRows() == part.Rows():
		case part.Tail != nil:
			others.Parts = append(others.Parts, part)
			reading.MemoryRows += int64(part.LiveRows())
		case !scan.mayMatch(snapshot.Schema, part.Stats):
			reading.FilesPruned++
		case reads(part):
			files = append(files, part)
			reading.FilesRead++
		default:
			others.Parts = append(others.Parts, part)
			reading.FilesRead++
		}
	}
	q.readings = append(q.readings, reading)
	return files, &others
}

// StartFile is Start for all the rows of a Parquet file of the lake, in their order.
func (q *Query) StartFile(key string) error {
	path, release, err := q.db.files.Local(q.ctx, key)
	if err != nil {
		return q.failure(fmt.Errorf("fetch %s: %w", key, err))
	}
	q.onClose(release)
	return q.Start("SELECT * FROM read_parquet(" + quotePath(path) + ", hive_partitioning := false)")
}
