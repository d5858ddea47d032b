//go:build interop

package interop

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/ingest/sourcedb"
	"tarn/tests/harness"
)

// shop is a database of a MySQL server, and one connection to it.
type shop struct {
	server *harness.MySQLServer
	conn   *sql.Conn
}

func startShop(t *testing.T) *shop {
	server := harness.StartMySQL(t)
	_, err := server.DB.Exec("CREATE DATABASE shop")
	require.NoError(t, err)
	return (&shop{server: server}).connect(t)
}

func (s *shop) connect(t *testing.T) *shop {
	conn, err := s.server.DB.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := conn.ExecContext(context.Background(), "ROLLBACK")
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	})
	other := &shop{server: s.server, conn: conn}
	other.Exec(t, "USE shop; SET sql_mode = '', time_zone = '+00:00'")
	return other
}

func (s *shop) Exec(t harness.T, statements string) {
	t.Helper()
	_, err := s.conn.ExecContext(context.Background(), statements)
	require.NoError(t, err, statements)
}

func (s *shop) url() string { return mysqlSourceURL(s.server, "shop") }

// TestReadMySQL reads a real MySQL whose defaults are unusual.
func TestReadMySQL(t *testing.T) {
	s := startShop(t)
	s.Exec(t, "SET GLOBAL time_zone = '+09:00', GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH', GLOBAL sql_select_limit = 5")
	db := openSource(t, sourcedb.MySQL, map[string]string{"url": s.url()})
	for name, test := range map[string]func(*testing.T, *shop, *sourcedb.DB){
		"values": readsMySQLValues, "keys": splitsMySQLKeys, "writers": awaitsMySQLWriters, "accounts": checksMySQLAccounts,
	} {
		t.Run(name, func(t *testing.T) { test(t, s, db) })
	}
}

func readsMySQLValues(t *testing.T, s *shop, db *sourcedb.DB) {
	for _, c := range [][4]string{
		{"BOOLEAN", "2", "int16", "2"},
		{"SMALLINT UNSIGNED", "65535", "int32", "65535"},
		{"INT(6) UNSIGNED ZEROFILL", "42", "int64", "42"},
		{"BIGINT", "-9223372036854775808", "int64", "-9223372036854775808"},
		{"BIGINT UNSIGNED", "18446744073709551615", "decimal(20,0)", "18446744073709551615"},
		{"YEAR", "2024", "int32", "2024"},
		{"FLOAT", "16777216", "float32", "1.6777216e+07"},
		{"FLOAT(7,2)", "1.25", "float32", "1.25"},
		{"DOUBLE", "0.30000000000000004", "float64", "0.30000000000000004"},
		{"DECIMAL(9,2)", "-1.5", "decimal(9,2)", "-150"},
		{"DECIMAL(65,20)", "-0.5", "string", "-0.50000000000000000000"},
		{"BIT(1)", "1", "bool", "1"},
		{"BIT(12)", "b'11110101'", "string", "000011110101"},
		{"CHAR(5)", "'ab'", "string", "ab"},
		{"VARCHAR(9) CHARACTER SET latin1", "'é'", "string", "é"},
		{"TEXT", "'🎲'", "string", "🎲"},
		{"TEXT", "''", "string", ""},
		{"BLOB", "x'00ff'", "binary", "\x00\xff"},
		{"BLOB", "''", "binary", ""},
		{"BLOB", "NULL", "binary", "<null>"},
		{"ENUM('b', 'a')", "'a'", "string", "a"},
		{"SET('b', 'a')", "'a,b'", "string", "b,a"},
		{"JSON", `'{"ref": 7000000000000000001}'`, "json", `{"ref": 7000000000000000001}`},
		{"DATE", "'1969-12-31'", "date", "-1"},
		{"DATE", "'0000-00-00'", "date", "<null>"},
		{"DATETIME NOT NULL", "'0000-00-00'", "timestamp", "0"},
		{"DATETIME(6)", "'9999-12-31 23:59:59.999999'", "timestamp", "253402300799999999"},
		{"TIMESTAMP(3) NULL", "'1970-01-01 00:00:01.5'", "timestamptz", "1500000"},
		{"TIME(6)", "'-838:59:59'", "time", "-3020399000000"},
		{"POINT", "POINT(1.5, -2)", "json", `{"x":1.5,"y":-2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAADA","srid":null}`},
		{"GEOMETRY", "ST_SRID(POINT(1.5, -2), 3857)", "json", `{"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAADA","srid":3857}`},
	} {
		s.Exec(t, fmt.Sprintf("DROP TABLE IF EXISTS one; CREATE TABLE one (`v``` %s); INSERT INTO one VALUES (%s)", c[0], c[1]))
		table := describe(t, db, "one")
		assert.Equal(t, c[2], table.Columns[0].Type.String(), c[0])
		rows, failures := readAll(t, db, table, table.Schema(), sourcedb.Options{})
		assert.Empty(t, failures)
		assert.Equal(t, [][]string{{c[3]}}, sortedRows(rows), c[0])
	}
	names, err := db.Tables(t.Context())
	require.NoError(t, err)
	assert.Contains(t, names, sourcedb.Name{Schema: "shop", Table: "one"})
	_, err = db.Describe(t.Context(), sourcedb.Name{Table: "absent"})
	assert.ErrorIs(t, err, sourcedb.ErrNoTable)
}

