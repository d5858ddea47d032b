package scalar

import (
	"strconv"
	"strings"
	"time"
	"unicode"
)

const maxFraction = 6

// Moment is a date or time read from text.
type Moment struct {
	Micros  int64
	HasTime bool
	// Fraction is how many digits of fractional seconds the text had, up to six.
	Fraction int
	// Zoned says that the text had an offset, so that Micros is in UTC.
	Zoned bool
	// Rest is the text that was not read, and Clamped says that a TIME was out of range.
	Rest    string
	Clamped bool
}

// fields are the parts of a date and time as they were written.
type fields struct {
	year, month, day, hour, minute, second int
	micros                                 int64
}

func (f *fields) validClock() bool { return f.hour < 24 && f.minute < 60 && f.second < 60 }

func (f *fields) clock() int64 {
	return int64(f.hour)*Hour + int64(f.minute)*Minute + int64(f.second)*Second + f.micros
}

func (f *fields) datetime() (int64, bool) {
	month := time.Month(f.month)
	valid := f.year <= 9999 && month >= 1 && month <= 12 && f.day >= 1 && f.day <= daysIn(f.year, month) && f.validClock()
	return time.Date(f.year, month, f.day, 0, 0, 0, 0, time.UTC).UnixMicro() + f.clock(), valid
}

func fullYear(short int) int {
	if short < 70 {
		return 2000 + short
	}
	return 1900 + short
}

// cutNumber reads up to width digits.
func cutNumber(text string, width int) (value int, rest string, ok bool) {
	end := skipDigits(text[:min(width, len(text))], 0)
	value, err := strconv.Atoi(text[:end])
	return value, text[end:], err == nil
}

// cutFraction reads a point and the digits after it, rounded to microseconds.
func cutFraction(text string) (micros int64, digits int, rest string) {
	if !strings.HasPrefix(text, ".") {
		return 0, 0, text
	}
	end := skipDigits(text, 1)
	tenths, _, _ := cutNumber(text[1:end]+"0000000", maxFraction+1)
	return int64(tenths+5) / 10, min(end-1, maxFraction), text[end:]
}

func isPunctuation(c rune) bool {
	return c < unicode.MaxASCII && (unicode.IsPunct(c) || unicode.IsSymbol(c))
}

// ParseDatetime reads a date, with or without a time, in any of the forms that MySQL takes.
func ParseDatetime(text string) (Moment, bool) {
	const anyWidth = 7
	text = strings.TrimLeft(text, spaces)
	yearWidth, width := anyWidth, anyWidth
	run := len(text) - len(strings.TrimLeft(text, "0123456789T"))
	if run == len(text) || text[run] == '.' && run > 4 { // no separators: YYYYMMDD, YYMMDDhhmmss and the like
		yearWidth, width = 2, 2
		if run == 4 || run == 8 || run >= 14 {
			yearWidth = 4
		}
	}
	var f fields
	var m Moment
	year, rest, ok := cutNumber(text, yearWidth)
	if f.year = year; len(text)-len(rest) == 2 {
		f.year = fullYear(year)
	}
	count := 1
	for _, field := range []*int{&f.month, &f.day, &f.hour, &f.minute, &f.second} {
		next := strings.TrimLeftFunc(rest, isPunctuation)
		if field == &f.hour {
			next = strings.TrimLeft(strings.TrimPrefix(next, "T"), spaces)
		}
		if next == "" || !isDigit(next[0]) {
			break
		}
		*field, rest, _ = cutNumber(next, width)
		count++
	}
	if count == 6 {
		f.micros, m.Fraction, rest = cutFraction(rest)
	}
	micros, valid := f.datetime()
	m.Micros, m.HasTime, m.Rest = micros, count > 3, rest
	if len(rest) > 1 && skipSign(rest, 0) == 1 && isDigit(rest[1]) {
		zone, err := ParseZone(strings.TrimRight(rest, spaces))
		if err != nil || count < 6 {
			return m, false
		}
		m.Micros, m.Zoned, m.Rest = FromZone(m.Micros, zone), true, ""
	}
	return m, ok && valid
}

