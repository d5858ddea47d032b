package replica

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/ingest/sourcedb"
)

const (
	// senderTimeout is how long the source waits for tarn. It makes itself heard at half of that, even when busy.
	senderTimeout = time.Minute
	readBytes     = 256 << 10
)

// sender is a replication connection.
type sender struct {
	conn   *pgconn.PgConn
	socket *socket
	// patience bounds a command that may wait for the source's users, and silence any other wait.
	patience, silence time.Duration
}

// socket lets its reader act whenever it is about to wait for the network, which TLS would otherwise hide.
type socket struct {
	net.Conn
	beforeRead func(lastRead int) error
	lastRead   int
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.beforeRead != nil {
		if err := s.beforeRead(s.lastRead); err != nil {
			return 0, err
		}
	}
	s.lastRead, err = s.Conn.Read(p)
	return s.lastRead, err
}

// gather lets packets pile up for a while. Each would otherwise wake the runtime's poller, at a cost to both ends.
func (s *socket) gather(d time.Duration) error {
	if err := s.wakeAfter(readBytes); err != nil {
		return err
	}
	time.Sleep(d)
	return s.wakeAfter(1)
}

func (s *socket) wakeAfter(bytes int) error {
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	// Where the option is refused, reading is only slower.
	return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
}

func connect(ctx context.Context, db *sourcedb.DB) (*sender, error) {
	s := &sender{patience: db.Timeout(), silence: min(db.Timeout(), senderTimeout)}
	config := db.PostgresConfig()
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["wal_sender_timeout"] = fmt.Sprint(s.silence.Milliseconds())
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn}, nil
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBytes), w)
	}
	ctx, cancel := context.WithTimeout(ctx, s.silence)
	defer cancel()
	var err error
	switch s.conn, err = pgconn.ConnectConfig(ctx, config); code(err) {
	case insufficientPrivilege:
		return nil, fmt.Errorf("user %s may not read the log: run ALTER ROLE %[1]s REPLICATION (on Amazon RDS, GRANT rds_replication TO %[1]s)", pgx.Identifier{config.User}.Sanitize())
	case tooManyConnections:
		return nil, fmt.Errorf("%w: raise the limit with ALTER SYSTEM SET max_wal_senders, and restart Postgres", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening a replication connection: %w", err)
	}
	raw := s.conn.Conn()
	if secured, ok := raw.(interface{ NetConn() net.Conn }); ok {
		raw = secured.NetConn()
	}
	s.socket = raw.(*socket)
	return s, nil
}

// close may run beside a read, which it ends.
func (s *sender) close() {
	// Failures only mean that the connection has gone already.
	_ = s.socket.SetWriteDeadline(time.Now().Add(time.Second))
	goodbye, _ := new(pgproto3.Terminate).Encode(nil)
	_, _ = s.conn.Conn().Write(goodbye)
	_ = s.socket.Close()
}

// identify returns the source's history, less the publication, and the end of its log.
func (s *sender) identify(ctx context.Context) (history, lsn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.silence)
	defer cancel()
	system, err := pglogrepl.IdentifySystem(ctx, s.conn)
	return history{System: system.SystemID, Timeline: system.Timeline}, lsn(system.XLogPos), err
}

// snapshot is a view of the source that holds exactly the transactions before a point. It lasts until its sender is closed.
type snapshot struct {
	*sender
	name  string
	point lsn
}

// exportSnapshot creates a slot. That waits for the transactions that are writing now.
func exportSnapshot(ctx context.Context, db *sourcedb.DB, slot string, temporary bool) (*snapshot, error) {
	s, err := connect(ctx, db)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication}
	created, err := pglogrepl.CreateReplicationSlot(waiting, s.conn, slot, "pgoutput", options)
	exported := &snapshot{sender: s, name: created.SnapshotName}
	switch {
	case err == nil:
		err = exported.point.UnmarshalText([]byte(created.ConsistentPoint))
	case code(err) == limitExceeded:
		err = fmt.Errorf("%w: a copy needs a spare slot, so raise the limit with ALTER SYSTEM SET max_replication_slots, and restart Postgres", err)
	case errors.Is(waiting.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("no replication slot was made in %s: the source does not answer, or a transaction there stays open (see pg_stat_activity)", s.patience)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return exported, nil
}
