package scalar

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // named zones must not depend on the host
)

// Units of time, in microseconds.
const (
	Second = int64(1_000_000)
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
	// MaxTime is the largest TIME, 838:59:59.
	MaxTime = 839*Hour - Second
	// LastEpochMicros is the last instant that MySQL's epoch functions take, in January 3001.
	LastEpochMicros = 32536771200*Second - 1
)

// The range of DATETIME: the years 0 to 9999.
const (
	FirstMoment = -719528 * Day
	LastMoment  = 2932897*Day - 1
)

func temporalFunctions() []Function {
	return []Function{
		define("date_digits", "s>s", func(r *row) { r.AppendString(DateDigits(r.text(0))) }),
		define("text_datetime", "ss>t", func(r *row) {
			if m, ok := r.moment(ParseDatetime); ok {
				r.AppendWord(m.Micros)
			}
		}),
		define("text_time", "ss>i", func(r *row) {
			if m, ok := r.moment(ParseTime); ok && m.Zoned {
				r.AppendWord(timeOfDay(m.Micros))
			} else if ok {
				r.AppendWord(m.Micros)
			}
		}),
		define("datetime_text", "ti>s", func(r *row) { r.appendText(AppendDatetime(r.Data, r.int(0), int(r.int(1)))) }),
		define("time_text", "ii>s", func(r *row) { r.appendText(AppendTime(r.Data, r.int(0), int(r.int(1)))) }),
		define("date_format", "ts>s", dateFormat),
		define("time_format", "is>s", timeFormat),
		define("str_to_date", "ss>t", func(r *row) {
			if f, ok := scanFormat(r.text(0), r.text(1)); ok {
				if micros, ok := f.datetime(); ok {
					r.AppendWord(micros)
				}
			}
		}),
		define("str_to_time", "ss>i", func(r *row) {
			if f, ok := scanFormat(r.text(0), r.text(1)); ok && f.validClock() {
				r.AppendWord(f.clock())
			}
		}),
		define("add_months", "ti>t", func(r *row) { r.appendMoment(addMonths(r.int(0), r.int(1))) }),
		define("add_micros", "tii>t", func(r *row) { r.appendMoment(addMicros(r.int(0), r.int(1), r.int(2))) }),
		define("add_to_text", "siils>s", addToText),
		define("interval", "ss>i", func(r *row) {
			if amount, ok := parseInterval(r.text(0), r.text(1)); ok {
				r.AppendWord(amount)
			}
		}),
		define("months_between", "tt>i", func(r *row) { r.AppendWord(monthsBetween(r.int(0), r.int(1))) }),
		defineFallible("period_months", "i>i", func(r *row) error {
			year, month := r.int(0)/100, r.int(0)%100
			if month < 1 || month > 12 {
				return errors.New("incorrect arguments to a period function")
			}
			if year < 100 {
				year = int64(fullYear(int(year)))
			}
			r.AppendWord(year*12 + month - 1)
			return nil
		}),
		define("week", "ti>i", func(r *row) {
			_, number := week(civil(r.int(0)), int(r.int(1)))
			r.AppendWord(int64(number))
		}),
		define("yearweek", "ti>i", func(r *row) {
			year, number := week(civil(r.int(0)), int(r.int(1))|weekOfItsYear)
			r.AppendWord(int64(year*100 + number))
		}),
		define("to_zone", "ts>t", func(r *row) {
			if zone, err := compile(r, r.bytes(1), ParseZone); err == nil {
				r.AppendWord(ToZone(r.int(0), zone))
			}
		}),
		define("convert_tz", "tss>t", convertZone),
		define("from_zone", "ts>t", func(r *row) {
			if zone, err := compile(r, r.bytes(1), ParseZone); err == nil {
				r.AppendWord(FromZone(r.int(0), zone))
			}
		}),
	}
}

