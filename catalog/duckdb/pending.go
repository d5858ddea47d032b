package duckdb

// #include <unistd.h>
import "C"

import (
	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2/mapping"
)

// While other threads have all of a query's work, the calling one naps for an eighth of
// the time that it has been idle, within these microseconds. Go's own sleep takes at least 1,000.
const napMin, napMax = 20, 2000

// runUntilRows works on a query until it has rows or has ended. DuckDB's own loop spins while it has no task.
func runUntilRows(prepared mapping.PreparedStatement, result *mapping.Result) error {
	var pending mapping.PendingResult
	defer mapping.DestroyPending(&pending)
	//nolint:staticcheck // The call that replaces it holds the whole result in memory.
	if bindings.PendingPreparedStreaming(prepared, &pending) == mapping.StateError {
		return newError(mapping.PendingError(pending))
	}
	for idle := 0; ; {
		switch bindings.PendingExecuteTask(pending) {
		case bindings.PendingStateResultNotReady:
			idle = 0
		case bindings.PendingStateNoTasksAvailable:
			nap := min(max(idle/8, napMin), napMax)
			idle += nap
			C.usleep(C.useconds_t(nap))
		case bindings.PendingStateError:
			return newError(mapping.PendingError(pending))
		default:
			if mapping.ExecutePending(pending, result) == mapping.StateError {
				return resultError(result)
			}
			return nil
		}
	}
}
