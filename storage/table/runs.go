package table

import (
	"context"
	"slices"

	"tarn/storage/batch"
)

// maxMergedRunBytes bounds what a commit rewrites of a ledger.
const maxMergedRunBytes = 4 << 20

// run is one file of a ledger.
type run struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Entries int    `json:"entries"`
	// RawBytes is the entries' size in memory, and Newest the time of the last, in milliseconds.
	RawBytes int   `json:"rawBytes"`
	Newest   int64 `json:"newest"`
}

// ledgerRuns holds each ledger's files, oldest first. It is immutable.
type ledgerRuns map[string][]run

func (r ledgerRuns) paths(dst []string) []string {
	for _, runs := range r {
		for _, run := range runs {
			dst = append(dst, run.Path)
		}
	}
	return dst
}

// ledgerCut is what a commit adds to one ledger.
type ledgerCut struct {
	ledgerKind
	entries    *batch.Batch
	allRetired bool
}

func (t *Table) readRun(ctx context.Context, r run, into *batch.Batch) error {
	file, err := t.openFile(ctx, t.key(r.Path), r.Size)
	if err != nil {
		return err
	}
	defer file.close()
	reader := file.Read(entrySchema, allColumns(entrySchema), true)
	defer reader.Close()
	return file.blame(reader.AppendRange(into, 0, file.Rows()))
}

// writeLedgers writes the new entries and returns the runs for the commit to name.
func (t *Table) writeLedgers(ctx context.Context, sealed *Snapshot, cuts []ledgerCut, held *[]string) (ledgerRuns, error) {
	next := ledgerRuns{}
	for _, cut := range cuts {
		if cut.allRetired {
			continue
		}
		oldest := int64(0)
		if cut.expires {
			oldest = t.env.Now().Add(-sealed.DeleteHorizon()).UnixMilli()
		}
		runs := slices.DeleteFunc(slices.Clone(sealed.runs[cut.name]), func(r run) bool { return r.Newest < oldest })
		if cut.entries != nil {
			var err error
			if runs, err = t.appendRun(ctx, cut, runs, oldest, held); err != nil {
				return nil, err
			}
		}
		if len(runs) > 0 {
			next[cut.name] = runs
		}
	}
	return next, nil
}

// appendRun writes entries together with the last runs that are not much larger, so a
// ledger of small commits has a logarithmic number of files.
func (t *Table) appendRun(ctx context.Context, cut ledgerCut, runs []run, oldest int64, held *[]string) ([]run, error) {
	keep := len(runs)
	for size := cut.entries.Size(); keep > 0 && runs[keep-1].RawBytes <= min(2*size, maxMergedRunBytes-size); keep-- {
		size += runs[keep-1].RawBytes
	}
	entries := cut.entries
	if keep < len(runs) {
		entries = batch.New(entrySchema)
		for _, r := range runs[keep:] {
			if err := t.readRun(ctx, r, entries); err != nil {
				return nil, err
			}
		}
		entries.AppendRows(cut.entries, rowsWhere(cut.entries.Len(), func(int) bool { return true }))
	}
	entries = openEntries(entries, oldest, keep > 0)
	if runs = runs[:keep]; entries.Len() == 0 {
		return runs, nil
	}
	out, err := t.createOutput("_tarn/"+cut.name, entrySchema, held)
	if err != nil {
		return nil, err
	}
	defer out.file.Abort()
	if err := out.WriteGroup(entries); err != nil {
		return nil, err
	}
	file, err := out.finish(ctx)
	if err != nil {
		return nil, err
	}
	newest := slices.Max(entries.Columns[entryTime].Words)
	return append(runs, run{Path: file.Path, Size: file.Size, Entries: entries.Len(), RawBytes: entries.Size(), Newest: newest}), nil
}

// openEntries drops the entries that are retired or older than oldest. The retirements
// themselves are kept if there are earlier runs for them to act on.
func openEntries(entries *batch.Batch, oldest int64, keepRetirements bool) *batch.Batch {
	keys, states := &entries.Columns[entryKey], entries.Columns[entryValue].States
	retiredAt := map[string]int{}
	for row, state := range states {
		if state == batch.Null {
			retiredAt[string(keys.Bytes(row))] = row
		}
	}
	open := rowsWhere(entries.Len(), func(row int) bool {
		return entries.Columns[entryTime].Words[row] >= oldest && row >= retiredAt[string(keys.Bytes(row))] &&
			(keepRetirements || states[row] == batch.Present)
	})
	if len(open) == entries.Len() {
		return entries
	}
	kept := batch.New(entrySchema)
	kept.AppendRows(entries, open)
	return kept
}

func rowsWhere(count int, keep func(row int) bool) []uint32 {
	rows := make([]uint32, 0, count)
	for row := range count {
		if keep(row) {
			rows = append(rows, uint32(row))
		}
	}
	return rows
}
