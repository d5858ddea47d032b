package replica

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTuplesAreReadWholeOrRefused(t *testing.T) {
	update := []byte("U\x00\x00\x00\x01" + "K\x00\x03t\x00\x00\x00\x011nn" + "N\x00\x03t\x00\x00\x00\x0250ut\x00\x00\x00\x00")
	var old, next tuple
	whole, err := readTuples(update, 3, &old, &next)
	require.NoError(t, err)
	require.False(t, whole)
	require.Equal(t, tuple{{textCell, []byte("1")}, {kind: nullCell}, {kind: nullCell}}, old)
	require.Equal(t, tuple{{textCell, []byte("50")}, {kind: unchangedCell}, {textCell, []byte{}}}, next)

	for end := 6; end < len(update); end++ {
		_, err := readTuples(update[:end], 3, &old, &next)
		require.ErrorIs(t, err, errMalformed, "cut at %d", end)
	}
	_, err = readTuples(update, 2, &old, &next)
	require.ErrorIs(t, err, errMalformed)
}

func TestChangesThatTheLogLeavesOutAreNoticed(t *testing.T) {
	was := shape{Columns: []string{"id", "n"}, Altered: 1, File: 1}
	for name, c := range map[string]struct {
		now       shape
		defaulted []int16
		filled    []int16
		cause     string
	}{
		"truncated":        {now: shape{Columns: was.Columns, Altered: 1, File: 2}},
		"widened in place": {now: shape{Columns: was.Columns, Altered: 2, File: 1}},
		"dropped":          {now: shape{Columns: []string{"id", ""}, Altered: 2, File: 1}},
		"added":            {now: shape{Columns: []string{"id", "n", "m"}, Altered: 2, File: 1}},
		"filled":           {now: shape{Columns: []string{"id", "n", "m"}, Altered: 2, File: 1}, defaulted: []int16{3}, filled: []int16{3}},
		"not filled":       {now: shape{Columns: []string{"id", "n", "m"}, Altered: 2, File: 1}, defaulted: []int16{3}, cause: "with a default"},
		"rewritten":        {now: shape{Columns: was.Columns, Altered: 2, File: 2}, cause: "rewritten"},
		"renamed":          {now: shape{Columns: []string{"id", "m"}, Altered: 2, File: 1}, cause: "new name"},
		"added again":      {now: shape{Columns: []string{"id", "", "n"}, Altered: 2, File: 1}, cause: "added again"},
	} {
		cause := (&sourceTable{shape: c.now, defaulted: c.defaulted}).unloggedChange(was, c.filled)
		require.Contains(t, cause, c.cause, name)
		require.Equal(t, c.cause == "", cause == "", name)
	}
}

func TestStoredStateKeepsItsFormat(t *testing.T) {
	const stored = `{"system":"7301","timeline":2,"publication":16400,"epoch":3,"lsn":"1/A0","behind":["5d2c61a07be94f18"],"last":{"lsn":"1/20","time":"2027-01-01T00:00:00Z"}}`
	r, err := parseRecord([]byte(stored))
	require.NoError(t, err)
	require.Equal(t, lsn(1<<32+0xA0), r.LSN)
	require.JSONEq(t, stored, string(encode(&r)))

	other, err := parseCheckpoint([]byte(`{"version":1,"type":"kafka","stream":"pg.public.t","position":{}}`))
	require.NoError(t, err)
	require.Zero(t, other)
	_, err = parseCheckpoint([]byte(`{"version":2,"type":"postgres-log"}`))
	require.ErrorContains(t, err, "newer tarn")
	require.True(t, stops(err))
}
