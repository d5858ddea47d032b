package query

// Database returns the session's current database, or nothing if it has none.
func (s *Session) Database() string { return s.state.GetCurrentDatabase() }
