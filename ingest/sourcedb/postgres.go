package sourcedb

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"tarn/ingest/format/cell"
)

// neutralSettings overrides each setting that pgx would take from a PG* variable or from the home folder.
const neutralSettings = `host=unused port=1 user=unused password=unused passfile='' connect_timeout=0 sslmode=disable sslcert='' sslkey=''
	sslrootcert='' sslpassword='' sslcertmode=disable sslsni=1 sslnegotiation=postgres channel_binding=prefer require_auth=''
	min_protocol_version='' max_protocol_version='' target_session_attrs=`

// pinnedSettings fixes the text of values and literals. Without row_security=off, a policy would hide rows as if they were deleted.
func pinnedSettings() map[string]string {
	return map[string]string{
		"DateStyle": "ISO, MDY", "TimeZone": "UTC", "IntervalStyle": "iso_8601", "bytea_output": "hex", "extra_float_digits": "3",
		"lc_monetary": "C", "standard_conforming_strings": "on", "row_security": "off",
		"statement_timeout": "0", "idle_in_transaction_session_timeout": "0",
	}
}

// applicationName marks tarn's connections in pg_stat_activity.
const applicationName = "tarn"

type postgres struct{ config *pgconn.Config }

func openPostgres(s settings) (dialect, *sql.DB, error) {
	config, err := pgx.ParseConfig(neutralSettings + s.target)
	if err != nil {
		return nil, nil, errors.New("the server's PGSERVICE variable names a service that cannot be read; unset it")
	}
	config.User, config.Password, config.Database = s.user, s.password, s.database
	config.ConnectTimeout = connectTimeout / time.Duration(len(s.addresses)) // for each address, so that a silent one leaves time for the next
	config.RuntimeParams = map[string]string{"application_name": applicationName, "client_encoding": "UTF8"}
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	var attempts []*pgconn.FallbackConfig
	for _, address := range s.addresses {
		host, port, _ := net.SplitHostPort(address) // both were checked
		number, _ := strconv.Atoi(port)
		attempts = append(attempts, &pgconn.FallbackConfig{Host: host, Port: uint16(number), TLSConfig: s.tlsConfig(host)})
		if s.sslMode == "prefer" {
			attempts = append(attempts, &pgconn.FallbackConfig{Host: host, Port: uint16(number)})
		}
	}
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig, attempts[1:]
	dialect := &postgres{config: config.Config.Copy()}
	// pgx reads 8 KB at a time, and the system calls would cost as much as decoding.
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 256<<10), w)
	}
	return dialect, stdlib.OpenDB(*config), nil
}

// PostgresConfig returns the settings for another connection to a Postgres database, whose values a Decoder can read.
func (db *DB) PostgresConfig() *pgconn.Config {
	config := db.dialect.(*postgres).config.Copy()
	maps.Copy(config.RuntimeParams, pinnedSettings())
	return config
}

// WithPostgres lends one of a Postgres database's connections, for at most the connection's timeout.
func (db *DB) WithPostgres(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.withSession(ctx, func(s *session) error {
		return withPgx(s.conn, func(conn *pgx.Conn) error {
			socket := conn.PgConn().Conn()
			spare := context.AfterFunc(s.ctx, func() { _ = socket.Close() }) // work reports the failure
			if err := work(conn); spare() || err != nil {
				return err
			}
			return s.ctx.Err()
		})
	})
}

func withPgx(conn *sql.Conn, work func(*pgx.Conn) error) error {
	return conn.Raw(func(raw any) error { return work(raw.(*stdlib.Conn).Conn()) })
}

// begin pins settings for the transaction alone, as a pooler may be in between. It locks the table before
// the first query takes a snapshot, since a table that is rewritten looks empty to older ones.
func (p *postgres) begin(ctx context.Context, conn *sql.Conn, table *Table, snapshot string) error {
	script := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
	if snapshot != "" {
		script += "SET TRANSACTION SNAPSHOT " + postgresString(snapshot) + ";"
	}
	for name, value := range pinnedSettings() {
		script += fmt.Sprintf("SET LOCAL %s = '%s';", name, value)
	}
	script += "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off;"
	if table != nil {
		script += "LOCK TABLE " + p.from(table) + " IN ACCESS SHARE MODE"
	}
	if _, err := conn.ExecContext(ctx, script); err != nil || table == nil {
		return p.explain(err, table)
	}
	return p.checkUnchanged(ctx, conn, table, snapshot)
}

