//go:build linux

package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Postgres is a server set up for logical replication, and one connection to it.
type Postgres struct {
	Conn *pgx.Conn
	port int
	bin  string

	t      T
	dir    string
	owner  *syscall.Credential
	server *Process
}

// StartPostgres starts an empty server from Debian's package.
func StartPostgres(t T) *Postgres {
	t.Helper()
	pg := newPostgres(t)
	Output(t, pg.command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"))
	pg.Start(t)
	return pg
}

func newPostgres(t T) *Postgres {
	found, err := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	require.NoError(t, err)
	require.NotEmpty(t, found, "Postgres is not installed: apt-get install postgresql")
	pg := &Postgres{t: t, port: freePorts(t, 1)[0], bin: filepath.Dir(found[len(found)-1])}

	// Not t.TempDir, whose parent another account cannot enter.
	pg.dir, err = os.MkdirTemp("", "tarn-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(pg.dir)) })
	pg.owner = unprivilegedOwner(t, pg.dir)
	return pg
}

func (pg *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := Command(filepath.Join(pg.bin, name), append([]string{"-D", pg.dir}, args...)...)
	cmd.Dir = pg.dir
	cmd.SysProcAttr.Credential = pg.owner
	cmd.SysProcAttr.Pdeathsig = syscall.SIGQUIT // takes the backends and shared memory with it
	return cmd
}

// Start starts a server that is stopped, with any further settings, such as "--wal_level=replica".
func (pg *Postgres) Start(t T, settings ...string) {
	t.Helper()
	args := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(pg.port), "-k", "", "--wal_level=logical", "--fsync=off", "--timezone=UTC"}
	pg.server = Start(pg.t, "postgres", pg.command("postgres", append(args, settings...)...))
	pg.server.Await(t, "Postgres", func() (err error) {
		pg.Conn, err = pgx.Connect(context.Background(), pg.URL())
		return err
	})
	conn := pg.Conn
	pg.t.Cleanup(func() { _ = conn.Close(context.Background()) }) // its server may be long dead
}

// Stop shuts the server down cleanly, which waits for replication to acknowledge all that was sent.
func (pg *Postgres) Stop() { pg.server.Signal(syscall.SIGINT) }

// Crash ends the server with no checkpoint.
func (pg *Postgres) Crash() { pg.server.Signal(syscall.SIGQUIT) }

// StartStandby starts a physical standby of the server.
func (pg *Postgres) StartStandby(t T) *Postgres {
	t.Helper()
	standby := newPostgres(t)
	Output(t, standby.command("pg_basebackup", "--dbname="+pg.URL(), "--checkpoint=fast", "--no-sync", "--write-recovery-conf"))
	standby.Start(t)
	return standby
}

// Clone returns a copy of a stopped server's files, replication slots included, as a server that is stopped too.
func (pg *Postgres) Clone(t T) *Postgres {
	t.Helper()
	clone := newPostgres(t)
	Output(t, Command("cp", "-a", pg.dir+"/.", clone.dir))
	return clone
}

// TakeOver starts a stopped server at the address of another that is stopped.
func (pg *Postgres) TakeOver(t T, from *Postgres) {
	t.Helper()
	pg.port = from.port
	pg.Start(t)
}

// Program returns a command that runs one of Postgres's clients against the server.
func (pg *Postgres) Program(name string, args ...string) *exec.Cmd {
	return Command(filepath.Join(pg.bin, name), append(args, "--dbname="+pg.URL())...)
}

// unprivilegedOwner hands dir to the account that Postgres will run as, since it refuses to run as root.
func unprivilegedOwner(t T, dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	require.NoError(t, err)
	uid, gid := atoi(t, account.Uid), atoi(t, account.Gid)
	require.NoError(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// URL leads to the server as its superuser.
func (pg *Postgres) URL() string {
	return fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=disable", loopback(pg.port))
}

// Exec runs one or more statements as one transaction.
func (pg *Postgres) Exec(t T, statements string) {
	t.Helper()
	_, err := pg.Conn.Exec(context.Background(), statements)
	require.NoError(t, err, statements)
}

// Query returns a result in Postgres's own text form.
func (pg *Postgres) Query(t T, query string) Table {
	t.Helper()
	results, err := pg.Conn.PgConn().Exec(context.Background(), query).ReadAll()
	require.NoError(t, err, query)
	var table Table
	for _, field := range results[0].FieldDescriptions {
		table.Columns = append(table.Columns, field.Name)
	}
	for _, values := range results[0].Rows {
		table.Rows = append(table.Rows, textRow(values))
	}
	return table
}

// Pgbench returns a command that runs pgbench against the server.
func (pg *Postgres) Pgbench(args ...string) *exec.Cmd {
	return Command(filepath.Join(pg.bin, "pgbench"), append(args, pg.URL())...)
}

// CPU returns the processor time that the server's processes have used, the ended ones included.
func (pg *Postgres) CPU(t T) (total time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ
	main := pg.server.cmd.Process.Pid
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", main))
	require.NoError(t, err)
	for _, pid := range append(strings.Fields(string(children)), strconv.Itoa(main)) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			continue // it has ended, and counts as the main process's
		}
		_, afterName, _ := strings.Cut(string(stat), ") ")
		for _, ticks := range strings.Fields(afterName)[11:15] {
			total += time.Duration(atoi(t, ticks)) * tick
		}
	}
	return total
}
