//go:build linux

package harness

import (
	"database/sql"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
)

// MySQLServer is MySQL 8.4 with the collation and the time zone that tarn has. Its root has no password.
type MySQLServer struct {
	DB   *sql.DB
	port int
}

// StartMySQL starts an empty server.
// The settings are further options of mysqld.
func StartMySQL(t T, settings ...string) *MySQLServer {
	t.Helper()
	s, dir := &MySQLServer{port: freePorts(t, 1)[0]}, t.TempDir()
	mysqld := tool(t, "mysqld/bin/mysqld")
	options := []string{"--no-defaults", "--user=root", "--datadir=" + filepath.Join(dir, "data"), "--mysqlx=0", "--skip-log-bin",
		"--performance-schema=0", "--innodb-doublewrite=0", "--innodb-redo-log-capacity=8M"}
	Output(t, Command(mysqld, append(options, "--initialize-insecure")...))
	options = append(options, settings...)
	server := Start(t, "mysqld", Command(mysqld, append(options, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.port), "--socket="+filepath.Join(dir, "s"),
		"--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_bin", "--default-time-zone=+00:00")...))
	var err error
	s.DB, err = sql.Open("mysql", s.DSN("mysql?multiStatements=true"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.DB.Close()) })
	server.Await(t, "MySQL to be ready", s.DB.Ping)
	return s
}

// LoadZone teaches the server a named time zone's rules from 1970 to 2099, nearly as many as it holds. The package has no program for that.
func (s *MySQLServer) LoadZone(t T, name string) {
	t.Helper()
	zone, err := time.LoadLocation(name)
	require.NoError(t, err)
	script := fmt.Sprintf("INSERT INTO time_zone VALUES (NULL, 'N'); SET @id = LAST_INSERT_ID(); INSERT INTO time_zone_name VALUES ('%s', @id);", name)
	types := map[int]int{} // by offset
	previous := math.MinInt
	for period := time.Unix(0, 0).In(zone); !period.IsZero() && period.Year() < 2100; period = nextPeriod(period) {
		_, offset := period.Zone()
		if offset == previous {
			continue
		}
		previous = offset
		if _, known := types[offset]; !known {
			types[offset] = len(types)
			script += fmt.Sprintf("INSERT INTO time_zone_transition_type VALUES (@id, %d, %d, %t, '');", types[offset], offset, period.IsDST())
		}
		script += fmt.Sprintf("INSERT INTO time_zone_transition VALUES (@id, %d, %d);", period.Unix(), types[offset])
	}
	_, err = s.DB.Exec(script)
	require.NoError(t, err)
}

// nextPeriod returns when a zone's offset may next change. On the last day of a leap year, ZoneBounds can give a past end.
func nextPeriod(period time.Time) time.Time {
	if _, end := period.ZoneBounds(); end.IsZero() || end.After(period) {
		return end
	}
	return period.Add(24 * time.Hour)
}

// DSN returns root's data source name for go-sql-driver. path is a database and options.
func (s *MySQLServer) DSN(path string) string {
	return fmt.Sprintf("root@tcp(%s)/%s", loopback(s.port), path)
}
