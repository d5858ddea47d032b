package freshness

import (
	"cmp"
	"fmt"
	"time"

	"tarn/catalog"
	"tarn/ingest/spec"
	"tarn/storage/table"
)

const kafkaType = "kafka"

// tableCase is all that one look finds about one table.
type tableCase struct {
	name catalog.Name
	// def is zero for a table that its pipeline has not created yet.
	def catalog.Table
	// feeder is nil, and status and progress are zero, for a table that only statements write.
	feeder   *spec.Feeder
	status   spec.TableStatus
	progress spec.Progress
	expected spec.Expectation

	// stored is nil until the table's summary is loaded. Only an open table has live.
	stored  *catalog.Summary
	live    *table.Snapshot
	changes int64
}

// peek takes what the catalog has of the table in memory.
func (c *tableCase) peek(from *catalog.Catalog) {
	opened, saved := from.Peek(c.def)
	if c.stored = saved; opened != nil {
		committed := opened.Committed()
		c.live, c.changes = opened.Live(), opened.RowsChanged()
		c.stored = &catalog.Summary{
			Schema: c.live.Schema, Properties: c.live.Properties, Rows: c.live.Rows(),
			Version: committed.Version, Time: committed.Time, Checkpoint: committed.Checkpoint, OpenRejects: committed.OpenRejects(),
		}
	}
	if c.expected = c.progress.Expectation; c.stored == nil {
		return
	}
	// What its feeder says comes before the table's own properties, which were checked when they were set.
	own, _ := spec.ParseExpectation(c.stored.Properties)
	e := &c.expected
	e.Every, e.Column = cmp.Or(e.Every, own.Every), cmp.Or(e.Column, own.Column)
	if len(e.AlertTo) == 0 && !e.Silent {
		e.AlertTo, e.Silent = own.AlertTo, own.Silent
	}
}

func (c *tableCase) pipeline() string {
	if c.feeder == nil {
		return ""
	}
	return c.feeder.Name
}

func (c *tableCase) kafka() bool { return c.feeder != nil && c.feeder.Connection.Type == kafkaType }

// scope is what the tables that fall behind together share.
func (c *tableCase) scope() string {
	switch {
	case c.feeder == nil:
		return "tables"
	case c.feeder.Name == "":
		return "marts"
	}
	return scopeOf(c.feeder)
}

func scopeOf(pipeline *spec.Feeder) string {
	return "connection " + cmp.Or(pipeline.Connection.Name, pipeline.Name)
}

// reading reports whether the table should be following its source now.
func (c *tableCase) reading() bool {
	state := c.status.State
	return c.feeder != nil && state != spec.Paused && state != spec.Stopped && state != spec.Idle
}

// waiting reports whether changes wait for a table that is reading. They may for a topic that is not open yet.
func (c *tableCase) waiting() bool {
	return c.reading() && (c.status.Waiting || c.kafka() && c.progress.Checkpoint == nil)
}

// fault is what a table that is reading is being tried again after, if anything.
func (c *tableCase) fault() string {
	switch {
	case !c.reading():
		return ""
	case c.status.State == spec.Retrying:
		return cmp.Or(c.status.Reason, c.feeder.LastError, "an unknown fault")
	}
	return c.feeder.Trouble
}

// newest returns the latest value of the table's timestamp_column, or why that cannot be told.
func (c *tableCase) newest() (time.Time, error) {
	if c.stored == nil || len(c.stored.Schema.Fields) == 0 {
		return time.Time{}, nil
	}
	at := c.stored.Schema.Index(c.expected.Column)
	if at < 0 {
		return time.Time{}, fmt.Errorf("timestamp_column names %q, which is not one of its columns", c.expected.Column)
	}
	field := c.stored.Schema.Fields[at]
	if !table.HoldsTimes(field) {
		return time.Time{}, fmt.Errorf("its timestamp_column %s is not a date, datetime or timestamp", field.Name)
	}
	newest := c.stored.Newest[field.ID]
	if c.live != nil {
		newest = c.live.Newest(field)
	}
	if newest.IsZero() && c.stored.Rows > 0 {
		return newest, fmt.Errorf("the statistics of its files show no value of its timestamp_column %s", field.Name)
	}
	return newest, nil
}