// DateDigits gives a number back the leading zeros of the date that it stands for.
func DateDigits(number string) string {
	digits := skipDigits(number, 0)
	for _, width := range []int{6, 8, 12, 14} {
		if digits > 0 && digits <= width {
			return strings.Repeat("0", width-digits) + number
		}
	}
	return number
}

// ParseTime reads a TIME: "[D ]hh:mm[:ss][.f]", "hhmmss[.f]", or the time of a datetime.
func ParseTime(text string) (Moment, bool) {
	const shortestDatetime, anyWidth = 12, 9
	text = strings.TrimLeft(text, spaces)
	if len(text) >= shortestDatetime && (strings.Contains(text, " ") || skipDigits(text, 0) >= shortestDatetime) {
		if m, ok := ParseDatetime(text); ok && m.HasTime && !strings.Contains(text[:4], " ") {
			if !m.Zoned { // else the date is still needed to change zones
				m.Micros = timeOfDay(m.Micros)
			}
			return m, true
		}
	}
	text, negative := strings.CutPrefix(text, "-")
	first, rest, ok := cutNumber(text, anyWidth)
	var f fields
	follows := func(separator byte) bool { return len(rest) > 1 && rest[0] == separator && isDigit(rest[1]) }
	switch {
	case follows(' '):
		f.hour, rest, _ = cutNumber(rest[1:], anyWidth)
		f.hour += 24 * first
	case follows(':'):
		f.hour = first
	default:
		f.hour, f.minute, f.second = first/10000, first/100%100, first%100
	}
	for _, field := range []*int{&f.minute, &f.second} {
		if follows(':') {
			*field, rest, _ = cutNumber(rest[1:], anyWidth)
		}
	}
	m := Moment{HasTime: true}
	f.micros, m.Fraction, m.Rest = cutFraction(rest)
	if power := strings.TrimLeft(m.Rest, spaces); len(NumberPrefix("1"+power)) > 1 && power[0]|0x20 == 'e' { // a number such as 1e3 is no time
		return m, false
	}
	f.hour = min(f.hour, 1000)
	m.Clamped = f.clock() > MaxTime
	if m.Micros = min(f.clock(), MaxTime); negative {
		m.Micros = -m.Micros
	}
	return m, ok && f.minute < 60 && f.second < 60
}

// IntervalUnits returns the size of each field in a unit such as DAY or HOUR_MINUTE: in months if
// monthly, and otherwise in microseconds. It returns none for an unknown unit.
func IntervalUnits(unit string) (sizes []int64, monthly bool) {
	switch unit {
	case "year":
		return []int64{12}, true
	case "quarter":
		return []int64{3}, true
	case "month":
		return []int64{1}, true
	case "year_month":
		return []int64{12, 1}, true
	case "week":
		return []int64{7 * Day}, false
	}
	first, last, compound := strings.Cut(unit, "_")
	if !compound {
		last = first
	}
	for i, name := range []string{"day", "hour", "minute", "second", "microsecond"} {
		if name == first || sizes != nil {
			sizes = append(sizes, []int64{Day, Hour, Minute, Second, 1}[i])
		}
		if name == last {
			return sizes, false
		}
	}
	return nil, false
}

// parseInterval reads the value of a compound unit, whose leftmost fields may be left out.
func parseInterval(text, unit string) (int64, bool) {
	const mostDigits = 7 // keeps every field's microseconds within 64 bits
	sizes, monthly := IntervalUnits(unit)
	parts := strings.FieldsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
	if len(parts) > len(sizes) {
		return 0, false
	}
	var total int64
	for i, part := range parts {
		size := sizes[len(sizes)-len(parts)+i]
		if size == 1 && !monthly {
			part += strings.Repeat("0", max(maxFraction-len(part), 0))
		}
		value, rest, _ := cutNumber(part, mostDigits)
		if rest != "" {
			return 0, false
		}
		total += int64(value) * size
	}
	if strings.HasPrefix(strings.TrimLeft(text, spaces), "-") {
		total = -total
	}
	return total, true
}
