package cell

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSameJSON(t *testing.T) {
	for _, same := range [][2]string{
		{`{"a": 1, "b": [true, null]}`, `{"b":[true,null],"a":1}`},
		{`["🎲\n"]`, `["\uD83C\uDFB2\u000a"]`},
		{`[1.0E7, -0.50]`, `[10000000,-5e-1]`},
	} {
		assert.True(t, SameJSON([]byte(same[0]), []byte(same[1])), same)
	}
	for _, different := range [][2]string{
		{`[1,2]`, `[2,1]`}, {`1`, `"1"`}, {`1`, `-1`}, {`[]`, `{}`}, {`null`, `0`}, {`[[1],2]`, `[[1,2]]`},
		{`7000000000000000001`, `7000000000000000002`}, {`{"a":1,"a":2}`, `{"a":2,"a":1}`},
	} {
		assert.False(t, SameJSON([]byte(different[0]), []byte(different[1])), different)
	}
}
