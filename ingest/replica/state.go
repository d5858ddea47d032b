package replica

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"tarn/ingest/sourcedb"
)

// lsn is a position in the source's log. It is stored the way Postgres prints it.
type lsn uint64

func (l lsn) String() string { return pglogrepl.LSN(l).String() }

func (l lsn) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

func (l *lsn) UnmarshalText(text []byte) error {
	parsed, err := pglogrepl.ParseLSN(string(text))
	*l = lsn(parsed)
	return err
}

// history tells one line of a database's log from every other.
type history struct {
	System   string `json:"system"`
	Timeline int32  `json:"timeline"`
	// Publication is the publication's OID. A slot cannot decode what was logged before it existed.
	Publication uint32 `json:"publication"`
}

// transaction is one of the source's, by where its commit record starts.
type transaction struct {
	LSN  lsn       `json:"lsn"`
	Time time.Time `json:"time"`
}

// record is what a round leaves in the lake.
type record struct {
	history
	// Epoch tells the slot from the pipeline's earlier ones, and Lost says what became of the last of those.
	Epoch int64  `json:"epoch"`
	Lost  string `json:"lost,omitempty"`
	// LSN is how far every table has the source's transactions, but for those whose ids are in Behind. It is zero while there is no slot.
	LSN    lsn      `json:"lsn"`
	Behind []string `json:"behind,omitempty"`
	// Last is the last transaction that the slot sent before LSN.
	Last transaction `json:"last,omitzero"`
}

const (
	checkpointVersion = 1
	checkpointType    = "postgres-log"
)

// checkpoint is what each commit of a table says of its source.
type checkpoint struct {
	Version int    `json:"version"`
	Type    string `json:"type"`
	Stream  string `json:"stream"`
	// Pipeline, Epoch and Membership name the unbroken run of changes that the table has had.
	Pipeline   string `json:"pipeline"`
	Epoch      int64  `json:"epoch"`
	Membership uint32 `json:"membership"`
	// LSN is how far the table has the source's transactions, at least, and Time the commit time of the last.
	LSN   lsn       `json:"lsn"`
	Time  time.Time `json:"time,omitzero"`
	Shape shape     `json:"shape"`
	// Filled numbers the columns, added since Shape, whose default the older rows have been given.
	Filled []int16 `json:"filled,omitempty"`
	// Healing says that the table is withheld until the repairs after a gap have ended.
	Healing bool      `json:"healing,omitempty"`
	Copy    *progress `json:"copy,omitempty"`
}

// progress is how far a copy has come. It stays until the table has caught up with the others.
type progress struct {
	// From is the point of the first snapshot that rows were read under, and Until that of the last.
	From  lsn              `json:"from,omitempty"`
	Until lsn              `json:"until,omitempty"`
	Left  []sourcedb.Range `json:"left,omitempty"`
}

func (p *progress) done() bool { return p.From != 0 && len(p.Left) == 0 }

func parseCheckpoint(stored []byte) (c checkpoint, err error) {
	if len(stored) == 0 {
		return c, nil
	}
	if err := json.Unmarshal(stored, &c); err != nil {
		return c, stopf("the table's checkpoint is damaged: %w", err)
	}
	if c.Type != checkpointType {
		return checkpoint{}, nil
	}
	if c.Version > checkpointVersion {
		return c, stopf("the table's checkpoint has version %d, which needs a newer tarn", c.Version)
	}
	return c, nil
}

func parseRecord(stored []byte) (r record, err error) {
	if len(stored) > 0 {
		if err = json.Unmarshal(stored, &r); err != nil {
			err = fmt.Errorf("the record of the last round is damaged: %w", err)
		}
	}
	return r, err
}

func encode[T checkpoint | record](value *T) []byte {
	text, _ := json.Marshal(value) // these types always marshal
	return text
}
