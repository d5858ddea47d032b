//go:build linux

package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/require"
)

// MySQLAddress returns the host and port for MySQL clients.
func (s *Tarn) MySQLAddress() string { return loopback(s.mysqlPort) }

// DSN returns root's data source name for go-sql-driver. path is a database and options.
func (s *Tarn) DSN(path string) string {
	return fmt.Sprintf("root:%s@tcp(%s)/%s", rootPassword, s.MySQLAddress(), path)
}

// asRoot gives a client root's password, and nothing of this user's settings.
func (s *Tarn) asRoot(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = []string{"HOME=" + s.home, "LANG=C.UTF-8", "MYSQL_PWD=" + rootPassword}
	return cmd
}

// MySQLProgram returns a command for one of MySQL's own clients, such as mysqldump.
func (s *Tarn) MySQLProgram(t T, name string, args ...string) *exec.Cmd {
	login := []string{"--no-defaults", "--host=127.0.0.1", "--port=" + strconv.Itoa(s.mysqlPort), "--user=root", "--default-character-set=utf8mb4"}
	return s.asRoot(Command(tool(t, "conda/bin/"+name), append(login, args...)...))
}

// BrowseJDBC returns a command that runs Browse.java with the one driver whose jar matches a pattern.
func (s *Tarn) BrowseJDBC(t T, jar string, urls ...string) *exec.Cmd {
	jars, err := filepath.Glob(filepath.Join(tool(t, "jdbc/drivers"), jar))
	require.NoError(t, err)
	require.Len(t, jars, 1)
	// The last class path counts.
	return s.asRoot(java(t, "jdbc", "256m", append([]string{"-cp", tool(t, "jdbc") + ":" + jars[0], "Browse"}, urls...)...))
}

// BrowseODBC returns a command that runs browse.py on MariaDB's ODBC driver, as Debian registers it.
func (s *Tarn) BrowseODBC(t T, database, options string) *exec.Cmd {
	connection := fmt.Sprintf("DRIVER={MariaDB Unicode};SERVER=127.0.0.1;PORT=%d;UID=root;CHARSET=utf8mb4;DATABASE=%s;%s", s.mysqlPort, database, options)
	return s.asRoot(Python(t, "tests/harness/tools/python/browse.py", "odbc", connection))
}

// BrowseSQLAlchemy returns a command that runs browse.py on SQLAlchemy and PyMySQL.
func (s *Tarn) BrowseSQLAlchemy(t T, database string) *exec.Cmd {
	return s.asRoot(Python(t, "tests/harness/tools/python/browse.py", "sqlalchemy", "mysql+pymysql://root@"+s.MySQLAddress()+"/"+database))
}

// DBT returns a command that runs dbt on a project, whose profile reads MYSQL_TCP_PORT and MYSQL_PWD.
func (s *Tarn) DBT(t T, project string, args ...string) *exec.Cmd {
	cmd := s.asRoot(Command(tool(t, "dbt/bin/dbt"), args...))
	cmd.Dir = project
	cmd.Env = append(cmd.Env, "MYSQL_TCP_PORT="+strconv.Itoa(s.mysqlPort), "DO_NOT_TRACK=1", "DBT_SEND_ANONYMOUS_USAGE_STATS=false", "DBT_USE_COLORS=false")
	return cmd
}
