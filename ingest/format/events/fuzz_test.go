package events

import (
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"tarn/ingest/format"
)

// seeds returns records as a key, a value and the other key of a change of key.
func seeds() (records [][3]string) {
	for _, c := range typeCases() {
		if len(c.value) < 200 {
			records = append(records,
				[3]string{keyWithSchema(idField, `{"id":1}`), c.event()},
				[3]string{`{"id":1}`, change("c", "null", strings.ReplaceAll(`{"id":1,"v":V,"t":V,"d":V,"j":V,"f":V}`, "V", c.value))})
		}
	}
	row := `{"id":1,"v":"a","t":null,"d":"12.5","j":` + unchanged + `,"f":1.5}`
	for range 10 {
		for _, op := range []string{"r", "c", "u", "d", "t"} {
			records = append(records, [3]string{`{"id":1}`, change(op, `{"id":2,"v":"b"}`, row), `{"id":3}`}, [3]string{"", change(op, row, row)})
		}
	}
	return records
}

// keepsContract decodes a record for several kinds of table. The mirror checks every result.
func keepsContract(t *testing.T, key, value, other string) {
	r := format.Record{Key: []byte(key), Value: []byte(value)}
	if other != "" {
		r.Headers = []format.Header{{Key: newKeyHeader, Value: []byte(other)}, {Key: oldKeyHeader, Value: []byte(other)}}
	}
	const columns = "id int32, v string, t timestamp datetime(3), d decimal(20,2), j json, f float32"
	for _, m := range []*mirror{newMirror(t, nil), newMirror(t, nil, "v"), newMirror(t, declare(columns)), newMirror(t, declare("*"+columns))} {
		m.decode([]format.Record{r, {Key: r.Key}, r, record(insert(1, `"v":1`)), r})
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range seeds() {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(keepsContract)
}

// TestSwappedValues reaches deeper than changed bytes do, since its records are mostly valid JSON.
func TestSwappedValues(t *testing.T) {
	count, random, records := 1000, rand.New(rand.NewPCG(1, 2)), seeds()
	if os.Getenv("TARN_SOAK") == "1" {
		count = 100_000
	}
	value := regexp.MustCompile(`"(\\.|[^"\\])*"|[-\d.]+|null|\{[^{}]*\}`)
	scalar := regexp.MustCompile(`"(\\.|[^"\\])*"|[-\d.]+|null`)
	for range count {
		seed := records[random.IntN(len(records))]
		for range 1 + random.IntN(3) {
			text, pattern := &seed[[]int{0, 1, 1, 1, 2}[random.IntN(5)]], []*regexp.Regexp{value, scalar, scalar}[random.IntN(3)]
			donors := pattern.FindAllString(records[random.IntN(len(records))][1], -1)
			if places := pattern.FindAllStringIndex(*text, -1); len(places) > 0 {
				at := places[random.IntN(len(places))]
				*text = (*text)[:at[0]] + donors[random.IntN(len(donors))] + (*text)[at[1]:]
			}
		}
		keepsContract(t, seed[0], seed[1], seed[2])
	}
}
