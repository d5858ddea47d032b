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
	// Address, unless empty, names one more column: each row's place in Snapshot.Parts, shifted left
	// by 32 bits, plus its place in that part.
	Address string
}

const innerAddress = "address"

// innerName names a column inside a relation, where a user's name could hide DuckDB's file_index.
func innerName(position int) string { return fmt.Sprintf("c%d", position) }

// relation unites sources, which have the scan's columns under their inner names.
func (s Scan) relation(schema *batch.Schema, sources []string) string {
	var list []string
	for _, at := range s.Columns {
		list = append(list, innerName(at)+" AS "+quoteName(schema.Fields[at].Name))
	}
	if s.Address != "" {
		list = append(list, innerAddress+" AS "+quoteName(s.Address))
	}
	if len(list) == 0 {
		list = append(list, "1")
	}
	selectFrom := "SELECT " + strings.Join(list, ", ") + " FROM "
	return "(" + selectFrom + strings.Join(sources, " UNION ALL "+selectFrom) + ")"
}

// Scan returns a parenthesised SELECT of the scan's columns of a snapshot's live rows. It fetches
// the files that the bounds do not rule out, and keeps them until Close.
func (q *Query) Scan(snapshot *table.Snapshot, scan Scan) (string, error) {
	var files []file
	tail := &rowSet{scan: scan, schema: snapshot.Schema}
	for at, part := range snapshot.Parts {
		switch {
		case part.DeletedRows() == part.Rows():
		case part.Tail != nil:
			tail.add(part.Tail.Conform(snapshot.Schema), part.Deleted(), at)
		case scan.mayMatch(snapshot.Schema, part.Stats):
			files = append(files, file{Part: part, at: at})
		}
	}
	if err := q.fetch(files); err != nil {
		return "", err
	}

	var whole, holed []file
	var sources []string
	var deleted [][]uint64
	for _, file := range files {
		if file.DeletedRows() == 0 {
			whole = append(whole, file)
		} else {
			holed, deleted = append(holed, file), append(deleted, file.Deleted())
		}
	}
	if len(whole) > 0 {
		sources = append(sources, scan.parquetSource(snapshot.Schema, whole, ""))
	}
	if len(holed) > 0 {
		live := fmt.Sprintf(" WHERE %s(%d, file_index::BIGINT, file_row_number)", liveFunction, q.handle(deleted))
		sources = append(sources, scan.parquetSource(snapshot.Schema, holed, live))
	}
	if len(tail.segments) > 0 || len(sources) == 0 {
		sources = append(sources, q.rowSource(tail))
	}
	return scan.relation(snapshot.Schema, sources), nil
}

// file is a part that a scan reads from Parquet.
type file struct {
	table.Part
	at   int // in the snapshot's parts
	path string
}

// fetch gives the files their local paths.
func (q *Query) fetch(files []file) error {
	releases := make([]func(), len(files))
	group, ctx := errgroup.WithContext(q.ctx)
	group.SetLimit(fetchesAtOnce)
	for i, file := range files {
		group.Go(func() error {
			path, release, err := q.db.files.Local(ctx, file.Key)
			if err != nil {
				return fmt.Errorf("fetch %s: %w", file.Key, err)
			}
			files[i].path, releases[i] = path, release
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
		return q.failure(err)
	}
	return nil
}

// parquetSource reads columns by field id, so a file of an older schema gives NULL for
// a column that it lacks and a widened value for one that it holds narrower.
func (s Scan) parquetSource(schema *batch.Schema, files []file, where string) string {
	columns := s.Columns
	if len(columns) == 0 {
		columns = []int{0} // DuckDB wants one, though it reads none
	}
	entries := make([]string, len(columns))
	for i, at := range columns {
		_, typeName := naturalType(schema.Fields[at].Type)
		entries[i] = fmt.Sprintf("%d: {name: '%s', type: '%s', default_value: NULL}", schema.Fields[at].ID, innerName(at), typeName)
	}
	paths, firstAddresses := make([]string, len(files)), make([]string, len(files))
	for i, file := range files {
		paths[i], firstAddresses[i] = quotePath(file.path), fmt.Sprint(firstAddress(file.at))
	}
	source := fmt.Sprintf("read_parquet([%s], schema = MAP {%s}, hive_partitioning = false, can_have_nan = true)%s",
		strings.Join(paths, ", "), strings.Join(entries, ", "), where)
	if s.Address == "" {
		return source
	}
	return fmt.Sprintf("(SELECT *, ([%s]::BIGINT[])[file_index::BIGINT + 1] + file_row_number AS %s FROM %s)",
		strings.Join(firstAddresses, ", "), innerAddress, source)
}

func firstAddress(part int) int64 {
	return int64(part) << 32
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
