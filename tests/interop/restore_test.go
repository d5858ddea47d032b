//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// TestOutsideReadersFollowARestore brings back files, deletion vectors and columns that the log had removed.
func TestOutsideReadersFollowARestore(t *testing.T) {
	server := harness.NewTarn(t, harness.DiskLake(t)).Start(t)
	var locations []string
	for name, later := range map[string][]string{
		"deleted": {"DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (4, 'four', 40)"},
		"altered": {"ALTER TABLE t DROP a, CHANGE b c BIGINT", "ALTER TABLE t ADD a INT DEFAULT 5"},
		"trimmed": {"CALL compact('t')", "DELETE FROM t WHERE id = 2", "CALL vacuum('t', '0s')"},
	} {
		statements := []string{
			"CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b INT)", "INSERT INTO t VALUES (1, 'one', 10), (2, 'two', 20), (3, 'three', 30)",
			"DELETE FROM t WHERE id = 3", "CALL savepoint('t', 'good')",
		}
		server.Query(t, "CREATE DATABASE "+name)
		qualify := strings.NewReplacer(" t ", " "+name+".t ", "'t'", "'"+name+".t'")
		for _, statement := range slices.Concat(statements, later, []string{"CALL restore('t', 'good')"}) {
			server.Query(t, qualify.Replace(statement))
		}
		locations = append(locations, location(t, server, name+".t"))
	}
	server.Kill(t)
	for reader, tables := range map[string][]harness.Table{
		"deltalake": server.Lake.ReadWithDeltaRS(t, locations), "the kernel": server.Lake.ReadWithKernel(t, locations),
	} {
		for i, read := range tables {
			require.Equal(t, []string{"id", "a", "b"}, read.Columns, "%s reads %s", reader, locations[i])
			require.ElementsMatch(t, [][]string{{"1", "one", "10"}, {"2", "two", "20"}}, read.Strings(), "%s reads %s", reader, locations[i])
		}
	}
}
