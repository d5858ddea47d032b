package poll

import (
	"encoding/json"

	"tarn/ingest/sourcedb"
)

// checkpoint says which rows have been sent: all below Floor, but for those in the ranges of Copy.
type checkpoint struct {
	// Offset is that of the last record.
	Offset int64 `json:"offset"`
	// OID, Cursor, Key and Columns (their types by name) are the table that the rest is about.
	OID     uint32            `json:"oid,omitempty"`
	Cursor  string            `json:"cursor,omitempty"`
	Key     []string          `json:"key,omitempty"`
	Columns map[string]string `json:"columns,omitempty"`
	// Floor is a value of the cursor as the source writes it. Empty is below all.
	Floor string           `json:"floor,omitempty"`
	Copy  []sourcedb.Range `json:"copy,omitempty"`
	// Digest sums the hashes of the rows that are not below Floor, if all of them were sent.
	Digest uint64 `json:"digest,omitempty,string"`
}

func (c checkpoint) encode() []byte {
	text, _ := json.Marshal(c) // it has nothing that can fail
	return text
}

func offsetOf(encoded []byte) int64 {
	var c checkpoint
	_ = json.Unmarshal(encoded, &c) // encode wrote it
	return c.Offset
}
