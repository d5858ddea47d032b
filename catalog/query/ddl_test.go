package query_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/blob/blobtest"
)

func TestCreateTableRoundTrips(t *testing.T) {
	f := newFixture(t)
	f.run(`CREATE TABLE Bets (b VARCHAR(60) CHARACTER SET utf8mb4, ID BIGINT, ok BOOLEAN NOT NULL, t TINYINT, s SMALLINT UNSIGNED, m MEDIUMINT,
		i INT DEFAULT NULL, u BIGINT UNSIGNED, f FLOAT, d DOUBLE, n DECIMAL(20,4), c CHAR(2), x TEXT, l LONGTEXT, v VARBINARY(9), y BLOB, j JSON,
		day DATE, clock TIME(6), wall DATETIME(3), instant TIMESTAMP(6), born YEAR, PRIMARY KEY (id, b)) WITH (Retention = '7d', cluster_by = "day")`)
	const want = "CREATE TABLE `Bets` (\n  `b` varchar(60) NOT NULL,\n  `ID` bigint NOT NULL,\n  `ok` tinyint(1) NOT NULL,\n  `t` tinyint,\n" +
		"  `s` smallint unsigned,\n  `m` mediumint,\n  `i` int,\n  `u` bigint unsigned,\n  `f` float,\n  `d` double,\n  `n` decimal(20,4),\n" +
		"  `c` char(2),\n  `x` text,\n  `l` longtext,\n  `v` varbinary(9),\n  `y` blob,\n  `j` json,\n  `day` date,\n  `clock` time(6),\n" +
		"  `wall` datetime(3),\n  `instant` timestamp(6),\n  `born` year,\n  PRIMARY KEY (`ID`,`b`)\n" +
		") ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin WITH (cluster_by = 'day', retention = '7d')"
	f.expect("SHOW CREATE TABLE SHOP.bets", "Bets|"+want)
	f.run("DROP TABLE BETS")
	f.run(want)
	f.expect("SHOW CREATE TABLE bets", "Bets|"+want)
	require.Equal(t, []string{"ID", "b"}, f.lake.Table("bets").Schema().KeyNames())

	f.fails("CREATE TABLE bets (a INT)", 1050, "exists")
	f.run("CREATE TABLE IF NOT EXISTS bets (a INT)")
	require.Len(t, f.run("SHOW WARNINGS"), 1)
	f.run("CREATE TABLE small (a INT PRIMARY KEY, b TEXT)")
	f.expect("SHOW TABLES", "Bets", "small")
	f.expect("DESCRIBE SMALL", "a|int|NO|PRI|NULL|", "b|text|YES||NULL|")
	require.Len(t, f.run("SHOW KEYS FROM bets"), 2)
}

func TestCreateTableRefusesWhatItWouldIgnore(t *testing.T) {
	f := newFixture(t)
	for definition, feature := range map[string]string{
		"(a INT UNIQUE)":                             "UNIQUE",
		"(a INT, UNIQUE KEY (a))":                    "UNIQUE",
		"(a INT REFERENCES p (id))":                  "FOREIGN KEY",
		"(a INT, FOREIGN KEY (a) REFERENCES p (id))": "FOREIGN KEY",
		"(a INT CHECK (a > 0))":                      "CHECK",
		"(a INT, CHECK (a > 0))":                     "CHECK",
		"(a INT DEFAULT (RAND()))":                   "DEFAULT",
		"(a INT AUTO_INCREMENT PRIMARY KEY)":         "AUTO_INCREMENT",
		"(a SERIAL)":                                 "AUTO_INCREMENT",
		"(a TIMESTAMP ON UPDATE CURRENT_TIMESTAMP)":  "ON UPDATE",
		"(a INT, b INT AS (a + 1))":                  "GENERATED",
		"(a INT ZEROFILL)":                           "ZEROFILL",
		"(a ENUM('x'))":                              "ENUM",
		"(a NVARCHAR(5))":                            "utf8mb3_general_ci",
		"(a POINT)":                                  "point",
		"(a DECIMAL(50,2))":                          "decimal(50,2)",
		"(a CHAR KEY) COLLATE utf8mb4_0900_ai_ci":    "unique by their bytes",
		"(a TEXT CHARACTER SET latin1)":              "latin1",
		"(a TEXT) COLLATE = utf8mb4_general_ci":      "utf8mb4_general_ci",
		"(a TEXT) ENGINE = BLACKHOLE":                "BLACKHOLE",
		"(a TEXT, FULLTEXT KEY (a))":                 "FULLTEXT",
		"(a VARCHAR(9), PRIMARY KEY (a(3)))":         "prefix",
		"(a INT) PARTITION BY HASH (a) PARTITIONS 2": "PARTITION",
	} {
		f.fails("CREATE TABLE t "+definition, 1235, feature)
	}
	f.fails("CREATE TABLE t (a INT NULL, PRIMARY KEY (a))", 1171, "NOT NULL")
	f.fails("CREATE TABLE t (a INT, A INT)", 1060, "A")
	f.fails("CREATE TABLE t (a INT, PRIMARY KEY (b))", 1072, "b")
	f.fails("CREATE TABLE t (a INT PRIMARY KEY, b INT, PRIMARY KEY (b))", 1068, "primary key")
	f.fails("CREATE TABLE t (a INT) WITH (retension = '7d')", 1105, "retention")
	f.fails("CREATE TABLE t (a INT) WITH (retention = 'soon')", 1105, "soon")
	f.fails("CREATE TABLE t (a INT) WITH (cluster_by = 'b')", 1105, "cluster_by")
	f.fails("CREATE TABLE t (a INT) WITH (retention = '7d') ENGINE = MEMORY", 1064, "come last")
	f.fails("CREATE TABLE nowhere.t (a INT)", 1049, "nowhere")
	f.fails("CREATE TABLE tarn.t (a INT)", 1102, "reserved")
	f.as("root").fails("CREATE TABLE t (a INT)", 1046, "No database")
	f.expect("SHOW TABLES")
}

