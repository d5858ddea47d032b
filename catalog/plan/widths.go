package plan

import (
	"runtime"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql/planbuilder"

	"tarn/catalog/plan/funcs"
)

// CatchWidths, deferred around the binder, gives MySQL's error for column counts that disagree. Only the
// binder knows how many columns a star has, and in two places it indexes past the shorter list unchecked.
func CatchWidths(err *error) {
	defer funcs.Catch(err)
	switch caught := recover(); {
	case caught == nil && !planbuilder.ErrUnionSchemasDifferentLength.Is(*err):
	case caught == nil || panickedIn("mergeSetOpScopeColumns"):
		funcs.DifferentWidths.Fail("The used SELECT statements have a different number of columns")
	case panickedIn("buildRecursiveCte"):
		funcs.ColumnList.Fail("In definition of a common table expression, SELECT list and column names list have different column counts")
	default:
		panic(caught)
	}
}

// panickedIn reports whether the runtime raised the present panic in the named function itself.
func panickedIn(function string) bool {
	var callers [32]uintptr
	var names []string
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names = append(names, frame.Function)
	}
	at := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "."+function) })
	return at > 0 && strings.HasPrefix(names[at-1], "runtime.")
}
