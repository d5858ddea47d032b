package sourcedb

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestConditionsThatPass(t *testing.T) {
	for _, text := range []string{
		"", "a = 'it''s; -- ) select'", `"Odd(" > 1.5e-3 AND NOT (b IN (1, .5) OR c LIKE 'a\_b')`, "tags @> ARRAY['a'] AND doc #>> '{a}' = 'b'",
		"placed >= now() - INTERVAL '3 days' AND CAST(n AS numeric(9,2)) < 2", "żółć BETWEEN (1) AND (2)",
	} {
		parsed, err := parseCondition(Postgres, text, nil)
		assert.NoError(t, err, text)
		assert.Equal(t, text, parsed)
	}
	parsed, err := parseCondition(Postgres, "`a\"b` = '`'", (&postgres{}).quote)
	assert.NoError(t, err)
	assert.Equal(t, "\"a\"\"b\" = '`'", parsed)
}

func TestConditionsThatAreRefused(t *testing.T) {
	for text, message := range map[string]string{
		"true) OR (true":                 "did not open",
		"(true":                          "not closed",
		"a = 'b":                         "not closed",
		"true; DELETE FROM t":            "outside quotes",
		"a = $$b$$":                      "outside quotes",
		"true -- b":                      "comment",
		"true /*! b */":                  "comment",
		`a = 'b\' OR c = '`:              "backslash",
		"a IN (SELECT 1)":                "subquery",
		"EXISTS (TABLE t)":               "exists",
		"a IN (TABLE t)":                 "subquery",
		"nextval\n('s') > 0":             "calls nextval",
		`"nextval"('s') > 0`:             "calls",
		"other.lower(a) = 'b'":           "qualified",
		"('s'::regclass).nextval > 0":    "qualified",
		"1lower(a)":                      "runs into",
		"1e1lower(a)":                    "runs into",
		"a = '\x00'":                     "zero byte",
		strings.Repeat("a OR ", 300_000): "longer than",
	} {
		for _, kind := range []string{Postgres, MySQL} {
			_, err := parseCondition(kind, text, nil)
			assert.ErrorContains(t, err, message, "%.40s", text)
		}
	}
	for _, text := range []string{"true # b", "@a := 1"} {
		_, err := parseCondition(MySQL, text, nil)
		assert.ErrorContains(t, err, "outside quotes")
	}
}
