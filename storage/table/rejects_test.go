package table_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// A missing payload is a tombstone, and an empty one is not.
func TestRejectsAreReadAsTheyWereStored(t *testing.T) {
	stored := []table.Reject{
		{Position: "none", Cause: "<&> \u2028 \x00"},
		{Position: "empty", Payload: []byte{}, RecordKey: []byte{}, Headers: map[string][]byte{"a": nil, "A": {}}},
		{Position: "bytes", Pipeline: "é", Payload: []byte{0xFF, 0}, Refused: new(batch.Delete), Group: "file"},
	}
	for i := range 3000 {
		stored = append(stored, table.Reject{Position: fmt.Sprint(i), Payload: make([]byte, i%700)})
	}
	l := keyedLake(t)
	l.apply(table.Change{Rejects: append(stored, table.Reject{Position: "not text", Cause: "\xFF", Headers: map[string][]byte{"\xFF": nil, "\xFE": nil}})})
	l.commit()
	l.reopen()
	read, err := l.table.Committed().Rejects(t.Context())
	require.NoError(t, err)
	require.Len(t, read, len(stored)+1)
	for i, want := range stored {
		got := read[i]
		require.Equal(t, []any{want.Pipeline, want.Position, want.Cause, want.Payload, want.RecordKey, want.Headers, want.Refused, want.Group},
			[]any{got.Pipeline, got.Position, got.Cause, got.Payload, got.RecordKey, got.Headers, got.Refused, got.Group})
	}
	require.Equal(t, "\uFFFD", read[len(stored)].Cause)
}
