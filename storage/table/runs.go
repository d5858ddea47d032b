package table

import (
	"context"
	"slices"

	"tarn/storage/batch"
)

// maxMergedRunBytes bounds what a commit rewrites of a ledger.
const maxMergedRunBytes = 4 << 20

// reservedBytesMax bounds what a few large entries can make readRun set aside for many small ones.
const reservedBytesMax = 128 << 20

// run is one file of a ledger.
type run struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Entries int    `json:"entries"`
	// RawBytes is the entries' size in memory, and Newest the time of the last, in milliseconds.
	RawBytes int   `json:"rawBytes"`
	Newest   int64 `json:"newest"`
	// Retirements counts the entries that only retire those of earlier runs.
	Retirements int `json:"retirements,omitempty"`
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
	spilled    []run
	entries    *batch.Batch
	allRetired bool
}

func (t *Table) readRun(ctx context.Context, r run, into *batch.Batch) error {
	file, err := t.openFile(ctx, t.key(r.Path), r.Size)
	if err != nil {
		return err
	}
	defer file.close()
	reader := file.Read(entrySchema, entrySchema.AllColumns(), true)
	defer reader.Close()
	// The first entries tell how much room the rest need, which growing by steps would copy several times over.
	const sampleRows = 1024
	sampled, values := min(sampleRows, file.Rows()), &into.Columns[entryValue]
	before := len(values.Data)
	if err := reader.AppendRange(into, 0, sampled); err != nil {
		return file.blame(err)
	}
	values.Reserve(file.Rows()-sampled, min(reservedBytesMax, (len(values.Data)-before)/sampleRows*(file.Rows()-sampled)*9/8))
	return file.blame(reader.AppendRange(into, sampled, file.Rows()))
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
		runs := slices.DeleteFunc(slices.Concat(sealed.runs[cut.name], cut.spilled), func(r run) bool { return r.Newest < oldest })
		if cut.entries != nil {
			var err error
			if runs, err = t.appendRun(ctx, cut, runs, oldest, held); err != nil {
				return nil, err
			}
			if !cut.expires && muchRetired(runs) {
				if runs, err = t.sweepRuns(ctx, cut.name, runs, held); err != nil {
					return nil, err
				}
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
		entries.AppendRows(cut.entries, batch.RowsWhere(cut.entries.Len(), func(int) bool { return true }))
	}
	return t.writeRun(ctx, cut.name, runs[:keep], openEntries(entries, oldest, keep > 0), held)
}

// muchRetired reports whether enough entries are retired to pay for a pass over all runs.
func muchRetired(runs []run) bool {
	entries, retirements := 0, 0
	for _, r := range runs {
		entries, retirements = entries+r.Entries, retirements+r.Retirements
	}
	return 4*retirements > entries
}

// sweepRuns leaves only the open entries, even in runs that are too large for appendRun to merge.
func (t *Table) sweepRuns(ctx context.Context, name string, runs []run, held *[]string) (swept []run, err error) {
	err = t.eachOpenRun(ctx, runs, func(r run, open *batch.Batch) (err error) {
		if open.Len() == r.Entries {
			swept = append(swept, r)
			return nil
		}
		swept, err = t.writeRun(ctx, name, swept, open, held)
		return err
	})
	slices.Reverse(swept)
	return swept, err
}

// eachOpenRun visits the open entries of each run, newest run first, holding one at a time.
func (t *Table) eachOpenRun(ctx context.Context, runs []run, visit func(r run, open *batch.Batch) error) error {
	retired := map[string]bool{}
	for _, r := range slices.Backward(runs) {
		entries, open := batch.New(entrySchema), batch.New(entrySchema)
		if err := t.readRun(ctx, r, entries); err != nil {
			return err
		}
		var rows []uint32
		for row, state := range slices.Backward(entries.Columns[entryValue].States) {
			if key := entries.Columns[entryKey].Bytes(row); state == batch.Null {
				retired[string(key)] = true
			} else if !retired[string(key)] {
				rows = append(rows, uint32(row))
			}
		}
		slices.Reverse(rows)
		open.AppendRows(entries, rows)
		if err := visit(r, open); err != nil {
			return err
		}
	}
	return nil
}

// writeRun adds to runs a file of the entries, if there are any.
func (t *Table) writeRun(ctx context.Context, name string, runs []run, entries *batch.Batch, held *[]string) ([]run, error) {
	if entries.Len() == 0 {
		return runs, nil
	}
	out, err := t.createOutput("_tarn/"+name, entrySchema, held)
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
	return append(runs, run{
		Path: file.Path, Size: file.Size, Entries: entries.Len(), RawBytes: entries.Size(), Newest: slices.Max(entries.Columns[entryTime].Words),
		Retirements: int(file.Stats.Columns[entrySchema.Fields[entryValue].ID].Nulls),
	}), nil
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
	open := batch.RowsWhere(entries.Len(), func(row int) bool {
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
