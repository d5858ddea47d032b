//go:build linux

package harness

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const rootPassword = "root-secret-2b8e"

// Tarn is bin/tarn serving one lake. It keeps its ports, folders and log when it is started again.
type Tarn struct {
	*Process
	Lake Lake
	DB   *sql.DB
	Args []string // added to `tarn serve`
	Env  []string // added to its environment

	t                   T
	home                string
	mysqlPort, httpPort int
	// launcher, if set, is a command that becomes the server.
	launcher []string
}

// NewTarn prepares a server without starting it.
func NewTarn(t T, lake Lake) *Tarn {
	ports := freePorts(t, 2)
	s := &Tarn{Lake: lake, t: t, home: t.TempDir(), mysqlPort: ports[0], httpPort: ports[1]}
	t.Cleanup(func() {
		if s.Process != nil {
			s.finish(t)
		}
	})
	return s
}

// Launch starts the server and returns at once.
func (s *Tarn) Launch(t T) {
	t.Helper()
	line := slices.Concat(s.launcher, []string{Checkout("bin", "tarn"), "serve", "--lake", s.Lake.URL, "--state", s.StateDir(),
		"--mysql", loopback(s.mysqlPort), "--http", loopback(s.httpPort)}, s.Args)
	cmd := Command(line[0], line[1:]...)
	cmd.Dir = s.home
	cmd.Env = append(s.Lake.env(s.home), "TARN_ROOT_PASSWORD="+rootPassword, "TARN_KEY="+strings.Repeat("5e", 32))
	cmd.Env = append(cmd.Env, s.Env...)
	s.Process = start(t, cmd, filepath.Join(s.home, "tarn.log"))

	login := mysql.NewConfig()
	login.User, login.Passwd, login.Net, login.Addr = "root", rootPassword, "tcp", loopback(s.mysqlPort)
	login.Logger = &mysql.NopLogger{} // it would report every connection to a killed server
	connector, err := mysql.NewConnector(login)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	s.DB = db
	s.t.Cleanup(func() { _ = db.Close() }) // its server may be long dead
}

// Start starts the server and waits until it is ready.
func (s *Tarn) Start(t T) *Tarn {
	t.Helper()
	s.Launch(t)
	s.Await(t, "tarn to be ready", func() error { return s.Get("/readyz", io.Discard) })
	return s
}

// Stop ends the server with SIGTERM, which it must take cleanly.
func (s *Tarn) Stop(t T) {
	t.Helper()
	s.requireRunning(t)
	state := s.Signal(syscall.SIGTERM)
	require.True(t, state.Success(), "tarn after SIGTERM: %s", state)
}

// StateDir returns the state folder.
func (s *Tarn) StateDir() string { return filepath.Join(s.home, "state") }

// DeleteState removes the state folder of a stopped server.
func (s *Tarn) DeleteState(t T) { require.NoError(t, os.RemoveAll(s.StateDir())) }

// Get copies a page of the HTTP listener, fetched as root, to out.
func (s *Tarn) Get(path string, out io.Writer) error {
	return request(http.MethodGet, fmt.Sprintf("http://root:%s@%s%s", rootPassword, loopback(s.httpPort), path), nil, out)
}

// Query runs one statement and returns its result, if any.
func (s *Tarn) Query(t T, statement string) Table {
	t.Helper()
	table, err := s.Try(statement)
	require.NoError(t, err, statement)
	return table
}

// Try is Query for a statement that may fail.
func (s *Tarn) Try(statement string) (Table, error) {
	rows, err := s.DB.Query(statement)
	if err != nil {
		return Table{}, err
	}
	defer func() { _ = rows.Close() }() // rows.Err has the outcome
	var table Table
	if table.Columns, err = rows.Columns(); err != nil {
		return Table{}, err
	}
	for rows.Next() {
		row := make(Row, len(table.Columns))
		targets := make([]any, len(row))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return Table{}, err
		}
		table.Rows = append(table.Rows, row)
	}
	return table, rows.Err()
}

// ShareInCopies returns the share of files that copies served, in the last so many statements that are LIKE a pattern.
func (s *Tarn) ShareInCopies(t T, pattern string, statements int) float64 {
	const query = `SELECT COALESCE(1e0 * SUM(files_in_copy) / SUM(files_read), 0)
		FROM (SELECT * FROM tarn.queries WHERE statement LIKE '%s' AND statement NOT LIKE '%%tarn.queries%%' ORDER BY id DESC LIMIT %d) AS latest`
	share, err := strconv.ParseFloat(s.Query(t, fmt.Sprintf(query, pattern, statements)).Strings()[0][0], 64)
	require.NoError(t, err)
	return share
}

// AwaitCopies runs a round of such statements after each lull, until copies serve all their files or patience ends. It returns the last share.
func (s *Tarn) AwaitCopies(t T, patience time.Duration, pattern string, statements int, round func()) float64 {
	const lull = 2 * time.Second // after which tarn copies a table that is in regular use
	for deadline := time.Now().Add(patience); ; time.Sleep(lull) {
		s.Settle(t)
		round()
		if share := s.ShareInCopies(t, pattern, statements); share == 1 || time.Now().After(deadline) {
			s.Settle(t)
			return share
		}
	}
}

// CPU returns the processor time that the server has used.
func (s *Tarn) CPU(t T) time.Duration {
	const schedulerClock = 2 // with the process's id, this is what clock_getcpuclockid gives
	var used unix.Timespec
	require.NoError(t, unix.ClockGettime(^int32(s.cmd.Process.Pid)<<3|schedulerClock, &used))
	return time.Duration(used.Nano())
}

// PeakRSS returns the most bytes that the server has had resident.
func (s *Tarn) PeakRSS(t T) int { return s.statusBytes(t, "VmHWM:") }

// RSS returns the bytes that the server has resident now.
func (s *Tarn) RSS(t T) int { return s.statusBytes(t, "VmRSS:") }

func (s *Tarn) statusBytes(t T, field string) int {
	_, value, _ := strings.Cut(s.proc(t, "status"), field)
	return atoi(t, strings.Fields(value)[0]) << 10
}

func (s *Tarn) proc(t T, file string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, file))
	require.NoError(t, err)
	return string(data)
}

func atoi(t T, text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

// Settle waits for the upkeep that earlier work has left.
func (s *Tarn) Settle(t T) { s.SettleFor(t, time.Second) }

// SettleFor waits until the server has been all but idle for a time.
func (s *Tarn) SettleFor(t T, quiet time.Duration) {
	s.Await(t, "tarn to fall idle", func() error {
		before := s.CPU(t)
		time.Sleep(quiet)
		if s.CPU(t)-before > quiet/10 {
			return errors.New("still busy")
		}
		return nil
	})
}
