//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// TestOutsideReadersFollowAlteredColumns reuses the names that a rename and a drop free, over files from before them.
func TestOutsideReadersFollowAlteredColumns(t *testing.T) {
	server := harness.NewTarn(t, harness.DiskLake(t)).Start(t)
	server.Query(t, "CREATE DATABASE shop")
	cases := []struct {
		name       string
		statements []string
		columns    []string
		rows       [][]string
	}{
		{"renamed", []string{
			"RENAME TABLE shop.t TO shop.renamed",
			"ALTER TABLE shop.renamed RENAME COLUMN a TO b, RENAME COLUMN b TO `the a`",
			"ALTER TABLE shop.renamed ADD a INT FIRST",
			"INSERT INTO shop.renamed VALUES (7, 4, 'four', 40)",
		}, []string{"a", "id", "b", "the a"}, [][]string{{"NULL", "1", "one", "10"}, {"NULL", "2", "two", "20"}, {"7", "4", "four", "40"}}},
		{"dropped", []string{
			"RENAME TABLE shop.t TO shop.dropped",
			"ALTER TABLE shop.dropped DROP b",
			"ALTER TABLE shop.dropped ADD b TEXT",
			"INSERT INTO shop.dropped VALUES (4, 'four', 'new')",
		}, []string{"id", "a", "b"}, [][]string{{"1", "one", "NULL"}, {"2", "two", "NULL"}, {"4", "four", "new"}}},
		{"rewritten", []string{
			"RENAME TABLE shop.t TO shop.rewritten",
			"ALTER TABLE shop.rewritten DROP a, CHANGE b c BIGINT NOT NULL COMMENT 'wide'",
			"ALTER TABLE shop.rewritten ADD d INT NOT NULL DEFAULT 5",
		}, []string{"id", "c", "d"}, [][]string{{"1", "10", "5"}, {"2", "20", "5"}}},
	}
	var locations []string
	for _, c := range cases {
		server.Query(t, "CREATE TABLE shop.t (id INT PRIMARY KEY, a VARCHAR(9), b INT NULL)")
		server.Query(t, "INSERT INTO shop.t VALUES (1, 'one', 10), (2, 'two', 20), (3, 'three', NULL)")
		server.Query(t, "DELETE FROM shop.t WHERE id = 3")
		for _, statement := range c.statements {
			server.Query(t, statement)
		}
		require.ElementsMatch(t, c.rows, server.Query(t, "SELECT * FROM shop."+c.name).Strings(), c.name)
		locations = append(locations, location(t, server, "shop."+c.name))
	}
	server.Kill(t)
	for reader, tables := range map[string][]harness.Table{
		"deltalake": server.Lake.ReadWithDeltaRS(t, locations), "the kernel": server.Lake.ReadWithKernel(t, locations),
	} {
		for i, c := range cases {
			require.Equal(t, c.columns, tables[i].Columns, "%s reads %s", reader, c.name)
			require.ElementsMatch(t, c.rows, tables[i].Strings(), "%s reads %s", reader, c.name)
		}
	}
}
