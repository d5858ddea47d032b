package sourcedb

import (
	"context"
	"database/sql"
	"fmt"
)

// Followers is how far others, such as Debezium, have read the database's log.
type Followers struct {
	// End is where the log ends, and Reached how far its slowest reader has come, or End if nothing shows one behind.
	End, Reached uint64
	// Slowest describes that reader, as the subject of "has not read".
	Slowest string
}

// Followers describes the readers of the database's log, but for tarn's own and Postgres's standbys.
func (db *DB) Followers(ctx context.Context) (found Followers, err error) {
	err = db.read(ctx, nil, "", func(s *session) error {
		found, err = db.dialect.followers(s.ctx, s.conn)
		return err
	})
	return found, err
}

// followers takes a connected reader to be at the end unless the user may see its position (pg_read_all_stats).
func (*postgres) followers(ctx context.Context, conn *sql.Conn) (found Followers, err error) {
	var slot string
	err = conn.QueryRowContext(ctx, `SELECT (now - '0/0')::int8, (coalesce(reached, now) - '0/0')::int8, coalesce(slot_name, '')
		FROM pg_current_wal_flush_lsn() AS now LEFT JOIN LATERAL (
			SELECT slot_name, CASE WHEN active AND state IS NULL THEN now ELSE greatest(confirmed_flush_lsn, write_lsn, '0/0') END AS reached
			FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid
			WHERE database = current_database() AND NOT temporary AND slot_name !~ '^tarn_' ORDER BY 2 LIMIT 1) AS slowest ON true`,
	).Scan(&found.End, &found.Reached, &slot)
	found.Slowest = fmt.Sprintf("the reader of replication slot %s", slot)
	return found, err
}

// followers gives the log a length of one, as MySQL tells only whether it has sent a reader everything.
func (*mysql) followers(ctx context.Context, conn *sql.Conn) (Followers, error) {
	found := Followers{Slowest: "the connector, or another reader of the binary log,"}
	err := conn.QueryRowContext(ctx, `SELECT @@log_bin, COALESCE(MIN(COALESCE(state, '') LIKE '%has sent all binlog%'), 0)
		FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'`).Scan(&found.End, &found.Reached)
	return found, err
}
