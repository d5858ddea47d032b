package cell

import (
	"errors"
	"math"
	"strconv"
	"time"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

const (
	secondsPerDay   = 86_400
	microsPerSecond = 1_000_000
	nanosPerSecond  = 1_000_000_000

	// The infinities are stored as the ends of the years 1 and 9999, which every reader can show.
	firstSecond = -62_135_596_800
	lastSecond  = 253_402_300_799

	// maxTimeSeconds is 838:59:59, the end of MySQL's TIME.
	maxTimeSeconds = 839*3600 - 1
	// maxDays keeps clear of the ends of 32 bits, which DuckDB reads as infinite.
	maxDays = math.MaxInt32 - 2
)

var errNotTime = errors.New("it is not an ISO 8601 date or time")

// Date appends days from 1970.
func (t *Target) Date(days int64) error {
	switch {
	case days < -maxDays || days > maxDays:
		return ErrRange
	case t.holdsAnything():
		return t.endQuoted(time.Unix(days*secondsPerDay, 0).UTC().AppendFormat(t.startQuoted(), time.DateOnly))
	}
	return t.Timestamp(days*secondsPerDay, 0, false)
}

// Timestamp appends seconds from 1970 plus nanos, which is from zero to just under a
// second. A column without a zone takes a zoned value as its time in UTC, and the reverse.
func (t *Target) Timestamp(seconds, nanos int64, zoned bool) error {
	if seconds < -maxDays*secondsPerDay || seconds > maxDays*secondsPerDay {
		return ErrRange
	}
	switch kind := t.Type.Kind; {
	case kind == batch.Timestamp || kind == batch.TimestampTZ:
		return t.micros(seconds, nanos, math.MaxInt64/microsPerSecond-1)
	case kind == batch.Date:
		if nanos != 0 || seconds%secondsPerDay != 0 {
			return ErrInexact
		}
		t.AppendWord(seconds / secondsPerDay)
		return nil
	case !t.holdsAnything():
		return ErrKind
	}
	layout := "2006-01-02T15:04:05.999999999"
	if zoned {
		layout = time.RFC3339Nano
	}
	return t.endQuoted(time.Unix(seconds, nanos).UTC().AppendFormat(t.startQuoted(), layout))
}

// Time appends seconds from midnight plus nanos, which is as for Timestamp.
func (t *Target) Time(seconds, nanos int64) error {
	switch {
	case t.Type.Kind == batch.Time:
		return t.micros(seconds, nanos, maxTimeSeconds)
	case !t.holdsAnything():
		return ErrKind
	case seconds < -maxTimeSeconds || seconds > maxTimeSeconds:
		return ErrRange
	}
	return t.endQuoted(AppendClock(t.startQuoted(), time.Duration(seconds*nanosPerSecond+nanos)))
}

// AppendClock writes a time from midnight as [-]HH:MM:SS, with a fraction if it has one.
func AppendClock(dst []byte, since time.Duration) []byte {
	if since < 0 {
		dst, since = append(dst, '-'), -since
	}
	if since < 10*time.Hour {
		dst = append(dst, '0')
	}
	dst = strconv.AppendInt(dst, int64(since/time.Hour), 10)
	return time.Time{}.Add(since).AppendFormat(dst, ":04:05.999999999")
}

func (t *Target) micros(seconds, nanos, maxSeconds int64) error {
	if seconds < -maxSeconds || seconds > maxSeconds {
		return ErrRange
	}
	if (nanos%1000 != 0 && !t.CutsNanos) || (t.step > 1 && nanos/1000%t.step != 0) {
		return ErrInexact
	}
	t.AppendWord(seconds*microsPerSecond + nanos/1000)
	return nil
}

// Infinity appends the date or timestamp after, or else before, all others.
func (t *Target) Infinity(positive bool) error {
	switch {
	case t.holdsAnything() && positive:
		return t.endQuoted(append(t.startQuoted(), "infinity"...))
	case t.holdsAnything():
		return t.endQuoted(append(t.startQuoted(), "-infinity"...))
	case !positive:
		return t.Timestamp(firstSecond, 0, false)
	case t.Type.Kind == batch.Date:
		return t.Date(lastSecond / secondsPerDay)
	}
	return t.Timestamp(lastSecond, nanosPerSecond-1000*t.step, false)
}

// Days returns the days from 1970 to a date, if the calendar has it. The year before 1 is 0.
func Days(year, month, day int64) (days int64, ok bool) {
	if year < -maxDays/365 || year > maxDays/365 || month < 1 || month > 12 || day < 1 || day > 31 {
		return 0, false
	}
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return date.Unix() / secondsPerDay, day <= 28 || int64(date.Day()) == day
}

// isoText reads ISO 8601 with the signed and long years that package time refuses.
type isoText struct {
	rest    []byte
	invalid bool
}

func (p *isoText) take(c byte) bool {
	if len(p.rest) == 0 || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *isoText) sign() int64 {
	if !p.take('+') && p.take('-') {
		return -1
	}
	return 1
}

// number reads the given count of digits, or more if they need no padding, with a value of at most limit.
func (p *isoText) number(digits int, limit uint64) int64 {
	value, count := jsonscan.Digits(p.rest)
	if count < digits || (count > digits && p.rest[0] == '0') || count > 9 || value > limit {
		p.invalid = true
		return 0
	}
	p.rest = p.rest[count:]
	return int64(value)
}

// after reads two digits that follow a separator.
func (p *isoText) after(separator byte, limit uint64) int64 {
	p.invalid = !p.take(separator) || p.invalid
	return p.number(2, limit)
}

// clock reads HH[:MM[:SS[.fraction]]].
func (p *isoText) clock(maxHours uint64) (seconds, nanos int64) {
	seconds = 3600 * p.number(2, maxHours)
	if !p.take(':') {
		return seconds, 0
	}
	seconds += 60 * p.number(2, 59)
	if !p.take(':') {
		return seconds, 0
	}
	seconds += p.number(2, 59)
	if p.take('.') {
		fraction, count := jsonscan.Digits(p.rest[:min(len(p.rest), 9)])
		nanos, p.rest, p.invalid = int64(fraction)*powerOfTen(uint8(9-count)), p.rest[count:], p.invalid || count == 0
	}
	return seconds, nanos
}

func (t *Target) parseTimestamp(text []byte) error {
	if string(text) == "infinity" || string(text) == "-infinity" {
		return t.Infinity(text[0] != '-')
	}
	p := isoText{rest: text}
	year := p.sign() * p.number(4, maxDays)
	days, ok := Days(year, p.after('-', 12), p.after('-', 31))
	var seconds, nanos int64
	if p.take('T') || p.take(' ') {
		seconds, nanos = p.clock(23)
	}
	if len(p.rest) > 0 && (p.rest[0] == '+' || p.rest[0] == '-') {
		sign := p.sign()
		offset, fraction := p.clock(18)
		seconds, ok = seconds-sign*offset, ok && fraction == 0
	} else {
		p.take('Z')
	}
	if !ok || p.invalid || len(p.rest) > 0 {
		return errNotTime
	}
	return t.Timestamp(days*secondsPerDay+seconds, nanos, false)
}

func (t *Target) parseTime(text []byte) error {
	p := isoText{rest: text}
	sign := p.sign()
	seconds, nanos := p.clock(maxTimeSeconds / 3600)
	if p.take('Z'); p.invalid || len(p.rest) > 0 || len(text) < len("00:00") {
		return errNotTime
	}
	return t.Time(Split(sign*(seconds*nanosPerSecond+nanos), nanosPerSecond))
}

// Split turns a count of units, of which perSecond make a second, into seconds and nanos.
func Split(count, perSecond int64) (seconds, nanos int64) {
	seconds, rest := count/perSecond, count%perSecond
	if rest < 0 {
		seconds, rest = seconds-1, rest+perSecond
	}
	return seconds, rest * (nanosPerSecond / perSecond)
}
