//go:build interop

package interop

import (
	"cmp"
	"database/sql"
	"errors"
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
	{true, "(?i)incorrect .* value|Out of range value for column|Division by 0|Datetime function", "^WITH RECURSIVE", "A warning inside a recursive"},
	{true, "BIGINT value is out of range .*`big` DIV", "", "The lowest `BIGINT` under `DIV`"},
	{false, "of JSON that the query built", "", "JSON that the query built from"},
	{false, "needs more than 38 digits|DECIMAL\\(38", "", "A decimal result that needs more than 38 digits"},
}

// listedAccidents are MySQL's own faults, each with the words of docs/sql.md that say so.
var listedAccidents = []struct {
	query, difference string // regular expressions, for the smallest query that shows it
	manual            string
}{
	{`\.part\b`, `MySQL .*-0\.99\b.*, tarn .*-0\.999`, "may be cut or garbled"},
	{`JSON_VALID\([A-Z_]+\(-?[0-9]`, `MySQL "0"`, "`JSON_VALID` of a piece of a constant number"},
	{`(LEFT|RIGHT) JOIN .* WHERE .*(MAKE_SET\(|[ (]CHAR\(|\) ([<>]=?|<>|!=|IN) \(.*, )`, "^rows.*tarn .*<NULL>", "in the `WHERE` of an outer join"},
	{` (WHERE|ON) `, "^MySQL's error: Error 1525", evaluationOrder},
	{`ROUND\([ab]\.price, [ab]\..* GROUP BY `, `MySQL "-?99999999\.99", tarn "-?100000000`, "cut to the column's largest value"},
	{`REPLACE\(.* UNION `, `MySQL "ab", tarn "abc"|MySQL "12969-122-", tarn "12969-122-312"`, "may be cut or garbled"},
	{`GROUP_CONCAT\(DISTINCT .*\.price`, `MySQL .*-99999999\.9\b.*, tarn .*-99999999\.99`, "may be cut or garbled"},
	{`\(a\.price / 2\)\) / `, `^row 3, `, "a quotient that was computed from a zero quotient"},
	{`MD5\(FIELD\(`, "^row 7, ", "`FIELD` inside `MD5`"},
	{`NULLIF\(YEAR\(`, "", "`NULLIF` of dates, times or years"},
	{`^SELECT YEAR\(.* UNION .*\.(flag|tiny)\b`, `MySQL .*"127"`, "A `YEAR` in a `UNION` with a `TINYINT`"},
	{`CAST\(REGEXP_(REPLACE|SUBSTR)\(.* AS DECIMAL`, "^row ", "`REGEXP_REPLACE` or `REGEXP_SUBSTR` cast to `DECIMAL`"},
	{`^SELECT CONCAT\(.*(JSON_[A-Z]+\(|->>)`, `^types: MySQL \["TEXT"], tarn \["BINARY"]`, "mix of collations"},
	{`JSON_SEARCH\(.*\[last]`, `MySQL .*\[last]`, "`JSON_SEARCH` under a path with `[last]`"},
	{`( ON |EXISTS ).*\.clock = (ROUND\()?0\.5\b`, "^row ", "rounds the constant to the column's digits"},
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

// evaluationOrder is in docs/sql.md.
const evaluationOrder = "by the order of evaluation"

// accidentIn returns the words of docs/sql.md that cover the difference in a smallest query, if any do.
func (p serverPair) accidentIn(query *randomsql.Node, difference string) (manual string, listed bool) {
	for _, accident := range listedAccidents {
		if regexp.MustCompile(accident.query).MatchString(query.Tarn()) && regexp.MustCompile(accident.difference).MatchString(difference) {
			return accident.manual, true
		}
	}
	// One server alone may reach a part that fails on both. But tarn must not fail in a branch that is not taken.
	want, got := askServer(p.mysql, query.MySQL()).err, askServer(p.tarn, query.Tarn()).err
	if (want == nil) == (got == nil) || got != nil && branches.MatchString(query.Tarn()) {
		return "", false
	}
	failure := cmp.Or(want, got)
	return evaluationOrder, slices.ContainsFunc(query.Parts(), func(part *randomsql.Node) bool {
		return errors.Is(askServer(p.mysql, part.MySQL()).err, failure) && errors.Is(askServer(p.tarn, part.Tarn()).err, failure)
	})
}

var (
	branches    = regexp.MustCompile(`\b(IF|IFNULL|COALESCE)\(|CASE `)
	endsOrdered = regexp.MustCompile(`ORDER BY [^()]*$|a\.id$`)
	// eitherWhole finds what MySQL makes an integer or a decimal of no scale, by its estimate of the digits.
	eitherWhole = regexp.MustCompile(`FLOOR|CEIL|\(- `)
)

func (a queryAnswer) mergeWholeTypes() {
	for i, name := range a.types {
		a.types[i] = strings.Replace(name, "DECIMAL(0)", "INT", 1)
	}
}

func askServer(db *sql.DB, query string, args ...any) (a queryAnswer) {
	rows, err := db.Query(query, args...)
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
			case strings.HasPrefix(a.types[i], "TIME(") && strings.Trim(cell.String, "-0:.") == "": // MySQL has a negative zero
				row[i] = strings.TrimPrefix(cell.String, "-")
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
