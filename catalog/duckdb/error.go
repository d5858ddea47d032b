package duckdb

import (
	"strings"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Class is the kind of an Error that callers tell apart.
type Class uint8

// The classes of error.
const (
	Other       Class = iota
	OutOfRange        // arithmetic overflowed
	Conversion        // a value does not fit the type it is cast to
	OutOfMemory       // the memory limit was reached, even with spilling
)

// Error is a failure that DuckDB reported.
type Error struct {
	Class   Class
	Message string
}

func (e *Error) Error() string { return e.Message }

// newError keeps the cause. DuckDB's name for its kind precedes it, and generated SQL or advice on locked settings follows.
func newError(message string) *Error {
	cause, _, _ := strings.Cut(message, "\n\n")
	if _, rest, found := strings.Cut(cause, " Error: "); found {
		cause = rest
	}
	return &Error{Message: cause}
}

func resultError(result *mapping.Result) *Error {
	err := newError(mapping.ResultError(result))
	switch mapping.ResultErrorType(result) {
	case mapping.ErrorTypeOutOfRange:
		err.Class = OutOfRange
	case mapping.ErrorTypeConversion:
		err.Class = Conversion
	case mapping.ErrorTypeOutOfMemory:
		err.Class = OutOfMemory
	}
	return err
}
