package sourcedb

import "time"

// Timeout returns how long the database may stay silent, for those who make connections of their own.
func (db *DB) Timeout() time.Duration { return db.settings.timeout }
