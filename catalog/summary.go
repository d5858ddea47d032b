package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// summaryFolder changes its name whenever Summary's encoding does.
const summaryFolder = "summaries-v2"

// Summary describes a table without its list of files. It is read-only.
type Summary struct {
	Schema     *batch.Schema
	Properties map[string]string
	Retention  time.Duration
	// Version, Time, Checkpoint and OpenRejects are those of the last commit.
	Version     int64
	Time        time.Time
	Checkpoint  []byte
	OpenRejects bool
	// Round is the one whose record the last commit needs, in a table that changes in step with others.
	Round int64
	// Rows includes the live tail. Files and Bytes count data files.
	Rows, Files, Bytes int64
	// NextVacuum is set only in a saved summary, once its version has been vacuumed.
	NextVacuum time.Time `json:",omitzero"`
	// Newest is Snapshot.NewestTimes. Only a saved summary has it.
	Newest map[int32]time.Time
}

// savedSummary is a summary in the state folder. It holds only while the lake shows the same stamp.
type savedSummary struct {
	Summary Summary
	Stamp   string
}

func summarize(committed, live *table.Snapshot) Summary {
	s := Summary{
		Schema: live.Schema, Properties: live.Properties, Retention: live.Retention(), Rows: live.Rows(),
		Version: committed.Version, Time: committed.Time, Checkpoint: committed.Checkpoint, OpenRejects: committed.OpenRejects(),
	}
	_, s.Round = committed.Round()
	for _, part := range committed.Parts {
		s.Files++
		s.Bytes += part.Size
	}
	return s
}

// Summary describes a table. One that is not open stays so if its saved summary
// still matches the lake, which takes one request, once.
func (c *Catalog) Summary(ctx context.Context, def Table) (Summary, error) {
	h, err := c.handle(def)
	if err != nil {
		return Summary{}, err
	}
	wasOpen := h.opened.Load() != nil
	if !wasOpen {
		if saved := c.loadSummary(ctx, h); saved != nil {
			return *saved, nil
		}
	}
	opened, err := c.Open(ctx, def)
	if err != nil {
		return Summary{}, err
	}
	if !wasOpen {
		c.SaveSummary(ctx, def)
	}
	return summarize(opened.Committed(), opened.Live()), nil
}

// Summaries is Summary for many tables, in parallel. Each has its own error.
func (c *Catalog) Summaries(ctx context.Context, defs []Table) ([]Summary, []error) {
	summaries, errs := make([]Summary, len(defs)), make([]error, len(defs))
	inParallel(len(defs), func(i int) { summaries[i], errs[i] = c.Summary(ctx, defs[i]) })
	return summaries, errs
}

// SaveSummary writes an open table's summary to the state folder, if it has changed, to speed
// up the next start. Nothing depends on it, so a failure is only logged.
func (c *Catalog) SaveSummary(ctx context.Context, def Table) {
	c.SaveVacuumed(ctx, def, 0, time.Time{})
}

// SaveVacuumed is SaveSummary after the vacuum of a version, which needs no other before next.
func (c *Catalog) SaveVacuumed(ctx context.Context, def Table, version int64, next time.Time) {
	h, err := c.handle(def)
	if err != nil || def.Temporary || h.opened.Load() == nil {
		return
	}
	committed := h.opened.Load().Committed()
	if committed.Version != version {
		next = time.Time{}
	}
	if saved := h.saved.Load(); saved != nil && saved.Version == committed.Version && next.IsZero() {
		return
	}
	summary := summarize(committed, committed)
	summary.Newest, summary.NextVacuum = committed.NewestTimes(), next
	if err := c.writeSummary(ctx, h, summary); err != nil && ctx.Err() == nil {
		c.config.Logger.Warn("table summary not saved", "table", def.FullName().String(), "error", err)
	}
}

// NextVacuum returns what SaveVacuumed said of a table's newest commit, or zero. It opens no table.
func (c *Catalog) NextVacuum(ctx context.Context, def Table) (next time.Time) {
	h, err := c.handle(def)
	if err != nil {
		return next
	}
	saved, opened := c.loadSummary(ctx, h), h.opened.Load()
	if saved == nil || opened != nil && opened.Committed().Version != saved.Version {
		return next
	}
	return saved.NextVacuum
}

func (c *Catalog) summaryPath(def Table) string {
	return filepath.Join(c.config.StateDir, summaryFolder, def.ID+".json")
}

// writeSummary neither syncs nor renames: a torn file does not parse, and is rebuilt.
func (c *Catalog) writeSummary(ctx context.Context, h *handle, summary Summary) error {
	stamp, err := c.stamp(ctx, h.def, summary.Version)
	if err != nil || stamp == "" {
		return err
	}
	data, err := json.Marshal(savedSummary{summary, stamp})
	if err != nil {
		return err
	}
	path := c.summaryPath(h.def)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	h.saved.Store(&summary)
	return nil
}

// loadSummary returns nil unless the state folder holds a summary of the table's newest commit.
func (c *Catalog) loadSummary(ctx context.Context, h *handle) *Summary {
	if saved := h.saved.Load(); saved != nil {
		return saved
	}
	var saved savedSummary
	data, err := os.ReadFile(c.summaryPath(h.def))
	if err != nil || json.Unmarshal(data, &saved) != nil || saved.Summary.Schema == nil {
		return nil
	}
	if stamp, err := c.stamp(ctx, h.def, saved.Summary.Version); err != nil || stamp == "" || stamp != saved.Stamp {
		return nil
	}
	h.saved.Store(&saved.Summary)
	return &saved.Summary
}

// stamp identifies a table's commit by its file's size and time, as a lake restored from a backup
// reuses version numbers. It is empty unless that version is the newest.
func (c *Catalog) stamp(ctx context.Context, def Table, version int64) (string, error) {
	folder := def.Root + "/_delta_log/"
	prefix := fmt.Sprintf("%s%020d", folder, version)
	objects, err := c.store.List(ctx, folder, prefix)
	var stamp string
	for _, object := range objects {
		if object.Key == prefix+".json" {
			stamp = fmt.Sprintf("%d@%d", object.Size, object.Modified.UnixNano())
		} else if strings.HasSuffix(object.Key, ".json") {
			return "", nil
		}
	}
	return stamp, err
}