func civil(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// moment parses the first argument. If that has an offset, it is moved to the zone that the last argument names.
func (r *row) moment(parse func(string) (Moment, bool)) (Moment, bool) {
	m, ok := parse(r.text(0))
	if !ok || !m.Zoned {
		return m, ok
	}
	zone, err := compile(r, r.bytes(len(r.args)-1), ParseZone)
	if err == nil {
		m.Micros = ToZone(m.Micros, zone)
	}
	return m, err == nil
}

func (r *row) appendMoment(micros int64, ok bool) {
	if ok {
		r.AppendWord(micros)
	}
}

func daysIn(year int, month time.Month) int {
	return time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

func timeOfDay(micros int64) int64 { return (micros%Day + Day) % Day }

// addMonths keeps the day of the month, or takes the last day of a shorter one.
func addMonths(micros, months int64) (int64, bool) {
	const span = 12 * 10000
	year, month, day := civil(micros).Date()
	index := int64(year*12+int(month)-1) + max(-span, min(months, span))
	if index < 0 || index >= span {
		return 0, false
	}
	year, month = int(index/12), time.Month(index%12+1)
	return time.Date(year, month, min(day, daysIn(year, month)), 0, 0, 0, 0, time.UTC).UnixMicro() + timeOfDay(micros), true
}

func addMicros(micros, count, unit int64) (int64, bool) {
	reach := (LastMoment - FirstMoment) / max(unit, -unit, 1)
	micros += count * unit
	return micros, count >= -reach && count <= reach && micros >= FirstMoment && micros <= LastMoment
}

// addToText adds count units, or months if the unit is 0, and answers with as much detail as it was given.
func addToText(r *row) {
	m, ok := r.moment(ParseDatetime)
	if ok && r.int(2) == 0 {
		m.Micros, ok = addMonths(m.Micros, r.int(1))
	} else if ok {
		m.Micros, ok = addMicros(m.Micros, r.int(1), r.int(2))
	}
	switch wholeDays := r.int(3) != 0; {
	case !ok:
	case wholeDays && !m.HasTime:
		r.appendText(civil(m.Micros).AppendFormat(r.Data, time.DateOnly))
	case m.Micros%Second == 0:
		r.appendText(AppendDatetime(r.Data, m.Micros, 0))
	default:
		r.appendText(AppendDatetime(r.Data, m.Micros, maxFraction))
	}
}

func monthsBetween(from, to int64) int64 {
	if from > to {
		return -monthsBetween(to, from)
	}
	a, b := civil(from), civil(to)
	months := int64((b.Year()-a.Year())*12 + int(b.Month()-a.Month()))
	if int64(b.Day())*Day+timeOfDay(to) < int64(a.Day())*Day+timeOfDay(from) {
		months--
	}
	return months
}

// The bits of WEEK's mode.
const (
	weekFromMonday = 1
	weekOfItsYear  = 2 // days at a year's edge count with the neighbouring year, so there is no week 0
	weekOtherRule  = 4 // swaps the rule for week 1: the first whole week, or the first with four days
)

// firstWeek returns the day that week 1 of a year starts on.
func firstWeek(year, mode int) time.Time {
	first := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
	intoWeek := (int(first.Weekday()) + 7 - mode&weekFromMonday) % 7
	fourDays := (mode&weekFromMonday != 0) != (mode&weekOtherRule != 0)
	if intoWeek == 0 || fourDays && intoWeek < 4 {
		return first.AddDate(0, 0, -intoWeek)
	}
	return first.AddDate(0, 0, 7-intoWeek)
}

func week(t time.Time, mode int) (year, number int) {
	year = t.Year()
	early := t.Before(firstWeek(year, mode))
	switch {
	case early && mode&weekOfItsYear == 0:
		return year, 0
	case early:
		year--
	case mode&weekOfItsYear != 0 && !t.Before(firstWeek(year+1, mode)):
		year++
	}
	return year, int(t.Sub(firstWeek(year, mode))/(7*24*time.Hour)) + 1
}

// ParseZone reads an offset such as "+05:30", or the name of a zone. SYSTEM is UTC.
func ParseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "SYSTEM") || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	hours, minutes, _ := strings.Cut(name, ":")
	h, hoursErr := strconv.Atoi(hours)
	m, minutesErr := strconv.ParseUint(minutes, 10, 8)
	if hoursErr == nil && minutesErr == nil && !isDigit(name[0]) && m < 60 {
		offset := h*60 + int(m)
		if name[0] == '-' {
			offset = h*60 - int(m)
		}
		if offset == 0 {
			return time.UTC, nil
		}
		if offset > -14*60 && offset <= 14*60 {
			return time.FixedZone(name, offset*60), nil
		}
	}
	if name == "" || name == "Local" { // Go gives these a meaning of its own
		name = "?"
	}
	return time.LoadLocation(name)
}

// ToZone returns what a zone's clocks read at an instant.
func ToZone(instant int64, zone *time.Location) int64 {
	_, offset := time.UnixMicro(instant).In(zone).Zone()
	return instant + int64(offset)*Second
}

// FromZone returns the first instant at which a zone's clocks read a time, or jump past its second.
func FromZone(clock int64, zone *time.Location) int64 {
	for period := time.UnixMicro(clock - Day).In(zone); ; {
		_, offset := period.Zone()
		_, end := period.ZoneBounds()
		if !end.IsZero() && !end.After(period) { // past a zone's listed changes, Go ends a leap year a day early
			end = end.Add(24 * time.Hour)
		}
		instant := clock - int64(offset)*Second
		if end.IsZero() || instant < end.UnixMicro() {
			return max(instant, period.Unix()*Second+timeOfDay(clock)%Second)
		}
		period = end
	}
}

// convertZone is CONVERT_TZ. As in MySQL, a time outside the range of the epoch functions comes back as it is.
func convertZone(r *row) {
	zones, err := compile(r, slices.Concat(r.bytes(1), []byte{0}, r.bytes(2)), func(string) ([2]*time.Location, error) {
		from, fromErr := ParseZone(r.text(1))
		to, toErr := ParseZone(r.text(2))
		return [2]*time.Location{from, to}, errors.Join(fromErr, toErr)
	})
	if err != nil {
		return
	}
	if instant := FromZone(r.int(0), zones[0]); instant >= Second && instant <= LastEpochMicros {
		r.AppendWord(ToZone(instant, zones[1]))
	} else {
		r.AppendWord(r.int(0))
	}
}
