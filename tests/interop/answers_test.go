//go:build interop

package interop

import (
	"database/sql"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tarn/tests/interop/randomsql"
)

// The outcomes of a comparison, besides a listed error.
const (
	sameRows  = "same rows"
	bothFail  = "both fail"
	different = "different"
)

// listedErrors are the errors that only one of the servers gives, each with the words of docs/sql.md that say so.
var listedErrors = []struct {
	fromMySQL      bool
	message, query string // regular expressions
	manual         string
}{
	{true, "Illegal mix of collations", "", "mix of collations"},
	{true, "BIGINT UNSIGNED value is out of range", `utiny|\.uint|\.yr`, "Negative result from an `UNSIGNED` column narrower than `BIGINT`"},
	{true, "(?i)incorrect .* value|Out of range value for column|Division by 0|Datetime function", "^WITH RECURSIVE", "A warning inside a recursive"},
	{true, "BIGINT value is out of range .*`big` DIV", "", "The lowest `BIGINT` under `DIV`"},
	{false, "Overflow in multiplication", `\.uint \* a\.uint`, "a product beyond `BIGINT`"},
	{true, "Error 1525", "", "Comparing a date with computed text that is no date"},
	{false, "needs more than 38 digits|DECIMAL\\(38", "", "A decimal result that needs more than 38 digits"},
}

// serverPair is a session on each server.
type serverPair struct {
	zone        string
	mysql, tarn *sql.DB
}

type queryAnswer struct {
	labels, types []string
	rows          [][]string
	err           error
}

// compare returns the outcome of a query, and what differs if anything does.
func (p serverPair) compare(query *randomsql.Node) (outcome, difference string) {
	var want queryAnswer
	var both sync.WaitGroup
	both.Go(func() { want = askServer(p.mysql, query.MySQL()) })
	text := query.Tarn()
	got := askServer(p.tarn, text)
	both.Wait()
	if want.err != nil && got.err != nil {
		return bothFail, ""
	}
	if want.err == nil && got.err == nil {
		if eitherWhole.MatchString(text) {
			want.mergeWholeTypes()
			got.mergeWholeTypes()
		}
		if difference = differenceOf(want, got, endsOrdered.MatchString(text)); difference != "" {
			return different, difference
		}
		return sameRows, ""
	}
	difference = fmt.Sprintf("MySQL's error: %v; tarn's: %v", want.err, got.err)
	for _, listed := range listedErrors {
		if listed.fromMySQL == (want.err != nil) && regexp.MustCompile(listed.message).MatchString(difference) && regexp.MustCompile(listed.query).MatchString(text) {
			return listed.manual, ""
		}
	}
	return different, difference
}

var (
	endsOrdered = regexp.MustCompile(`ORDER BY [^()]*$|a\.id$`)
	// eitherWhole finds what MySQL makes an integer or a decimal of no scale, by its estimate of the digits.
	eitherWhole = regexp.MustCompile(`FLOOR|CEIL|\(- `)
)

func (a queryAnswer) mergeWholeTypes() {
	for i, name := range a.types {
		a.types[i] = strings.Replace(name, "DECIMAL(0)", "INT", 1)
	}
}

func askServer(db *sql.DB, query string) (a queryAnswer) {
	rows, err := db.Query(query)
	if err != nil {
		return queryAnswer{err: err}
	}
	defer func() { _ = rows.Close() }() // rows.Err has the outcome
	columns, err := rows.ColumnTypes()
	if err != nil {
		return queryAnswer{err: err}
	}
	cells := make([]any, len(columns))
	for i, column := range columns {
		a.labels, a.types, cells[i] = append(a.labels, column.Name()), append(a.types, comparedType(column)), new(sql.NullString)
	}
	for rows.Next() {
		if a.err = rows.Scan(cells...); a.err != nil {
			return a
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			switch cell := cell.(*sql.NullString); {
			case !cell.Valid:
				row[i] = "<NULL>"
			case strings.HasPrefix(a.types[i], "DECIMAL") && strings.Contains(cell.String, "."): // the type has the scale
				row[i] = strings.TrimSuffix(strings.TrimRight(cell.String, "0"), ".")
			default:
				row[i] = cell.String
			}
		}
		a.rows = append(a.rows, row)
	}
	a.err = rows.Err()
	return a
}

// comparedType is a column's type with its scale, but without its width.
func comparedType(column *sql.ColumnType) string {
	name := column.DatabaseTypeName()
	switch _, scale, _ := column.DecimalSize(); {
	case strings.HasSuffix(name, "INT"), name == "YEAR":
		return "INT"
	case strings.HasSuffix(name, "CHAR"), strings.HasSuffix(name, "TEXT"):
		return "TEXT"
	case strings.HasSuffix(name, "BINARY"), strings.HasSuffix(name, "BLOB"):
		return "BINARY"
	case name == "DECIMAL", strings.Contains(name, "TIME"):
		return fmt.Sprintf("%s(%d)", name, scale)
	}
	return name
}

func differenceOf(want, got queryAnswer, ordered bool) string {
	const format = "%s: MySQL %q, tarn %q"
	switch {
	case !slices.Equal(want.labels, got.labels):
		return fmt.Sprintf(format, "labels", want.labels, got.labels)
	case !slices.Equal(want.types, got.types):
		return fmt.Sprintf(format, "types", want.types, got.types)
	case len(want.rows) != len(got.rows):
		return fmt.Sprintf(format, "rows", want.rows, got.rows)
	case !ordered:
		slices.SortFunc(want.rows, slices.Compare)
		slices.SortFunc(got.rows, slices.Compare)
	}
	for r, row := range want.rows {
		for c, cell := range row {
			if cell != got.rows[r][c] && !closeEnough(want.types[c], cell, got.rows[r][c]) {
				return fmt.Sprintf(format, fmt.Sprintf("row %d, column %d", r+1, c+1), cell, got.rows[r][c])
			}
		}
	}
	return ""
}

// closeEnough allows for the last bits of a DOUBLE, and for the six digits that MySQL shows of a FLOAT.
func closeEnough(kind, a, b string) bool {
	tolerance, inexact := map[string]float64{"DOUBLE": 1e-13, "FLOAT": 1e-5}[kind]
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return inexact && errX == nil && errY == nil && math.Abs(x-y) <= tolerance*math.Abs(x)
}
