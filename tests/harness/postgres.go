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
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Postgres is a server set up for logical replication, and one connection to it.
type Postgres struct {
	Conn *pgx.Conn
	port int
	bin  string
}

// StartPostgres starts an empty server from Debian's package.
func StartPostgres(t T) *Postgres {
	t.Helper()
	found, err := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	require.NoError(t, err)
	require.NotEmpty(t, found, "Postgres is not installed: apt-get install postgresql")
	pg := &Postgres{port: freePorts(t, 1)[0], bin: filepath.Dir(found[len(found)-1])}

	// Not t.TempDir, whose parent another account cannot enter.
	dir, err := os.MkdirTemp("", "tarn-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	owner := unprivilegedOwner(t, dir)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := Command(filepath.Join(pg.bin, name), append([]string{"-D", dir}, args...)...)
		cmd.Dir = dir
		cmd.SysProcAttr.Credential = owner
		cmd.SysProcAttr.Pdeathsig = syscall.SIGQUIT // takes the backends and shared memory with it
		return cmd
	}

	Output(t, command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"))
	server := Start(t, "postgres", command("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(pg.port), "-k", "",
		"--wal_level=logical", "--fsync=off", "--timezone=UTC"))
	server.Await(t, "Postgres", func() (err error) {
		pg.Conn, err = pgx.Connect(context.Background(), pg.url())
		return err
	})
	t.Cleanup(func() { require.NoError(t, pg.Conn.Close(context.Background())) })
	return pg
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

func (pg *Postgres) url() string {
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
	return Command(filepath.Join(pg.bin, "pgbench"), append(args, pg.url())...)
}
