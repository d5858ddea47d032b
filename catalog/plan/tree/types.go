// Package tree is a query as typed relational algebra. It holds no SQL text,
// and every conversion that MySQL makes implicitly is an explicit call in it.
package tree

import "tarn/storage/batch"

// Kind is a MySQL type without its parameters.
type Kind uint8

// The kinds of value. Null is the type of the NULL literal.
const (
	Null Kind = iota
	Bool
	Int
	Decimal
	Float
	Double
	Date
	Time     // microseconds; may be negative or pass 24 hours
	Datetime // a wall-clock reading
	Instant  // MySQL's TIMESTAMP: read in the session's zone
	Text
	Binary
	JSON
)

func (k Kind) String() string {
	return [...]string{"NULL", "BOOLEAN", "BIGINT", "DECIMAL", "FLOAT", "DOUBLE", "DATE", "TIME",
		"DATETIME", "TIMESTAMP", "CHAR", "BINARY", "JSON"}[k]
}

// IsExact reports whether k is an integer or a decimal.
func (k Kind) IsExact() bool { return k >= Bool && k <= Decimal }

// IsNumber reports whether k is an exact or floating-point number.
func (k Kind) IsNumber() bool { return k >= Bool && k <= Double }

// IsTemporal reports whether k is a date, a time or both.
func (k Kind) IsTemporal() bool { return k >= Date && k <= Instant }

// HasDate reports whether values of k name a day.
func (k Kind) HasDate() bool { return k.IsTemporal() && k != Time }

// Collation says which strings are equal, and how they sort.
type Collation uint8

// The collations. Text is Exact unless COLLATE, in the query or in a column's definition, says otherwise.
const (
	Exact  Collation = iota // utf8mb4_0900_bin
	Padded                  // utf8mb4_bin: trailing spaces are ignored
	Folded                  // utf8mb4_0900_ai_ci: case and accents are ignored
)

// Sign says whether an Int is one of MySQL's unsigned types. Arithmetic on those fails where it would go below zero.
type Sign uint8

// The signs of an Int.
const (
	Signed         Sign = iota
	NarrowUnsigned      // narrower than BIGINT, so that a signed integer can hold it too
	WideUnsigned        // BIGINT UNSIGNED, where the value is known to fit a signed one
)

// Opaque is a set of the types that MySQL remembers inside a JSON value, and that its text does not show.
type Opaque uint8

// The members of an Opaque.
const (
	OpaqueDecimal Opaque = 1 << iota
	OpaqueUnsigned
	OpaqueTemporal
)

// Limits of exact numbers and fractional seconds.
const (
	IntDigits   = 19
	MaxDigits   = batch.MaxDigits
	MaxScale    = 30
	MaxFraction = 6
)

// Type is the type of an expression.
type Type struct {
	Kind Kind
	// Whole is how many digits an exact number can have before the point.
	Whole int
	// Scale is how many digits are shown after the point, of a decimal or of seconds.
	Scale int
	// Guard is how many further digits a decimal carries. MySQL keeps them in a
	// quotient, and rounds them off only when it stores or shows the value.
	Guard int
	// Unsigned marks BIGINT UNSIGNED, which is held as a decimal.
	Unsigned bool
	// Sign is that of an Int.
	Sign Sign
	// Places, unless 0, is how many digits a double shows after the point. PI() starts this.
	Places int
	// Opaque says what may have been put into a JSON value.
	Opaque Opaque
	// Dated marks text that a date function made. Where a number or a time is wanted, it is a date again.
	Dated bool
	// Hex marks a literal such as 0x1F, which is bytes, or a number where one is wanted.
	Hex       bool
	Collation Collation
	// Collated says that the query names the collation, which then prevails over a column's.
	Collated bool
}

// Of returns the widest type of a kind that has no scale.
func Of(kind Kind) Type {
	switch kind {
	case Bool:
		return Type{Kind: Bool, Whole: 1}
	case Int:
		return IntOf(IntDigits)
	}
	return Type{Kind: kind}
}

// IntOf returns the integer type of so many digits.
func IntOf(digits int) Type { return Type{Kind: Int, Whole: min(digits, IntDigits)} }

// WithSign returns an integer type with another sign.
func (t Type) WithSign(sign Sign) Type {
	t.Sign = sign
	return t
}

// IsUnsigned reports whether t is an unsigned integer of any width.
func (t Type) IsUnsigned() bool { return t.Unsigned || t.Sign != Signed }

// DecimalOf returns a decimal type, with as many of the whole digits as fit.
func DecimalOf(whole, scale, guard int) Type {
	return Type{Kind: Decimal, Whole: max(min(whole, MaxDigits-scale-guard), 1-scale, 0), Scale: scale, Guard: guard}
}

// UnsignedInt returns BIGINT UNSIGNED.
func UnsignedInt() Type { return Type{Kind: Decimal, Whole: 20, Unsigned: true} }

// TemporalOf returns a temporal type with so many digits of fractional seconds.
func TemporalOf(kind Kind, fraction int) Type {
	if kind == Date {
		fraction = 0
	}
	return Type{Kind: kind, Scale: min(fraction, MaxFraction)}
}

// Held returns how many digits a decimal holds after the point.
func (t Type) Held() int { return t.Scale + t.Guard }

// Digits returns how many digits an exact number holds in all.
func (t Type) Digits() int { return t.Whole + t.Held() }

// Storage returns the type that holds values of t.
func (t Type) Storage() batch.Type {
	if t.Kind == Decimal {
		return batch.DecimalOf(t.Digits(), t.Held())
	}
	return batch.Of([...]batch.Kind{
		Null: batch.String, Bool: batch.Bool, Int: batch.Int64, Float: batch.Float32, Double: batch.Float64,
		Date: batch.Date, Time: batch.Time, Datetime: batch.Timestamp, Instant: batch.TimestampTZ,
		Text: batch.String, Binary: batch.Binary, JSON: batch.JSON,
	}[t.Kind])
}
