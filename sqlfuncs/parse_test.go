package sqlfuncs

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"tarn/catalog"
)

func TestParseAndPrint(t *testing.T) {
	for given, want := range map[string]string{
		"create /* c */ connection `a``b` -- c\n type KAFKA with (Brokers = 'h', pasword = \"x\")": "CREATE CONNECTION `a``b` TYPE kafka WITH (brokers = '********', pasword = '********')",
		"CREATE OR REPLACE CONNECTION type TYPE 'kafka'":                                           "CREATE OR REPLACE CONNECTION type TYPE kafka",
		"alter connection if exists bus set (tls = DEFAULT, user = 'u')":                           "ALTER CONNECTION IF EXISTS bus SET (tls = DEFAULT, user = '********')",
		`create pipeline if not exists p from bus into '{schema}' with (key = 'a\'b''c\n\\', n = 5, on = TRUE) table Bets with (table = 'x'), table a with (k='')`: "CREATE PIPELINE IF NOT EXISTS p FROM bus INTO `{schema}` " +
			`WITH (key = 'a''b''c\n\\', n = '5', on = 'true') TABLE a WITH (k = '') TABLE bets WITH (table = 'x')`,
		"alter pipeline p table t resync":            "ALTER PIPELINE p TABLE t RESYNC",
		"alter pipeline p table t skip gap":          "ALTER PIPELINE p TABLE t SKIP GAP",
		"alter pipeline p pause":                     "ALTER PIPELINE p PAUSE",
		"alter pipeline pause table resume resume":   "ALTER PIPELINE pause TABLE resume RESUME",
		"alter pipeline p table `if` set (a = 'b')":  "ALTER PIPELINE p TABLE `if` SET (a = 'b')",
		"drop pipeline if exists `order items`":      "DROP PIPELINE IF EXISTS `order items`",
		"Drop Connection bus":                        "DROP CONNECTION bus",
		"show pipelines":                             "SHOW PIPELINES",
		"show connections":                           "SHOW CONNECTIONS",
		"show create pipeline `if`":                  "SHOW CREATE PIPELINE `if`",
		"show create connection accessible # a note": "SHOW CREATE CONNECTION accessible",
	} {
		for _, text := range []string{given, want} {
			parsed, err := parse(text)
			require.NoError(t, err, text)
			require.Equal(t, want, parsed.String())
		}
	}
}

func TestOtherStatementsAreLeftAlone(t *testing.T) {
	for _, text := range []string{"", "SELECT pipeline FROM t", "KILL CONNECTION 5", "CREATE TABLE pipeline (a INT)", "DROP DATABASE connection",
		"SHOW CREATE TABLE pipeline", "SHOW TABLES FROM pipelines", "TABLE pipelines", "CREATE OR REPLACE VIEW pipeline AS SELECT 1"} {
		parsed, err := parse(text)
		require.NoError(t, err, text)
		require.Nil(t, parsed, text)
	}
}

func TestErrorsSayWhatWasExpected(t *testing.T) {
	for text, want := range map[string]string{
		"CREATE CONNECTION":                                           "expected the connection's name, found the end of the statement",
		"CREATE CONNECTION bus kafka":                                 `expected TYPE, found "kafka"`,
		"CREATE CONNECTION bus TYPE kafka WITH ()":                    "expected an option's name",
		"CREATE CONNECTION bus TYPE kafka WITH (a = 'x', A = 'y')":    "option a is given twice",
		"CREATE CONNECTION bus TYPE kafka WITH (a = DEFAULT)":         "expected a value in quotes for a",
		"CREATE OR REPLACE PIPELINE IF NOT EXISTS p FROM a INTO b":    "cannot be used together",
		"CREATE PIPELINE p FROM bus":                                  "expected INTO",
		"CREATE PIPELINE p FROM bus INTO a.b":                         "expected WITH (…), TABLE or the end of the statement, found '.'",
		"CREATE PIPELINE p FROM a INTO b TABLE t WITH (a=1) TABLE T":  "TABLE t is given twice",
		"ALTER PIPELINE p STOP":                                       `expected SET, PAUSE, RESUME, RESYNC or SKIP GAP, found "STOP"`,
		"ALTER PIPELINE p TABLE '' PAUSE":                             "cannot be empty",
		"ALTER PIPELINE p RESYNC":                                     "RESYNC needs a table",
		"ALTER PIPELINE p SKIP GAP":                                   "SKIP GAP needs a table",
		"DROP PIPELINE p, q":                                          "expected the end of the statement, found ','",
		"DROP PIPELINE " + strings.Repeat("NOT ", maxStatementBytes):  "longer than",
		"DROP PIPELINE " + strings.Repeat("'' ", maxStatementBytes/4): "found a string",
	} {
		_, err := parse(text)
		require.ErrorContains(t, err, want)
	}
}

func TestErrorsNeverEchoASecret(t *testing.T) {
	for _, tail := range []string{"(password = hunter2)", "(password 'hunter2')", "(password = 'hunter2)", "(password = `hunter2`)", "(password = 'a'hunter2')",
		"(password = 'a', hunter2')", "(password = 'a') hunter2", "(password: 'hunter2')", "('hunter2')", "(password = 'a', hunter2, hunter2)", "hunter2"} {
		for _, head := range []string{"CREATE CONNECTION c TYPE kafka WITH ", "CREATE CONNECTION c TYPE kafka ", "ALTER CONNECTION c SET "} {
			_, err := parse(head + tail)
			require.Error(t, err, tail)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestAnyPipelineRoundTrips(t *testing.T) {
	words := rapid.SampledFrom([]string{"if", "not", "for", "with", "table", "1e5", "0x1", "x", "b", "_utf8", "true", "a`b", `\%`, "enforced", "version"})
	name := rapid.OneOf(rapid.StringN(1, 8, -1), words)
	statements := rapid.Custom(func(t *rapid.T) createPipeline {
		options := map[string]string{"topics": rapid.OneOf(rapid.String(), words).Draw(t, "value")}
		return createPipeline{def: catalog.Pipeline{
			Name: name.Draw(t, "name"), Connection: name.Draw(t, "connection"), Into: name.Draw(t, "into"), Options: options,
			Tables: map[string]catalog.PipelineTable{strings.ToLower(name.Draw(t, "table")): {Options: options}},
		}}
	})
	seeds := 2000
	if os.Getenv("TARN_SOAK") == "1" {
		seeds = 500_000
	}
	for seed := range seeds {
		want := statements.Example(seed)
		got, err := parse(want.String())
		require.NoError(t, err, "seed %d: %s", seed, want)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestParseTableName(t *testing.T) {
	for argument, want := range map[string]string{"raw.bets": "raw/bets", "bets": "current/bets", "a.b.c": "a/b.c", "`a.b`.`c``d`": "a.b/c`d", "`a.b`": "current/a.b"} {
		name, err := parseTableName(argument, "current")
		require.NoError(t, err)
		require.Equal(t, want, name.Database+"/"+name.Table)
	}
	for _, argument := range []string{"bets", "`a", "`a`.b.c"} {
		_, err := parseTableName(argument, "")
		require.ErrorContains(t, err, "expected 'database.table'")
	}
}
