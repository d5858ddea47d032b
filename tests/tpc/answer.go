//go:build linux

package tpc

import (
	"database/sql"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// Rows returns a query's whole result.
func Rows(t harness.T, db *sql.DB, query string) (all [][]any) {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err, query)
	defer func() { _ = rows.Close() }() // rows.Err has the outcome
	columns, err := rows.Columns()
	require.NoError(t, err)
	targets := make([]any, len(columns))
	for rows.Next() {
		row := make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		require.NoError(t, rows.Scan(targets...))
		all = append(all, row)
	}
	require.NoError(t, rows.Err(), query)
	return all
}

// Compare reports the first difference between DuckDB's rows and those that came over the MySQL wire, in their order.
func (q Query) Compare(want, got [][]any) error {
	if len(want) != len(got) {
		return fmt.Errorf("%d rows instead of %d", len(got), len(want))
	}
	for i := range want {
		if !slices.EqualFunc(want[i], got[i], q.sameValue) {
			return fmt.Errorf("row %d is %q instead of %q", i+1, texts(got[i]), texts(want[i]))
		}
	}
	return nil
}

// sameValue is exact, except where DuckDB divides in floating point and MySQL rounds to a decimal's last digit.
func (q Query) sameValue(want, got any) bool {
	if want == nil || got == nil {
		return want == nil && got == nil
	}
	switch want := want.(type) {
	case string, time.Time:
		return text(want) == text(got)
	case float64:
		value, err := strconv.ParseFloat(text(got), 64)
		tolerance := math.Abs(want) * 1e-9
		if q.compounds {
			tolerance = math.Abs(want) * 1e-5
		}
		if _, isDecimal := got.([]byte); isDecimal {
			_, fraction, _ := strings.Cut(text(got), ".")
			tolerance += math.Pow10(-len(fraction))
		}
		return err == nil && math.Abs(value-want) <= tolerance
	}
	wanted, ok := new(big.Rat).SetString(text(want))
	value, isNumber := new(big.Rat).SetString(text(got))
	return ok && isNumber && wanted.Cmp(value) == 0
}

func text(value any) string {
	switch value := value.(type) {
	case []byte:
		return string(value)
	case time.Time:
		return value.Format(time.DateOnly)
	}
	return fmt.Sprint(value)
}

func texts(row []any) (all []string) {
	for _, value := range row {
		all = append(all, text(value))
	}
	return all
}
