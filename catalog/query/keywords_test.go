package query_test

import (
	"strings"
	"testing"
)

func TestWordsThatMySQLDoesNotReserveAreNames(t *testing.T) {
	f := newFixture(t)
	for _, word := range []string{"data", "history", "open", "shared", "event", "plan", "format", "escape", "source"} {
		for _, statement := range []string{
			"CREATE DATABASE $",
			"USE $",
			"CREATE TABLE $ (id INT PRIMARY KEY, $ INT)",
			"INSERT INTO $ (id, $) VALUES (1, 2)",
			"UPDATE $.$ SET $ = 3",
			"CREATE VIEW v AS SELECT $ FROM $.$",
		} {
			f.run(strings.ReplaceAll(statement, "$", word))
		}
		f.expect("SELECT "+word+" FROM v", "3")
		f.run("DROP DATABASE " + word)
	}
	f.fails("CREATE DATABASE select", 1064, "near 'select'")
	f.fails("CREATE DATABASE data data", 1064, "near 'data'")
}
