package duckdb

import (
	"slices"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/table"
)

// copyView is a copy as one query's transaction sees it.
type copyView struct {
	*tableCopy
	content copyContent
}

// readCopy returns a source for those of a scan's files that the table's copy serves, if any, and the other files.
func (q *Query) readCopy(snapshot *table.Snapshot, reading *Reading, files []file) (source string, rest []file) {
	scan := reading.scan
	if scan.Copy == nil || len(files) == 0 {
		return "", files
	}
	work := rowsOf(files)
	use := q.db.copies.note(q.ctx, snapshot, scan)
	view := q.view(use)
	if view == nil || !view.holds(snapshot.Schema, scan.Columns) {
		q.db.copies.want(use, work, 0)
		return "", files
	}
	f := view.content.fit(snapshot)
	if f.hidden+f.missing > 0 {
		q.db.copies.want(use, work, 0)
	}
	reading.copy = view.table()
	rest = slices.DeleteFunc(slices.Clone(files), func(candidate file) bool { _, served := f.served[candidate.at]; return served })
	switch {
	case len(rest) == len(files):
		return "", files
	case f.hidden > view.content.rows/2: // the files are quicker
		return "", files
	}
	q.db.copies.want(use, 0, view.content.deadBeside(f, len(files)-len(rest)))
	return view.source(snapshot.Schema, scan, q.sift(view.content, f), isNarrowedDimension(scan, view.content.rows)), rest
}

// view returns a table's copy, which stays as it is now for this query, or nil if there is none to be had.
func (q *Query) view(use *tableUse) *copyView {
	if view, ok := q.views[use]; ok {
		return view
	}
	if q.views == nil {
		q.views = map[*tableUse]*copyView{}
	}
	q.views[use] = nil
	held := q.db.copies.hold(use)
	if held == nil {
		return nil
	}
	q.cleanups = slices.Insert(q.cleanups, 0, func() { q.db.copies.letGo(held) }) // after the transaction has ended
	if q.begin() != nil {
		return nil // Start reports it
	}

	held.mu.RLock()
	defer held.mu.RUnlock()
	// A transaction takes its view of each database when it first names it. The parameter spares the rest of the planning.
	var prepared mapping.PreparedStatement
	defer mapping.DestroyPrepare(&prepared)
	if mapping.Prepare(q.connection.Connection, "FROM "+held.table()+", range("+lateZero+")", &prepared) == mapping.StateError {
		if q.ctx.Err() == nil && newError(mapping.PrepareError(prepared)).fromStorage {
			q.db.copies.distrust(held)
		}
		q.spoilt = true
		return nil
	}
	q.views[use] = &copyView{held, held.content}
	return q.views[use]
}

// blameCopies drops the copies that a query read, if its failure may be their fault.
func (q *Query) blameCopies(failure *Error) error {
	damaged := q.spoilt
	for _, view := range q.views {
		if view != nil && failure.fromStorage && failure.Class != Gone {
			q.db.copies.distrust(view.tableCopy)
			damaged = true
		}
	}
	if damaged {
		return &Error{Class: CopyDamaged, Message: "a read failed that used the cached copies of tables: run the query again"}
	}
	return failure
}
