package query

import "time"

// AgeSnapshots makes the snapshots of the session's transaction too old.
func (s *Session) AgeSnapshots() { s.transaction.kept.deadline = time.Time{} }