func TestDatabases(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE DATABASE Raw CHARACTER SET utf8mb4")
	f.fails("CREATE DATABASE RAW", 1007, "exists")
	f.run("CREATE SCHEMA IF NOT EXISTS raw")
	f.fails("CREATE DATABASE other COLLATE utf8mb4_general_ci", 1235, "utf8mb4_general_ci")
	f.fails("CREATE DATABASE mysql", 1102, "reserved")
	f.fails("DROP DATABASE IF EXISTS tarn", 1102, "reserved")
	f.expect("SHOW DATABASES", "Raw", "information_schema", "mysql", "shop", "tarn")
	f.run("USE rAW")
	f.run("CREATE TABLE t (a INT)")
	f.fails("DROP TABLE t, absent", 1051, "absent")
	f.expect("SHOW TABLES", "t")
	f.run("DROP TABLE IF EXISTS absent, nowhere.t")
	f.run("DROP DATABASE raw")
	f.fails("SHOW TABLES", 1046, "database")
	f.fails("DROP DATABASE raw", 1008, "raw")
	f.run("DROP DATABASE IF EXISTS raw")
	f.fails("USE raw", 1049, "raw")
}

func TestATableThatAPipelineFeedsCannotBeDropped(t *testing.T) {
	f := newFixture(t)
	f.items()
	lake, pipeline := f.lake.Catalog, catalog.Pipeline{Name: "orders", Connection: "bus", Into: "elsewhere"}
	lake.Unlock("key")
	require.NoError(t, lake.PutConnection(t.Context(), catalog.Connection{Name: "bus", Type: "kafka"}))
	require.NoError(t, lake.PutPipeline(t.Context(), pipeline))
	def, _ := lake.Table("shop", "items")
	require.NoError(t, lake.Claim(t.Context(), def.ID, "orders", "topic"))
	f.run("CREATE DATABASE elsewhere")
	for _, drop := range []string{"DROP TABLE IF EXISTS items", "DROP DATABASE shop", "DROP DATABASE elsewhere"} {
		f.fails(drop, 3730, "pipeline orders")
	}
	pipeline.Paused = true
	require.NoError(t, lake.PutPipeline(t.Context(), pipeline))
	f.run("DROP TABLE items")
	f.run("DROP DATABASE elsewhere")
}

func TestListingSurvivesAnUnreadableTable(t *testing.T) {
	store := blobtest.NewMemory(time.Now)
	first := fixtureOn(t, laketest.Open(t, store))
	first.run("CREATE TABLE broken (a INT)")
	first.run("CREATE TABLE sound (a INT)")
	var logReads atomic.Int32
	f := fixtureOn(t, laketest.Open(t, blobtest.Faulty(store, func(_, key string) blobtest.Fault {
		if strings.HasPrefix(key, "shop/") {
			logReads.Add(1)
		}
		if strings.HasPrefix(key, "shop/broken") {
			return blobtest.FailBefore
		}
		return blobtest.None
	})))
	f.expect("SHOW FULL TABLES", "broken|BASE TABLE", "sound|BASE TABLE")
	require.Zero(t, logReads.Load(), "listing names opens no table")
	f.expect("SELECT table_name FROM information_schema.columns WHERE table_schema = 'shop'", "sound")
	require.Contains(t, f.run("SHOW WARNINGS")[0], "shop.broken")
	f.run("DROP TABLE broken")
}
