package funcs

import "github.com/dolthub/vitess/go/mysql"

// Code is one of MySQL's errors.
type Code struct {
	number int
	state  string
}

// The errors that translation raises.
var (
	Ambiguous        = Code{1052, "23000"}
	UnknownColumn    = Code{1054, "42S22"}
	NotGrouped       = Code{1055, "42000"}
	DuplicateColumn  = Code{1060, "42S21"}
	DuplicateTable   = Code{1066, "42000"}
	Syntax           = Code{1064, "42000"}
	MisplacedGroup   = Code{1111, "HY000"}
	MixedGroup       = Code{1140, "42000"}
	WrongArguments   = Code{1210, "HY000"}
	DifferentWidths  = Code{1222, "21000"}
	NotSupported     = Code{1235, "42000"}
	OperandColumns   = Code{1241, "21000"}
	MixedCollations  = Code{1267, "HY000"}
	UnknownTimeZone  = Code{1298, "HY000"}
	ColumnList       = Code{1353, "HY000"}
	TooComplex       = Code{1473, "HY000"}
	WrongValue       = Code{1525, "HY000"}
	ArgumentCount    = Code{1582, "42000"}
	OrderNotSelected = Code{3065, "HY000"}
	BadWindow        = Code{3579, "HY000"}
	MisplacedWindow  = Code{3593, "HY000"}
)

// failure carries an error up through the recursion of a translation.
type failure struct{ err error }

// Abort ends the translation with err. Catch must have been deferred.
func Abort(err error) { panic(failure{err}) }

// Fail ends the translation with this error.
func (c Code) Fail(format string, args ...any) {
	Abort(mysql.NewSQLError(c.number, c.state, format, args...))
}

// Refuse ends the translation by naming what it cannot translate.
func Refuse(format string, args ...any) { NotSupported.Fail(format+" is not supported", args...) }

// Catch, when deferred, stores the error that ended a translation.
func Catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.err
	default:
		panic(caught)
	}
}
