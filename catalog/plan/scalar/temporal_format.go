package scalar

import (
	"strconv"
	"strings"
	"time"
	"unicode"
)

func appendPadded(dst []byte, value, width int) []byte {
	for limit := 10; width > 1; width, limit = width-1, limit*10 {
		if value < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, int64(value), 10)
}

// AppendDatetime appends a DATETIME as MySQL shows it, with so many digits of fractional seconds.
func AppendDatetime(dst []byte, micros int64, fraction int) []byte {
	return AppendTime(append(civil(micros).AppendFormat(dst, time.DateOnly), ' '), timeOfDay(micros), fraction)
}

// AppendTime is AppendDatetime for a TIME.
func AppendTime(dst []byte, micros int64, fraction int) []byte {
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	dst, _ = appendClockField(dst, 'T', micros)
	if fraction == 0 {
		return dst
	}
	dst, _ = appendClockField(append(dst, '.'), 'f', micros)
	return dst[:len(dst)-maxFraction+fraction]
}

// appendFormatted expands a format. It fails if field does for some letter.
func appendFormatted(dst, format []byte, field func(dst []byte, letter byte) ([]byte, bool)) ([]byte, bool) {
	ok := len(format) > 0
	for i := 0; i < len(format) && ok; i++ {
		if format[i] != '%' || i+1 == len(format) {
			dst = append(dst, format[i])
			continue
		}
		i++
		dst, ok = field(dst, format[i])
	}
	return dst, ok
}

func dateFormat(r *row) {
	t, clock := civil(r.int(0)), timeOfDay(r.int(0))
	text, ok := appendFormatted(r.Data, r.bytes(1), func(dst []byte, letter byte) ([]byte, bool) {
		if dst, ok := appendDateField(dst, letter, t); ok {
			return dst, true
		}
		return appendClockField(dst, letter, clock)
	})
	if ok {
		r.appendText(text)
	}
}

func timeFormat(r *row) {
	dst, clock := r.Data, r.int(0)
	if clock < 0 {
		dst, clock = append(dst, '-'), -clock
	}
	text, ok := appendFormatted(dst, r.bytes(1), func(dst []byte, letter byte) ([]byte, bool) {
		if width := strings.IndexByte("cemdy..Y", letter); width >= 0 && letter != '.' { // a TIME's date is all zeros
			return appendPadded(dst, 0, [...]int{1, 1, 2, 2, 2, 0, 0, 4}[width]), true
		}
		return appendClockField(dst, letter, clock)
	})
	if ok {
		r.appendText(text)
	}
}

// The letters of a format that stand for a part of a date, and for a part of a time.
const (
	DateLetters = "abcDdejMmUuVvWwXxYy"
	TimeLetters = "fHhIiklprSsT"
)

// appendClockField appends a field of a time, or the letter itself if it names none. It fails for a date's field.
func appendClockField(dst []byte, letter byte, clock int64) ([]byte, bool) {
	hour := int(clock / Hour)
	switch letter {
	case 'H':
		return appendPadded(dst, hour, 2), true
	case 'k':
		return appendPadded(dst, hour, 1), true
	case 'h', 'I':
		return appendPadded(dst, (hour+11)%12+1, 2), true
	case 'l':
		return appendPadded(dst, (hour+11)%12+1, 1), true
	case 'i':
		return appendPadded(dst, int(clock/Minute%60), 2), true
	case 's', 'S':
		return appendPadded(dst, int(clock/Second%60), 2), true
	case 'f':
		return appendPadded(dst, int(clock%Second), maxFraction), true
	case 'p':
		return append(dst, "AP"[hour%24/12], 'M'), true
	case 'r', 'T':
		for _, part := range []byte(compoundFormat(letter)) {
			if part != '%' {
				dst, _ = appendClockField(dst, part, clock)
			}
		}
		return dst, true
	}
	return append(dst, letter), strings.IndexByte(DateLetters, letter) < 0
}

func compoundFormat(letter byte) string {
	if letter == 'r' {
		return "%h:%i:%s %p"
	}
	return "%H:%i:%s"
}

// weekMode returns the mode of WEEK that a format's letter stands for.
func weekMode(letter byte) int {
	return [...]int{0, 1, 2, 3, 2, 3}[strings.IndexByte("UuVvXx", letter)]
}

func appendDateField(dst []byte, letter byte, t time.Time) ([]byte, bool) {
	switch letter {
	case 'Y':
		return appendPadded(dst, t.Year(), 4), true
	case 'y':
		return appendPadded(dst, t.Year()%100, 2), true
	case 'm':
		return appendPadded(dst, int(t.Month()), 2), true
	case 'c':
		return appendPadded(dst, int(t.Month()), 1), true
	case 'M':
		return append(dst, t.Month().String()...), true
	case 'b':
		return append(dst, t.Month().String()[:3]...), true
	case 'd':
		return appendPadded(dst, t.Day(), 2), true
	case 'e':
		return appendPadded(dst, t.Day(), 1), true
	case 'D':
		suffix := "th"
		if last := t.Day() % 10; last <= 3 && t.Day()/10 != 1 {
			suffix = [...]string{"th", "st", "nd", "rd"}[last]
		}
		return append(appendPadded(dst, t.Day(), 1), suffix...), true
	case 'j':
		return appendPadded(dst, t.YearDay(), 3), true
	case 'W':
		return append(dst, t.Weekday().String()...), true
	case 'a':
		return append(dst, t.Weekday().String()[:3]...), true
	case 'w':
		return appendPadded(dst, int(t.Weekday()), 1), true
	case 'U', 'u', 'V', 'v':
		_, number := week(t, weekMode(letter))
		return appendPadded(dst, number, 2), true
	case 'X', 'x':
		year, _ := week(t, weekMode(letter))
		return appendPadded(dst, year, 4), true
	}
	return dst, false
}

