package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAColumnOnlyWidens(t *testing.T) {
	f := newFixture(t)
	widens := map[[2]string]bool{
		{"TINYINT", "SMALLINT"}: true, {"SMALLINT", "TINYINT"}: false, {"INT", "MEDIUMINT"}: false, {"SMALLINT UNSIGNED", "MEDIUMINT"}: true,
		{"INT UNSIGNED", "INT"}: false, {"INT UNSIGNED", "BIGINT UNSIGNED"}: true, {"TINYINT", "BIGINT UNSIGNED"}: false,
		{"DECIMAL(5,0)", "BIGINT UNSIGNED"}: false, {"BIGINT UNSIGNED", "DECIMAL(20,0)"}: true, {"TINYINT", "YEAR"}: false, {"YEAR", "INT"}: true,
		{"INT", "DECIMAL(12,2)"}: true, {"INT", "DECIMAL(11,2)"}: false, {"DECIMAL(5,2)", "DECIMAL(9,1)"}: false,
		{"FLOAT", "DOUBLE"}: true, {"INT", "DOUBLE"}: true, {"BIGINT", "DOUBLE"}: false, {"INT", "TEXT"}: false,
		{"CHAR(2)", "CHAR(3)"}: true, {"VARCHAR(2)", "CHAR(3)"}: false, {"VARCHAR(9)", "VARCHAR(8)"}: false, {"VARCHAR(60)", "TINYTEXT"}: true,
		{"VARCHAR(70)", "TINYTEXT"}: false, {"TINYTEXT", "VARCHAR(100)"}: false, {"TINYTEXT", "VARCHAR(255)"}: true, {"LONGTEXT", "TEXT"}: false,
		{"JSON", "LONGTEXT"}: true, {"JSON", "TEXT"}: false, {"TEXT", "JSON"}: false, {"BINARY(2)", "BINARY(3)"}: false, {"BINARY(2)", "BLOB"}: true,
		{"DATETIME", "DATETIME(3)"}: true, {"DATETIME(6)", "DATETIME(3)"}: false, {"DATETIME", "TIMESTAMP"}: false, {"DATE", "DATETIME"}: false,
		{"TIME", "TIME(3)"}: true, {"TIME(6)", "TIME(3)"}: false,
	}
	for types, allowed := range widens {
		f.run(fmt.Sprintf("CREATE TABLE t (a %s)", types[0]))
		_, err := f.try("ALTER TABLE t MODIFY a " + types[1])
		if allowed {
			require.NoError(t, err, types)
		} else {
			require.ErrorContains(t, err, "a type can only widen", types)
		}
		f.run("DROP TABLE t")
	}
}

func TestDefaultsSurviveADump(t *testing.T) {
	f := newFixture(t)
	f.run(`CREATE TABLE t (y YEAR DEFAULT 0, tm TIME DEFAULT '1:2:3', j JSON DEFAULT ('{"a": 1}'), u BIGINT UNSIGNED DEFAULT 18446744073709551615,
		d DOUBLE DEFAULT 1e300, e VARCHAR(3) DEFAULT '', s TEXT DEFAULT '\'\\\n', b BINARY(3) DEFAULT 'a', n DECIMAL(30,2) DEFAULT -1.005)`)
	_, dumped, _ := strings.Cut(f.run("SHOW CREATE TABLE t")[0], "|")
	f.run("RENAME TABLE t TO original")
	f.run(dumped)
	f.run("INSERT INTO t () VALUES ()")
	f.run("INSERT INTO original () VALUES ()")
	require.Equal(t, f.run("SELECT * FROM original"), f.run("SELECT * FROM t"))
	f.expect("SELECT y, s FROM t", "0|'\\\n")
}

func TestColumnsCanHaveNamesThatOnlyTheParserReserves(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE IF NOT EXISTS shop.t (plan INT, variance DECIMAL(5,2), vector INT, status INT, PRIMARY KEY (plan), KEY k (variance, vector))")
	f.run("ALTER TABLE t ADD COLUMN now INT AFTER plan, CHANGE status shared BIGINT, RENAME COLUMN variance TO std, DROP vector, ALTER plan SET DEFAULT 1")
	f.expect("SELECT column_name FROM information_schema.columns WHERE table_schema = 'shop' ORDER BY ordinal_position", "plan", "now", "std", "shared")
	for _, broken := range []string{"CREATE TABLE", "CREATE TABLE u (", "CREATE TABLE u (,)", "CREATE TABLE u (KEY ((", "ALTER TABLE t ADD COLUMN", "ALTER TABLE t ADD (a"} {
		f.fails(broken, 1064, "syntax")
	}
}

func TestAFailedAlterChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT) WITH (cluster_by = 'b')")
	before := f.run("SHOW CREATE TABLE t")
	for clause, want := range map[string]struct {
		code    uint16
		message string
	}{
		"DROP id":                                {1235, "PRIMARY KEY"},
		"DROP PRIMARY KEY":                       {1235, "PRIMARY KEY"},
		"ADD PRIMARY KEY (a)":                    {1235, "PRIMARY KEY"},
		"ADD k INT PRIMARY KEY":                  {1235, "PRIMARY KEY"},
		"ADD UNIQUE (a)":                         {1235, "UNIQUE"},
		"ADD CHECK (a > 0)":                      {1235, "CHECK"},
		"ADD n INT AUTO_INCREMENT":               {1235, "AUTO_INCREMENT"},
		"AUTO_INCREMENT = 5":                     {1235, "AUTO_INCREMENT"},
		"ENCRYPTION = 'Y'":                       {1235, "ENCRYPTION"},
		"ENGINE = BLACKHOLE":                     {1235, "BLACKHOLE"},
		"DISCARD TABLESPACE":                     {1235, "DISCARD TABLESPACE"},
		"CONVERT TO CHARACTER SET latin1":        {1235, "latin1"},
		"RENAME TO u":                            {1235, "two statements"},
		"FORCE PARTITION BY HASH (a)":            {1235, "PARTITION"},
		"ADD n INT DEFAULT (a + 1)":              {1235, "DEFAULT"},
		"ADD n TINYINT DEFAULT 300":              {1067, "'n'"},
		"ADD n CHAR(1) DEFAULT 'ab'":             {1067, "'n'"},
		"ADD n DATE DEFAULT '0000-00-00'":        {1067, "'n'"},
		"ADD n INT NOT NULL DEFAULT NULL":        {1067, "'n'"},
		"ADD n DATETIME(3) DEFAULT NOW()":        {1067, "'n'"},
		"ADD n INT DEFAULT CURRENT_TIMESTAMP":    {1067, "'n'"},
		"ADD A INT":                              {1060, "A"},
		"RENAME COLUMN a TO b":                   {1060, "b"},
		"RENAME COLUMN a TO _tarn_order":         {1105, "reserved"},
		"DROP absent":                            {1091, "absent"},
		"MODIFY absent INT":                      {1054, "absent"},
		"MODIFY a INT AFTER absent":              {1054, "absent"},
		"ADD INDEX (absent)":                     {1072, "absent"},
		"DROP b":                                 {1105, "cluster_by"},
		"ALTER absent SET DEFAULT 1, LOCK= NONE": {1054, "absent"},
	} {
		f.fails("ALTER TABLE t ADD extra INT, "+clause, want.code, want.message)
	}
	f.fails("ALTER TABLE t SET (storage = 'copy_on_write')", 1105, "only when a table is created")
	f.fails("ALTER TABLE t SET (retention = '1d', colour = 'red')", 1105, "colour")
	f.fails("ALTER TABLE t SET (retention = '1d'), DROP a", 1064, "nothing can follow")
	f.fails("ALTER TABLE absent ADD a INT", 1146, "absent")
	f.run("CREATE INDEX by_a ON t (a)")
	require.Len(t, f.run("SHOW WARNINGS"), 1)
	f.run("DROP INDEX by_a ON t")
	require.Equal(t, before, f.run("SHOW CREATE TABLE t"))

	f.run("CREATE TABLE single (a INT)")
	f.fails("ALTER TABLE single DROP a", 1090, "DROP TABLE")
	f.run("ALTER SCHEMA shop CHARACTER SET utf8mb4")
	f.fails("ALTER DATABASE shop CHARACTER SET latin1", 1235, "latin1")
	f.fails("ALTER DATABASE absent CHARACTER SET utf8mb4", 1049, "absent")
}

func TestATemporaryTableIsPrivateAndHidesNothing(t *testing.T) {
	f := newFixture(t)
	other := f.as("root")
	f.run("CREATE TABLE kept (a INT)")
	f.fails("CREATE TEMPORARY TABLE IF NOT EXISTS kept (a INT)", 1235, "hides")
	f.fails("DROP TEMPORARY TABLE kept", 1051, "kept")

	f.run("CREATE TEMPORARY TABLE scratch LIKE kept")
	f.fails("CREATE TEMPORARY TABLE scratch (a INT)", 1050, "exists")
	f.run("ALTER TABLE scratch ADD b INT")
	f.expect("SELECT COUNT(b) FROM scratch", "0")
	f.fails("RENAME TABLE scratch TO lasting", 1235, "temporary")
	other.fails("SELECT * FROM shop.scratch", 1146, "scratch")

	other.run("CREATE TABLE shop.scratch (c INT)")
	f.fails("SELECT * FROM scratch", 1050, "DROP TEMPORARY TABLE")
	f.run("DROP TABLE scratch")
	f.expect("SELECT COUNT(c) FROM scratch", "0")

	f.run("CREATE TEMPORARY TABLE brief (a INT)")
	f.session.Reset()
	f.fails("SELECT * FROM brief", 1146, "brief")
}

func TestDefinitionsNeedTheirGrants(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE DATABASE own")
	f.run("CREATE TABLE secret (a INT)")
	f.run("CREATE TABLE gone (a INT)")
	f.run("DROP TABLE gone")
	f.run("CREATE USER ann IDENTIFIED BY 'a long password'")
	f.run("GRANT ALL ON own.* TO ann")
	ann := f.as("ann")
	ann.run("CREATE TABLE own.t (a INT)")
	for _, statement := range []string{
		"CREATE TABLE shop.t (a INT)", "CREATE TABLE own.u LIKE shop.secret",
		"ALTER TABLE shop.secret ADD b INT", "ALTER TABLE shop.absent ADD b INT", "ALTER TABLE shop.secret SET (retention = '1d')",
		"RENAME TABLE shop.secret TO own.u", "RENAME TABLE own.t TO own.u, own.u TO shop.u", "ALTER TABLE shop.secret RENAME own.u",
		"CREATE INDEX i ON shop.secret (a)", "DROP TABLE shop.secret", "DROP TABLE IF EXISTS own.t, shop.absent",
		"UNDROP TABLE shop.gone",
	} {
		ann.fails(statement, 1142, "denied")
	}
	ann.fails("CREATE TEMPORARY TABLE shop.t (a INT)", 1044, "denied")
	for _, statement := range []string{"CREATE DATABASE other", "ALTER DATABASE shop CHARACTER SET utf8mb4", "DROP DATABASE shop", "SHOW CREATE TABLE shop.secret"} {
		ann.fails(statement, 1044, "denied")
	}
	ann.run("RENAME TABLE own.t TO own.u")
	ann.run("DROP TABLE own.u")
	ann.run("UNDROP TABLE own.u")
}
