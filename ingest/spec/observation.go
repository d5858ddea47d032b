package spec

import (
	"time"

	"tarn/catalog"
)

// Feeder is what fills some tables, as freshness is judged from it: a pipeline, or a mart.
type Feeder struct {
	// Status has no Name for a mart.
	Status
	// Connection is the one that a pipeline reads.
	Connection catalog.Connection
	// Expectation is the pipeline's own, and Trouble why it cannot list its source's streams now.
	Expectation Expectation
	Trouble     string
	// Progress describes Status.Tables further, one for one.
	Progress []Progress
}

// Progress is how far one table has come, beyond what its TableStatus says. Zero values mean that a thing is not known.
type Progress struct {
	Expectation Expectation
	// Read and End count the source's records: those applied, and those that it is known to hold.
	Read, End int64
	// Oldest is when the source took the oldest change that is not applied.
	Oldest time.Time
	// Due is set for a table that runs on a schedule: when the earliest run that has not ended was or will be due.
	Due time.Time
	// Committing reports that a commit is under way.
	Committing bool
	// Checkpoint, if set, returns the source's own checkpoint after what is applied, or nil if it has none.
	Checkpoint func() []byte
	// FailedCheck says which of the table's own rules its rows break.
	FailedCheck string
}