func splitsMySQLKeys(t *testing.T, s *shop, db *sourcedb.DB) {
	const word = `CONCAT(ELT(1 + i % 6, 'a', 'B', 'é', '_', 'Z''', '\\'), MD5(i))`
	for _, key := range [][][2]string{
		{{"BIGINT UNSIGNED", "18446744073709550000 + i"}},
		{{"VARCHAR(40) COLLATE utf8mb4_0900_ai_ci", word}},
		{{"CHAR(40) CHARACTER SET latin1", word}},
		{{"BINARY(16)", "UNHEX(MD5(i))"}},
		{{"DECIMAL(30,2)", "i * 0.25 - 100"}},
		{{"FLOAT", "i * 0.1"}},
		{{"BIT(12)", "i"}},
		{{"ENUM('small', 'medium', 'large')", "1 + i % 3"}, {"TIME(1)", "SEC_TO_TIME(i * 1.5 - 100)"}},
		{{"INT", "i % 3"}, {"BIT(1)", "i % 2"}, {"TIMESTAMP(2)", "FROM_UNIXTIME(100000 + i * 1.25)"}},
		{{"DATE", "IF(i = 1, '0000-00-00', '2024-01-01' + INTERVAL i DAY)"}},
	} {
		var columns, names, values []string
		for i, part := range key {
			columns, names, values = append(columns, fmt.Sprintf("k%d %s", i, part[0])), append(names, fmt.Sprint("k", i)), append(values, part[1])
		}
		s.Exec(t, fmt.Sprintf(`DROP TABLE IF EXISTS keyed; CREATE TABLE keyed (%s, PRIMARY KEY (%s));
			INSERT INTO keyed WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT %s FROM n`,
			strings.Join(columns, ", "), strings.Join(names, ", "), strings.Join(values, ", ")))
		t.Run(key[0][0], func(t *testing.T) { checkKeys(t, db, describe(t, db, "keyed")) })
	}
	table := describe(t, db, "keyed")
	rows, _ := readAll(t, db, table, table.Schema(), sourcedb.Options{Where: "YEAR(`K0`) = 2025 AND MONTH(k0) = 2"})
	assert.Equal(t, 28, rows.Len())
}

func awaitsMySQLWriters(t *testing.T, s *shop, db *sourcedb.DB) {
	s.Exec(t, "CREATE TABLE late (id int PRIMARY KEY)")
	s.connect(t).Exec(t, "BEGIN; SELECT * FROM late")
	require.NoError(t, db.AwaitWriters(t.Context()), "a reader is not waited for")
	writer := s.connect(t)
	writer.Exec(t, "BEGIN; INSERT INTO late VALUES (1)") // while InnoDB still caches the last listing
	requireWaits(t, db)
	writer.Exec(t, "COMMIT")
	require.NoError(t, db.AwaitWriters(t.Context()))

	s.Exec(t, "SET GLOBAL read_only = 1")
	assert.ErrorIs(t, db.AwaitWriters(t.Context()), sourcedb.ErrStandby)
	s.Exec(t, "SET GLOBAL read_only = 0")
}

func checksMySQLAccounts(t *testing.T, s *shop, _ *sourcedb.DB) {
	s.Exec(t, "CREATE USER guest IDENTIFIED BY 'p@ss/word'; GRANT SELECT ON shop.* TO guest")
	url := strings.Replace(s.url(), "root@", "guest:p%40ss%2Fword@", 1)
	check := func(url string) error {
		return sourcedb.Check(t.Context(), sourcedb.MySQL, map[string]string{"url": url})
	}
	assert.NoError(t, check(url+"?sslmode=disable"))
	assert.NoError(t, check(url+"?sslmode=require"))
	assert.ErrorContains(t, check(url+"?sslmode=verify-ca"), "certificate")
	assert.ErrorContains(t, check(url+"?sslmode=verify-full"), "certificate")
	var folder string
	require.NoError(t, s.conn.QueryRowContext(t.Context(), "SELECT @@datadir").Scan(&folder))
	authority, err := os.ReadFile(filepath.Join(folder, "ca.pem"))
	require.NoError(t, err)
	assert.NoError(t, sourcedb.Check(t.Context(), sourcedb.MySQL, map[string]string{"url": url + "?sslmode=verify-ca", "tls_ca": string(authority)}))
	assert.ErrorContains(t, sourcedb.Check(t.Context(), sourcedb.MySQL, map[string]string{"url": url, "tls_ca": string(authority)}), "127.0.0.1 because", "the certificate names no host")
	assert.ErrorContains(t, check(strings.Replace(url, "p%40", "wrong", 1)), "Access denied for user 'guest'")
	assert.ErrorContains(t, openSource(t, sourcedb.MySQL, map[string]string{"url": url}).AwaitWriters(t.Context()), "GRANT PROCESS ON *.* TO `guest`")
}
