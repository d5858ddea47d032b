package plan

import (
	"slices"
	"time"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// impliedByDate returns the comparisons of a bare column that follow from one of its date, its year or its period.
// They may let more rows through.
func impliedByDate(condition tree.Expr) []tree.Expr {
	test, ok := condition.(*tree.Call)
	if !ok || len(test.Args) < 2 {
		return nil
	}
	subject := test.Args[0]
	if _, constant := subject.(*tree.Literal); constant {
		subject = test.Args[1]
	}
	column, slack := datedColumn(subject)
	if column == nil || tree.Expr(column) == subject {
		return nil
	}
	bare := &tree.Call{Name: test.Name, Args: slices.Clone(test.Args)}
	bare.Args[slices.Index(test.Args, subject)] = &tree.Column{Of: subject.Type()}
	_, low, high := rangeOf(bare)

	var implied []tree.Expr
	add := func(operator string, end *tree.Literal, margin int64) {
		if end == nil {
			return
		}
		moment := startOf(end) + margin
		if moment <= scalar.FirstMoment || moment >= scalar.LastMoment {
			return
		}
		if column.Of.Kind == tree.Date {
			moment = (moment-scalar.FirstMoment)/scalar.Day + scalar.FirstMoment/scalar.Day
		}
		limit := &tree.Literal{Of: tree.TemporalOf(column.Of.Kind, tree.MaxFraction), Value: moment}
		implied = append(implied, &tree.Call{Of: test.Of, Name: operator, Args: []tree.Expr{column, limit}})
	}
	add(">=", low, -slack.before)
	add("<=", high, slack.after)
	return implied
}

// startOf returns the first microsecond of a year, a date or a moment.
func startOf(constant *tree.Literal) int64 {
	value, _ := constant.Value.(int64)
	switch constant.Of.Kind {
	case tree.Int:
		return time.Date(int(max(-2, min(value, 10_001))), 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	case tree.Date:
		return value * scalar.Day
	}
	return value
}

// leeway is how many microseconds a column's value can lie before and after the start of a value made from it.
type leeway struct{ before, after int64 }

// datedColumn finds the column of which e is the date, the year, the period or the reading in a zone.
func datedColumn(e tree.Expr) (*tree.Column, leeway) {
	if column, ok := e.(*tree.Column); ok && column.Of.Kind.HasDate() {
		return column, leeway{}
	}
	call, ok := e.(*tree.Call)
	if !ok || len(call.Args) == 0 {
		return nil, leeway{}
	}
	const longestMonth = 31 * scalar.Day
	inner, own := call.Args[0], leeway{}
	switch {
	case call.Name == "cast" && call.Of.Kind.HasDate():
		own.after = scalar.Day - 1
	case call.Name == "year":
		own.after = 366*scalar.Day - 1
	case call.Name == "truncate_moment":
		unit, _ := funcs.ValueOf[string](inner)
		inner, own.after = call.Args[1], scalar.Second
		if sizes, months := scalar.IntervalUnits(unit); months {
			own.after = sizes[0] * longestMonth
		} else if sizes != nil {
			own.after = sizes[0]
		}
	case call.Name == scalar.Prefix+"to_zone", call.Name == scalar.Prefix+"convert_tz":
		own = leeway{2 * scalar.Day, 2 * scalar.Day} // more than any two zones differ by
	case call.Name == "from_micros":
		instant, ok := inner.(*tree.Call)
		if !ok || instant.Name != "micros" {
			return nil, leeway{}
		}
		inner = instant.Args[0]
	default:
		return nil, leeway{}
	}
	column, slack := datedColumn(inner)
	return column, leeway{slack.before + own.before, slack.after + own.after}
}
