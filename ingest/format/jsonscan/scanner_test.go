package jsonscan

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// agree requires that the scanner reads data as encoding/json does, except that it refuses broken Unicode.
func agree(t *testing.T, data []byte) {
	token, err := Parse(data)
	if err != nil {
		if json.Valid(data) && utf8.Valid(data) && !strings.Contains(err.Error(), "nested") {
			require.Regexp(t, regexp.MustCompile(`\\u[dD][89a-fA-F]`), string(data))
		}
		return
	}
	require.True(t, json.Valid(data) && utf8.Valid(data), "%q", data)
	require.Equal(t, bytes.TrimSpace(data), token.AppendJSON(nil))
	want, wantErr := strconv.ParseInt(string(token.AppendJSON(nil)), 10, 64)
	if got, ok := token.Int(); ok || wantErr == nil {
		require.True(t, ok && wantErr == nil && got == want, "%q", data)
	}
	if token.IsString() {
		var want, back string
		require.NoError(t, json.Unmarshal(data, &want))
		require.Equal(t, want, string(token.AppendUnescaped(nil)))
		require.NoError(t, json.Unmarshal(AppendQuoted(nil, []byte(want)), &back))
		require.Equal(t, want, back)
	}
}

func samples() []string {
	return []string{
		` {"a" : [1, -0.5e+10, true, false, null, {}, []], "b":{"c":"d"}} `, `"eight by eight and then some"`, `"é日🎲\n\"\\\/\b\f\r\t\u00e9\ud83c\udfb2"`,
		"9223372036854775807", "-9223372036854775808", "[18446744073709551616]", "12345678.12345678E12345678", "0", `"\ud800"`, `"\udc00\ud800"`,
	}
}

func TestEveryOneByteChange(t *testing.T) {
	for _, sample := range samples() {
		for at := range len(sample) {
			agree(t, []byte(sample[:at]))
			agree(t, []byte(sample[:at]+sample[at+1:]))
			for c := range 256 {
				changed := []byte(sample)
				changed[at] = byte(c)
				agree(t, changed)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples() {
		f.Add([]byte(sample))
	}
	f.Fuzz(agree)
}

func TestHalfASurrogatePairIsRefused(t *testing.T) {
	_, err := Parse([]byte(`["\ud800 "]`))
	require.EqualError(t, err, "invalid JSON at byte 2")
}

func TestDepth(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	_, err := Parse(nested(MaxDepth))
	require.NoError(t, err)
	_, err = Parse(nested(MaxDepth + 1))
	require.ErrorContains(t, err, "nested")
}
