package duckdb

import (
	"fmt"
	"runtime/cgo"
	"strings"

	"github.com/duckdb/duckdb-go/v2/mapping"
	"golang.org/x/sync/errgroup"

	"tarn/storage/batch"
	"tarn/storage/table"
)

const (
	liveFunction  = "tarn_live"
	fetchesAtOnce = 8
)

// Scan says what a statement needs of a table.
type Scan struct {
	// Columns holds positions in the schema.
	Columns []int
	// Bounds only save work: the statement must still apply its own conditions.
	Bounds []Bound
}

// innerName names a column inside a relation, where a user's name could hide DuckDB's file_index.
func innerName(position int) string { return fmt.Sprintf("c%d", position) }

// relation unites sources, which have the scan's columns under their inner names.
func (s Scan) relation(schema *batch.Schema, sources []string) string {
	list := []string{"1"}
	if len(s.Columns) > 0 {
		list = list[:0]
	}
	for _, at := range s.Columns {
		list = append(list, innerName(at)+" AS "+quoteName(schema.Fields[at].Name))
	}
	selectFrom := "SELECT " + strings.Join(list, ", ") + " FROM "
	return "(" + selectFrom + strings.Join(sources, " UNION ALL "+selectFrom) + ")"
}

// Scan returns a parenthesised SELECT of the scan's columns of a snapshot's live rows. It fetches
// the files that the bounds do not rule out, and keeps them until Close.
func (q *Query) Scan(snapshot *table.Snapshot, scan Scan) (string, error) {
	var files []table.Part
	tail := &rowSet{scan: scan, schema: snapshot.Schema}
	for _, part := range snapshot.Parts {
		switch {
		case part.DeletedRows() == part.Rows():
		case part.Tail != nil:
			tail.add(part.Tail.Conform(snapshot.Schema), part.Deleted())
		case scan.mayMatch(snapshot.Schema, part.Stats):
			files = append(files, part)
		}
	}
	paths, err := q.fetch(files)
	if err != nil {
		return "", err
	}

	var whole, holed, sources []string
	var deleted [][]uint64
	for i, file := range files {
		if file.DeletedRows() == 0 {
			whole = append(whole, paths[i])
		} else {
			holed, deleted = append(holed, paths[i]), append(deleted, file.Deleted())
		}
	}
	if len(whole) > 0 {
		sources = append(sources, scan.parquetSource(snapshot.Schema, whole))
	}
	if len(holed) > 0 {
		sources = append(sources, fmt.Sprintf("%s WHERE %s(%d, file_index::BIGINT, file_row_number)",
			scan.parquetSource(snapshot.Schema, holed), liveFunction, q.handle(deleted)))
	}
	if len(tail.segments) > 0 || len(sources) == 0 {
		sources = append(sources, q.rowSource(tail))
	}
	return scan.relation(snapshot.Schema, sources), nil
}

// fetch returns the files' local paths, quoted.
func (q *Query) fetch(files []table.Part) ([]string, error) {
	paths, releases := make([]string, len(files)), make([]func(), len(files))
	group, ctx := errgroup.WithContext(q.ctx)
	group.SetLimit(fetchesAtOnce)
	for i, file := range files {
		group.Go(func() error {
			path, release, err := q.db.files.Local(ctx, file.Key)
			if err != nil {
				return fmt.Errorf("fetch %s: %w", file.Key, err)
			}
			paths[i], releases[i] = quotePath(path), release
			return nil
		})
	}
	err := group.Wait()
	for _, release := range releases {
		if release != nil {
			q.onClose(release)
		}
	}
	if err != nil {
		return nil, q.failure(err)
	}
	return paths, nil
}

// parquetSource reads columns by field id, so a file of an older schema gives NULL for
// a column that it lacks and a widened value for one that it holds narrower.
func (s Scan) parquetSource(schema *batch.Schema, paths []string) string {
	columns := s.Columns
	if len(columns) == 0 {
		columns = []int{0} // DuckDB wants one, though it reads none
	}
	entries := make([]string, len(columns))
	for i, at := range columns {
		_, typeName := naturalType(schema.Fields[at].Type)
		entries[i] = fmt.Sprintf("%d: {name: '%s', type: '%s', default_value: NULL}", schema.Fields[at].ID, innerName(at), typeName)
	}
	return fmt.Sprintf("read_parquet([%s], schema = MAP {%s}, hive_partitioning = false, can_have_nan = true)",
		strings.Join(paths, ", "), strings.Join(entries, ", "))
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
				live[i] = !isSet(deleted[files[i]], int(rows[i]))
			}
			return nil
		})
}
