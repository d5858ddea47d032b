package duckdb

// #include <stdbool.h>
// bool tarnWork(void *);
import "C"

import (
	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2/mapping"
)

// runUntilRows works on a query until it has rows or has ended. DuckDB's own loop spins while it has no task.
func runUntilRows(prepared mapping.PreparedStatement, result *mapping.Result) error {
	var pending mapping.PendingResult
	defer mapping.DestroyPending(&pending)
	//nolint:staticcheck // The call that replaces it holds the whole result in memory.
	if bindings.PendingPreparedStreaming(prepared, &pending) == mapping.StateError {
		return newError(mapping.PendingError(pending))
	}
	if !C.tarnWork(pending.Ptr) {
		return newError(mapping.PendingError(pending))
	}
	if mapping.ExecutePending(pending, result) == mapping.StateError {
		return resultError(result)
	}
	return nil
}
