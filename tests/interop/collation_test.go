//go:build interop

package interop

import (
	"encoding/json"
	"strconv"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// compareCollation ranks the characters of Unicode's first two planes under utf8mb4_0900_ai_ci. Each also
// stands before the highest character, which shows whether it counts as one letter or as several.
func compareCollation(t *testing.T, mysqlDSN, tarnDSN func(string) string) {
	var texts []string
	for c := rune(1); c < 0x20000; c++ {
		if utf8.ValidRune(c) && unicode.In(c, unicode.L, unicode.M, unicode.N, unicode.P, unicode.S, unicode.Z, unicode.Cc, unicode.Cf) {
			texts = append(texts, string(c), string(c)+string(unicode.MaxRune))
		}
	}
	list, err := json.Marshal(texts)
	require.NoError(t, err)
	const query = "SELECT n FROM JSON_TABLE(CAST(? AS JSON), '$[*]' COLUMNS (n FOR ORDINALITY, s VARCHAR(2) PATH '$')) j ORDER BY s COLLATE utf8mb4_0900_ai_ci, n"
	order := func(dsn func(string) string) (sorted []string) {
		answer := askServer(openSession(t, dsn, "shop", "+00:00"), query, string(list))
		require.NoError(t, answer.err)
		require.Len(t, answer.rows, len(texts))
		for _, row := range answer.rows {
			at, err := strconv.Atoi(row[0])
			require.NoError(t, err)
			sorted = append(sorted, texts[at-1])
		}
		return sorted
	}
	want, got := order(mysqlDSN), order(tarnDSN)
	for at := range want {
		require.True(t, want[at] == got[at], "place %d: MySQL has %+q, tarn %+q", at, want[at], got[at])
	}
}