func (p *postgres) explain(err error, table *Table) error {
	const undefinedTable, insufficientPrivilege = "42P01", "42501"
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || table == nil:
	case failure.Code == undefinedTable:
		return fmt.Errorf("%w: %s", ErrNoTable, table.Name)
	case failure.Code == insufficientPrivilege:
		return fmt.Errorf("%w; run GRANT USAGE ON SCHEMA %[2]s TO %[4]s; GRANT SELECT ON %[2]s.%[3]s TO %[4]s",
			err, p.quote(table.Name.Schema), p.quote(table.Table), p.quote(p.config.User))
	}
	return err
}

// scan needs every column selected as text or as a type that has a binary decoder.
func (*postgres) scan(ctx context.Context, conn *sql.Conn, query string, columns []*Column, row func([][]byte) error) error {
	return withPgx(conn, func(conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyTo(ctx, &copyRows{cells: make([][]byte, len(columns)), row: row}, "COPY ("+query+") TO STDOUT (FORMAT binary)")
		return err
	})
}

var errCopyFormat = errors.New("the database sent a malformed row")

// copyRows splits the messages of a binary COPY into cells. Postgres sends one row in each, the first after a header.
type copyRows struct {
	cells   [][]byte
	row     func([][]byte) error
	started bool
}

func (c *copyRows) Write(message []byte) (int, error) {
	const headerBytes, trailer = 19, 0xFFFF
	rest := message
	if !c.started {
		rest, c.started = rest[min(headerBytes, len(rest)):], true
	}
	if len(rest) == 2 && binary.BigEndian.Uint16(rest) == trailer {
		return len(message), nil
	}
	cells := c.cells
	if len(rest) < 2 || int(binary.BigEndian.Uint16(rest)) != len(cells) {
		return 0, errCopyFormat
	}
	rest = rest[2:]
	for i := range cells {
		if len(rest) < 4 {
			return 0, errCopyFormat
		}
		switch length := int(int32(binary.BigEndian.Uint32(rest))); {
		case length < 0:
			cells[i], rest = nil, rest[4:]
		case length > len(rest)-4:
			return 0, errCopyFormat
		default:
			cells[i], rest = rest[4:4+length], rest[4+length:]
		}
	}
	return len(message), c.row(cells)
}

func (*postgres) quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// from leaves out the tables that inherit from this one, whose changes come under their own names.
func (p *postgres) from(table *Table) string {
	name := p.quote(table.Name.Schema) + "." + p.quote(table.Table)
	if table.Partitioned {
		return name
	}
	return "ONLY " + name
}

// asText calls the type's output function, as replication does. A cast to text may do otherwise.
func (p *postgres) asText(column *Column) string {
	return fmt.Sprintf("CASE WHEN num_nulls(%[1]s) = 0 THEN concat(%[1]s) END", p.quote(column.Name))
}

func (*postgres) literal(column *Column, text []byte) string {
	// Without quotes, a number beyond the column's type compares instead of failing.
	if column.Form.Class == classInteger && cell.IsNumber(text) {
		return string(text)
	}
	return postgresString(string(text))
}

func postgresString(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

func (p *postgres) asBytes(column *Column) string {
	return "convert_to(" + p.asText(column) + ", 'UTF8')"
}

func (*postgres) compare(left []string, operator string, right []string) string {
	return fmt.Sprintf("(%s) %s (%s)", strings.Join(left, ", "), operator, strings.Join(right, ", "))
}

func (p *postgres) sample(table *Table, share float64) string {
	return fmt.Sprintf("%s TABLESAMPLE SYSTEM (%g) REPEATABLE (0) WHERE true", p.from(table), 100*share)
}
