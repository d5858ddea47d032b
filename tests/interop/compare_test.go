//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// canonical spells a value one way for each type, since readers differ in how they print equal values.
// It never rounds.
func canonical(declared, text string) (string, error) {
	switch kind, _, _ := strings.Cut(declared, "("); kind {
	case "FLOAT", "DOUBLE":
		bits := map[string]int{"FLOAT": 32, "DOUBLE": 64}[kind]
		number, err := strconv.ParseFloat(text, bits)
		return strconv.FormatFloat(number, 'g', -1, bits), err
	case "DATETIME", "TIMESTAMP":
		at, err := time.Parse(time.DateTime, text)
		return at.Format(time.RFC3339Nano), err
	case "TIME":
		// Delta has no such type, so its readers see microseconds.
		if parts := strings.Split(text, ":"); len(parts) == 3 {
			span, err := time.ParseDuration(parts[0] + "h" + parts[1] + "m" + parts[2] + "s")
			return strconv.FormatInt(span.Microseconds(), 10), err
		}
	case "JSON":
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return "", err
		}
		return canonicalJSON(value), nil
	}
	return text, nil
}

func canonicalJSON(value any) string {
	var parts []string
	switch value := value.(type) {
	case json.Number:
		exact, _ := new(big.Rat).SetString(value.String())
		return exact.RatString()
	case []any:
		for _, element := range value {
			parts = append(parts, canonicalJSON(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, strconv.Quote(name)+":"+canonicalJSON(value[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprintf("%#v", value)
}

// A rowSet is a table's canonical rows in sorted order.
type rowSet [][]string

func (s sourceTable) rowSet(t *testing.T, who string, table harness.Table) rowSet {
	t.Helper()
	if len(table.Rows) > 0 {
		require.Equal(t, s.columnNames(), table.Columns, who)
	}
	rows := make(rowSet, len(table.Rows))
	for i, row := range table.Rows {
		rows[i] = make([]string, len(row))
		for j, value := range row {
			if value == nil {
				rows[i][j] = "NULL"
				continue
			}
			text, err := canonical(s.columns[j].declared, *value)
			if err != nil {
				text = "unreadable " + *value
			}
			rows[i][j] = "'" + text + "'"
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return rows
}

// check fails unless got holds the rows of want, and lists the first differences.
func (s sourceTable) check(t *testing.T, who string, want rowSet, table harness.Table) {
	t.Helper()
	got := s.rowSet(t, who, table)
	var differences []string
	keyWidth := s.keyWidth
	if keyWidth == 0 {
		keyWidth = len(s.columns)
	}
	for len(want) > 0 || len(got) > 0 {
		switch {
		case len(got) == 0 || len(want) > 0 && slices.Compare(want[0][:keyWidth], got[0][:keyWidth]) < 0:
			differences = append(differences, fmt.Sprint("missing ", want[0][:keyWidth]))
			want = want[1:]
		case len(want) == 0 || !slices.Equal(want[0][:keyWidth], got[0][:keyWidth]):
			differences = append(differences, fmt.Sprint("extra ", got[0][:keyWidth]))
			got = got[1:]
		default:
			for i, c := range s.columns {
				if want[0][i] != got[0][i] {
					differences = append(differences, fmt.Sprintf("%s %s: want %.90s, got %.90s", want[0][:keyWidth], c.name, want[0][i], got[0][i]))
				}
			}
			want, got = want[1:], got[1:]
		}
	}
	if len(differences) > 0 {
		t.Errorf("%s differs from Postgres in %d places:\n%s", who, len(differences), strings.Join(differences[:min(len(differences), 15)], "\n"))
	}
}
