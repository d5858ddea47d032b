package events

import (
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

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
	for _, m := range []*mirror{newMirror(t, nil), newMirror(t, nil, "v"), newMirror(t, declare(columns)), newMirror(t, declare("*"+columns)),
		mirrorWith(t, nil, Options{Envelope: Unwrapped, OldRows: true}), mirrorWith(t, declare("*"+columns), Options{Envelope: NoEnvelope}), mirrorWith(t, nil, Options{OldRows: true})} {
		m.decode([]format.Record{r, {Key: r.Key}, r, record(insert(1, `"v":1`)), r})
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range seeds() {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(keepsContract)
}

// binaryTarget returns a check that any bytes, framed as Avro and as Protobuf, keep the contract, and some that are valid.
func binaryTarget(t testing.TB) (check func(t *testing.T, data []byte), samples [][]byte) {
	s := newSchemas(t)
	for _, r := range s.avroChurn(40) {
		samples = append(samples, r.Value[5:])
	}
	samples = append(samples, []byte("\x00\x12\x0b\x08\x01\x12\x01a\x1a\x02\x08\x01\x20\x01\x22\x01u\x1a\x02\x08\x07"))
	frames := [][]byte{s.register(sr.TypeAvro, avroEnvelope(avroChurnFields)), s.register(sr.TypeProtobuf, `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message E { R before = 1; R after = 2; S source = 3; string op = 4; } message S { int64 lsn = 1; }
		message R { uint64 id = 1; string v = 2; google.protobuf.Timestamp t = 3; repeated float f = 5; }`)}
	var mirrors []*mirror
	for range frames {
		mirrors = append(mirrors, s.mirror(nil, Options{OldRows: true}), s.mirror(nil, Options{Envelope: NoEnvelope}))
	}
	return func(t *testing.T, data []byte) {
		for i, m := range mirrors {
			m.t, m.log, m.orders, m.runs = t, nil, nil, nil
			m.decode([]format.Record{{Key: []byte(`{"id":1}`), Value: slices.Concat(frames[i/2], data)}})
		}
	}, samples
}

func FuzzBinary(f *testing.F) {
	check, samples := binaryTarget(f)
	for _, sample := range samples[len(samples)-3:] {
		f.Add(sample)
	}
	f.Fuzz(check)
}

func TestChangedBinaryBytes(t *testing.T) {
	count, random := 4000, rand.New(rand.NewPCG(1, 2))
	if os.Getenv("TARN_SOAK") == "1" {
		count = 1_000_000
	}
	check, samples := binaryTarget(t)
	for i := range count {
		data := slices.Clone(samples[max(random.IntN(len(samples)), i%2*(len(samples)-1))])
		for range random.IntN(3) {
			data[random.IntN(len(data))] = byte(random.IntN(256)) >> random.IntN(8)
		}
		check(t, data)
	}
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