// scanner reads text by a format, for STR_TO_DATE.
type scanner struct {
	fields
	rest                          string
	yearDay, week, weekYear       int
	weekday                       int  // -1 until read
	weekLetter, weekYearLetter    byte // 0 until read
	twelveHour, afternoon, failed bool
}

func scanFormat(text, format string) (fields, bool) {
	s := scanner{rest: text, weekday: -1}
	s.scan(format)
	if s.twelveHour {
		s.failed = s.failed || s.hour < 1 || s.hour > 12
		if s.hour %= 12; s.afternoon {
			s.hour += 12
		}
	}
	if s.yearDay > 0 {
		s.setDate(time.Date(s.year, 1, s.yearDay, 0, 0, 0, 0, time.UTC))
	}
	if s.weekLetter != 0 && s.weekday >= 0 {
		mode, year := weekMode(s.weekLetter), s.year
		if mode&weekOfItsYear != 0 {
			year = s.weekYear
			s.failed = s.failed || s.weekYearLetter == 0 || weekMode(s.weekYearLetter) != mode || s.week == 0
		}
		s.failed = s.failed || s.week > 53
		s.setDate(firstWeek(year, mode).AddDate(0, 0, (s.week-1)*7+(s.weekday+7-mode&weekFromMonday)%7))
	}
	return s.fields, !s.failed
}

func (s *scanner) setDate(t time.Time) { s.year, s.month, s.day = t.Year(), int(t.Month()), t.Day() }

func (s *scanner) scan(format string) {
	for i := 0; i < len(format) && !s.failed; i++ {
		if s.rest = strings.TrimLeft(s.rest, spaces); s.rest == "" {
			return
		}
		switch {
		case format[i] == '%' && i+1 < len(format):
			i++
			s.field(format[i])
		case strings.IndexByte(spaces, format[i]) < 0:
			s.failed, s.rest = s.rest[0] != format[i], s.rest[1:]
		}
	}
}

func (s *scanner) number(width int) int {
	value, rest, ok := cutNumber(s.rest, width)
	s.rest, s.failed = rest, s.failed || !ok
	return value
}

// name reads a word, and returns which of count names it is, or uniquely begins.
func (s *scanner) name(count int, short bool, nameOf func(int) string) int {
	rest := strings.TrimLeftFunc(s.rest, unicode.IsLetter)
	word, found, matches := strings.ToLower(s.rest[:len(s.rest)-len(rest)]), 0, 0
	for i := range count {
		if strings.HasPrefix(strings.ToLower(nameOf(i)), word) && (!short || len(word) <= 3) {
			found, matches = i, matches+1
		}
	}
	s.rest, s.failed = rest, matches != 1
	return found
}

func (s *scanner) field(letter byte) {
	before := s.rest
	switch letter {
	case 'Y':
		if s.year = s.number(4); len(before)-len(s.rest) <= 2 {
			s.year = fullYear(s.year)
		}
	case 'y':
		s.year = fullYear(s.number(2))
	case 'm', 'c':
		s.month = s.number(2)
	case 'M', 'b':
		s.month = 1 + s.name(12, letter == 'b', func(i int) string { return time.Month(i + 1).String() })
	case 'd', 'e':
		s.day = s.number(2)
	case 'D':
		s.day = s.number(2)
		s.rest = s.rest[min(2, len(s.rest)):]
	case 'j':
		s.yearDay = s.number(3)
	case 'H', 'k':
		s.hour = s.number(2)
	case 'h', 'I', 'l':
		s.hour, s.twelveHour = s.number(2), true
	case 'i':
		s.minute = s.number(2)
	case 's', 'S':
		s.second = s.number(2)
	case 'f':
		s.number(maxFraction)
		s.micros, _, _ = cutFraction("." + before[:len(before)-len(s.rest)])
	case 'p':
		half := strings.ToUpper(s.rest[:min(2, len(s.rest))])
		s.afternoon, s.failed = half == "PM", !s.twelveHour || half != "AM" && half != "PM"
		s.rest = s.rest[min(2, len(s.rest)):]
	case 'r', 'T':
		s.scan(compoundFormat(letter))
	case 'W', 'a':
		s.weekday = s.name(7, letter == 'a', func(i int) string { return time.Weekday(i).String() })
	case 'w':
		s.weekday = s.number(1)
		s.failed = s.failed || s.weekday > 6
	case 'U', 'u', 'V', 'v':
		s.week, s.weekLetter = s.number(2), letter
	case 'X', 'x':
		s.weekYear, s.weekYearLetter = s.number(4), letter
	case '.':
		s.rest = strings.TrimLeftFunc(s.rest, isPunctuation)
	case '@':
		s.rest = strings.TrimLeftFunc(s.rest, unicode.IsLetter)
	case '#':
		s.rest = s.rest[skipDigits(s.rest, 0):]
	default:
		s.failed = true
	}
}
