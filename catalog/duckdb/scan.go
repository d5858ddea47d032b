package duckdb

import (
	"fmt"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// Scan says what a statement needs of a table.
type Scan struct {
	// Table is the name under which Explain shows it.
	Table string
	// Columns holds positions in the schema.
	Columns []int
	// Bounds only save work: the statement must still apply its own conditions.
	Bounds []Bound
	// Address, unless empty, names one more column: each row's place in Snapshot.Parts, shifted left
	// by 32 bits, plus its place in that part.
	Address string
	// Copy, if set, lets the scan use the table's caches: its copy and its key index.
	Copy *CopyOf
	// ByPosition says that the statement takes the columns by their order, so they may have any names, and others after them.
	ByPosition bool
	// BesideSubqueries says that the statement may test rows by IN or EXISTS.
	BesideSubqueries bool

	number int // among the query's readings
}

const innerAddress = "tarn_address"

// innerName names a column inside a relation, where a user's name could hide DuckDB's file_index.
// Explain finds the table and the column by it.
func (s Scan) innerName(position int) string { return fmt.Sprintf("r%dc%d", s.number, position) }

// relation unites sources, which have the scan's columns under their inner names.
func (s Scan) relation(schema *batch.Schema, sources []string) string {
	var list []string
	for _, at := range s.Columns {
		list = append(list, s.innerName(at)+" AS "+quoteName(schema.Fields[at].Name))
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
// those columns of the files that the bounds do not rule out, and keeps them until Close.
func (q *Query) Scan(snapshot *table.Snapshot, scan Scan) (string, error) {
	if at, found := q.locate(snapshot, scan); found {
		set, err := q.readRow(snapshot, scan, at)
		if err != nil {
			return "", err
		}
		return set.scan.relation(snapshot.Schema, []string{q.rowSource(set)}), nil
	}
	if scan.number = len(q.readings); !q.mayUseCaches(scan) {
		scan.Copy = nil
	}
	reading := Reading{scan: scan, schema: snapshot.Schema}
	files, tail := reading.choose(snapshot)
	var sources []string
	if source, rest := q.readCopy(snapshot, &reading, files); source != "" {
		sources, files, reading.FilesInCopy = append(sources, source), rest, len(files)-len(rest)
	}
	q.readings = append(q.readings, reading)
	if err := q.fetch(snapshot.Schema, scan, files); err != nil {
		return "", err
	}

	inOrder := scan.ByPosition
	if len(files) > 0 && files[0].Foreign != nil {
		attached, err := q.attachedSources(snapshot.Schema, scan, files)
		if err != nil {
			return "", err
		}
		sources = append(sources, attached...)
	} else if len(files) > 0 {
		set, err := q.newFileSet(snapshot.Schema, scan, files)
		if err != nil {
			return "", err
		}
		sources, inOrder = append(sources, set.source()), inOrder && set.startsWithColumns()
	}
	if len(tail.segments) > 0 || len(sources) == 0 {
		sources = append(sources, q.rowSource(tail))
	} else if len(sources) == 1 && inOrder {
		return sources[0], nil // each further select list costs DuckDB's parser and planner
	}
	return scan.relation(snapshot.Schema, sources), nil
}

// choose returns the files and the rows in memory that can hold what the scan needs, and counts them.
func (r *Reading) choose(snapshot *table.Snapshot) (files []file, tail *rowSet) {
	scan := r.scan
	tail = &rowSet{scan: scan, schema: snapshot.Schema}
	for at, part := range snapshot.Parts {
		switch {
		case part.DeletedRows() == part.Rows():
		case part.Tail != nil:
			tail.add(part.Tail.Conform(snapshot.Schema), part.Deleted(), at)
		case scan.mayMatch(snapshot.Schema, part.Stats):
			files = append(files, file{Part: part, at: at})
		default:
			r.FilesPruned++
		}
	}
	r.FilesRead, r.MemoryRows = len(files), tail.rows()
	r.rows = min(rowsOf(files)+r.MemoryRows, scan.keysWithin(snapshot.Schema))
	return files, tail
}

// file is a part that a scan reads from Parquet.
type file struct {
	table.Part
	at   int // in the snapshot's parts
	path string
}

func firstAddress(part int) int64 { return int64(part) << 32 }
