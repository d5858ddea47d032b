package sourcedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// storedParts selects the tables that hold the rows of the table $1.
const storedParts = `(SELECT relid FROM pg_partition_tree($1::oid) WHERE isleaf UNION SELECT $1::oid::regclass)`

func (*postgres) tables(ctx context.Context, conn *sql.Conn) ([]Name, error) {
	return collect(ctx, conn, nameFields, `SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1, 2`)
}

func (p *postgres) describe(ctx context.Context, conn *sql.Conn, name Name) (*Table, error) {
	table := &Table{}
	err := conn.QueryRowContext(ctx, `SELECT c.oid::int8, nspname, relname, relkind = 'p'
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND relname = $2::name AND relname::text = $2 AND (nspname::text = $1 OR $1 = '' AND pg_table_is_visible(c.oid))`,
		name.Schema, name.Table).Scan(&table.OID, &table.Name.Schema, &table.Table, &table.Partitioned)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("%w: %s", ErrNoTable, name)
	} else if err != nil {
		return nil, err
	}
	// A table that was never analysed is taken to have rows of 100 bytes.
	err = conn.QueryRowContext(ctx, `SELECT coalesce(sum(CASE WHEN reltuples > 0 THEN reltuples ELSE pg_relation_size(oid) / 100 END), 0)::int8
		FROM pg_class WHERE relkind = 'r' AND oid IN `+storedParts, table.OID).Scan(&table.Rows)
	if err == nil {
		err = p.describeColumns(ctx, conn, table)
	}
	if err == nil {
		err = p.describeKey(ctx, conn, table)
	}
	return table, err
}

func (*postgres) describeColumns(ctx context.Context, conn *sql.Conn, table *Table) (err error) {
	table.Columns, err = collect(ctx, conn, func(c *Column) []any {
		return []any{&c.Name, &c.Number, &c.OID, &c.Modifier, &c.SourceType, &c.NotNull, &c.Generated, &c.HasDefault, &c.Missing}
	}, `SELECT attname, attnum, atttypid::int8, atttypmod, format_type(atttypid, atttypmod), attnotnull, attgenerated <> '',
			atthasdef OR attidentity <> '' OR typdefault IS NOT NULL,
			(SELECT min(value) FROM (SELECT array_to_string(attmissingval, '') FROM pg_attribute part
				WHERE part.attname = a.attname AND part.atthasmissing AND part.attrelid IN `+storedParts+`) AS missing (value)
				HAVING count(DISTINCT value) = 1)
		FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table.OID)
	for i := 0; i < len(table.Columns) && err == nil; i++ {
		err = table.Columns[i].resolve(ctx, conn)
	}
	return err
}

func (*postgres) describeKey(ctx context.Context, conn *sql.Conn, table *Table) (err error) {
	table.Key, err = collect(ctx, conn, oneField[string], `SELECT attname
		FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place), pg_attribute
		WHERE indrelid = $1::oid AND indisprimary AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
		ORDER BY place`, table.OID)
	return err
}

// checkUnchanged keeps binary values from being read as another type, and a rewritten table from being read as empty.
func (p *postgres) checkUnchanged(ctx context.Context, conn *sql.Conn, table *Table, snapshot string) error {
	var described *pgconn.StatementDescription
	err := withPgx(conn, func(conn *pgx.Conn) (err error) {
		described, err = conn.PgConn().Prepare(ctx, "", "SELECT * FROM "+p.from(table), nil)
		return err
	})
	if err != nil {
		return err
	}
	types := map[string]uint32{}
	for _, field := range described.Fields {
		types[field.Name] = field.DataTypeOID
	}
	for _, column := range table.Columns {
		if types[column.Name] != column.Form.base {
			return fmt.Errorf("%w: column %s of %s is no longer there as %s", ErrChanged, column.Name, table.Name, column.SourceType)
		}
	}
	if snapshot == "" {
		return nil
	}
	// pg_class is read as of the snapshot, and pg_relation_filenode as of now.
	var rewritten bool
	err = conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid) AND oid IN `+storedParts+`)`,
		table.OID).Scan(&rewritten)
	if rewritten {
		return fmt.Errorf("%w: %s was truncated or rewritten after the snapshot was taken", ErrChanged, table.Name)
	}
	return err
}

// pageRanges splits a table by the pages that hold its rows. Each partition has pages of the same numbers.
func (*postgres) pageRanges(ctx context.Context, conn *sql.Conn, table *Table, rows int64) (bounds [][][]byte, err error) {
	var pages int64
	// Before version 14 each range would scan the whole table.
	err = conn.QueryRowContext(ctx, `SELECT CASE WHEN current_setting('server_version_num')::int < 140000 THEN 0
		ELSE coalesce(max(pg_relation_size(relid)), 0) / current_setting('block_size')::int END FROM `+storedParts+` AS parts`, table.OID).Scan(&pages)
	count := min((table.Rows+rows-1)/rows, pages)
	for i := int64(1); i < count; i++ {
		bounds = append(bounds, [][]byte{fmt.Appendf(nil, "(%d,0)", i*pages/count)})
	}
	return bounds, err
}

func (*postgres) transactions(ctx context.Context, conn *sql.Conn, writersOnly bool) (open Transactions, err error) {
	// The snapshot leaves out ids above the last that ended, which age counts.
	err = conn.QueryRowContext(ctx, `SELECT pg_is_in_recovery(), txid_snapshot_xmin(s), txid_snapshot_xmax(s) + age((txid_snapshot_xmax(s) % 4294967296)::text::xid)
		FROM txid_current_snapshot() AS s`).Scan(&open.replica, &open.oldest, &open.next)
	if err != nil || open.replica {
		return open, err
	}
	// Any role can read pg_locks, and a transaction holds these locks until others see its commit. One that
	// has not written yet has only a virtual id, and a prepared one only a real id and no process.
	open.ids, err = collect(ctx, conn, oneField[string], `SELECT coalesce(transactionid::text, virtualxid)
		FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
		WHERE granted AND mode = 'ExclusiveLock' AND (a.datname IS NULL AND locktype = 'transactionid' OR a.datname = current_database() AND (
			locktype = 'transactionid' OR locktype = 'virtualxid' AND NOT $1 AND usesysid IS NOT NULL AND application_name <> $2))`,
		writersOnly, applicationName)
	return open, err
}
