package funcs

import (
	"time"

	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// temporalText returns the text that a date or time is read from, and its digits of fractional seconds.
func (e *Env) temporalText(x tree.Expr, kind tree.Kind) (tree.Expr, int) {
	t := x.Type()
	if t.Kind == tree.JSON {
		return goCall("json_unquote", textType, x), tree.MaxFraction
	}
	parse := scalar.ParseDatetime
	if x = e.Text(x); kind == tree.Time {
		parse = scalar.ParseTime
	} else if t.Kind.IsNumber() {
		x = goCall("date_digits", textType, x)
	}
	if text, ok := ValueOf[string](x); ok {
		moment, _ := parse(text)
		return x, moment.Fraction
	}
	if t.Kind.IsExact() {
		return x, t.Scale
	}
	return x, tree.MaxFraction
}

// Datetime returns x as a wall-clock reading in the session's zone, or NULL if it is none.
func (e *Env) Datetime(x tree.Expr) tree.Expr {
	t := x.Type()
	result := tree.TemporalOf(tree.Datetime, t.Scale)
	switch t.Kind {
	case tree.Datetime:
		return x
	case tree.Null, tree.Date:
		return cast(x, result)
	case tree.Instant:
		return e.inZone("to_zone", call("from_micros", result, call("micros", intType, x)))
	case tree.Time:
		return goCall("add_micros", result, e.Datetime(e.Function("curdate")), x, Constant(1))
	}
	text, fraction := e.temporalText(x, tree.Datetime)
	return goCall("text_datetime", tree.TemporalOf(tree.Datetime, fraction), text, e.zoneName())
}

// inZone shifts a datetime between UTC and the session's zone.
func (e *Env) inZone(direction string, x tree.Expr) tree.Expr {
	if e.Zone == time.UTC {
		return x
	}
	return goCall(direction, x.Type(), x, e.zoneName())
}

func (e *Env) zoneName() tree.Expr { return Constant(e.Zone.String()) }

func (e *Env) date(x tree.Expr) tree.Expr {
	if x.Type().Kind == tree.Date {
		return x
	}
	return cast(e.Datetime(x), dateType)
}

// clock returns x as a TIME.
func (e *Env) clock(x tree.Expr) tree.Expr {
	t := x.Type()
	switch {
	case t.Kind == tree.Time:
		return x
	case t.Kind.HasDate() || t.Dated:
		x = e.Datetime(x)
		return call("time_of_day", tree.TemporalOf(tree.Time, x.Type().Scale), x)
	}
	text, fraction := e.temporalText(x, tree.Time)
	return goCall("text_time", tree.TemporalOf(tree.Time, fraction), text, e.zoneName())
}

// withFraction rounds a TIME or DATETIME to so many digits of fractional seconds.
func (e *Env) withFraction(x tree.Expr, fraction int) tree.Expr {
	const pastYearZero = 100_000_000_000_000_000 // makes moments positive, so that halves round up
	to, places := tree.TemporalOf(x.Type().Kind, fraction), Constant(fraction-tree.MaxFraction)
	switch {
	case fraction >= x.Type().Scale:
		return retype(x, to)
	case to.Kind == tree.Time:
		return call("round_micros", to, x, places)
	}
	rounded := call("round_micros", intType, e.Arithmetic("+", micros(x), Constant(pastYearZero)), places)
	return call("from_micros", to, e.Arithmetic("-", rounded, Constant(pastYearZero)))
}

// micros returns the microseconds of a TIME, or of a DATETIME since 1970.
func micros(x tree.Expr) tree.Expr {
	if x.Type().Kind == tree.Time || isLiteral(x) {
		return retype(x, intType)
	}
	return call("micros", intType, x)
}
