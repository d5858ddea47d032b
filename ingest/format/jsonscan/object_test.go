package jsonscan

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// testLayout skips the names that start with an underscore, and gives the others their length as a slot.
func testLayout(lookups *int) *Layout {
	return &Layout{Into: new([]Member), SlotOf: func(name []byte) int {
		if *lookups++; strings.HasPrefix(string(name), "_") {
			return Skip
		}
		return len(name)
	}}
}

// agreesWithParse requires that a layout, whatever it has learnt, reads an object as Parse and Members do.
func agreesWithParse(t *testing.T, l *Layout, data []byte) {
	s := Over(data)
	s.Object(l)
	token, err := Parse(data)
	if err != nil || token.Kind != Object {
		require.Error(t, s.Finish(), "%q", data)
		return
	}
	require.NoError(t, s.Finish(), "%q", data)
	var want, got []string
	for name, value := range token.Members() {
		if slot := l.SlotOf(name.AppendUnescaped(nil)); slot != Skip {
			want = append(want, fmt.Sprint(slot, value.Kind, string(value.AppendJSON(nil))))
		}
	}
	for _, m := range *l.Into {
		kind := m.Kind
		if kind == Whole {
			kind = Integer
		}
		got = append(got, fmt.Sprint(m.Slot, kind, string(m.AppendJSON(nil))))
	}
	require.Equal(t, want, got, "%q", data)
}

const steady = `{"_v":"3.7","_w":null,"id":1234567890123,"_n":17,"_a_name_over_sixteen_bytes":true,"_o":{},"text":"a\"b","f":-1.5,"z":0,"big":9223372036854775808}`

func trained(t *testing.T) *Layout {
	l := testLayout(new(int))
	for range 2 * studied {
		s := Over([]byte(steady))
		s.Object(l)
		require.NoError(t, s.Finish())
	}
	require.NotNil(t, l.steps[0].run)
	return l
}

func TestLayoutLooksUpOnlyWhatItDidNotPredict(t *testing.T) {
	lookups := 0
	l := testLayout(&lookups)
	for _, c := range []struct {
		object  string
		lookups int
	}{
		{`{"a":1,"a_name_over_sixteen_bytes":2, "ccc" :3}`, 3},
		{`{"a":4,"a_name_over_sixteen_bytes":5, "ccc" :6}`, 0},
		{`{"a":1,"a_name_over_sixteen_bytes_":2}`, 1},
		{`{"\u0061b":1}`, 1},
		{`{ }`, 0},
	} {
		lookups = 0
		s := Over([]byte(c.object))
		s.Object(l)
		require.Equal(t, c.lookups, lookups, c.object)
		agreesWithParse(t, l, []byte(c.object))
	}
}

func TestATrainedLayoutHidesNoChange(t *testing.T) {
	for at := range len(steady) {
		agreesWithParse(t, trained(t), []byte(steady[:at]))
		agreesWithParse(t, trained(t), []byte(steady[:at]+steady[at+1:]))
		for _, c := range `"\,}{09:/e. x` + "\x00\xff" {
			agreesWithParse(t, trained(t), []byte(steady[:at]+string(c)+steady[at+1:]))
			agreesWithParse(t, trained(t), []byte(steady[:at]+string(c)+steady[at:]))
		}
	}
}

func TestALayoutFollowsObjectsThatChange(t *testing.T) {
	random, l := rand.New(rand.NewPCG(1, 2)), testLayout(new(int))
	values := []string{`1`, `0`, `-7`, `12`, `"\ud700"`, `"\ud800"`, `1.50`, `0.25`, `123456789`, `1234567890123456789`, `"a"`, `"ab"`, `null`, `true`, `[1]`, `1e5`, `-0`}
	members := make([]string, 8)
	for i := range 50_000 {
		for at := range members {
			if i == 0 || random.IntN(400) == 0 {
				members[at] = fmt.Sprintf(`"%s":%s`, []string{"a", "_a", "_bb"}[random.IntN(3)], values[random.IntN(len(values))])
			}
		}
		agreesWithParse(t, l, []byte("{"+strings.Join(members[:8-random.IntN(40)/39*random.IntN(8)], ",")+"}"))
	}
}

func FuzzObject(f *testing.F) {
	f.Add([]byte(steady))
	f.Fuzz(func(t *testing.T, data []byte) {
		if !strings.Contains(string(data), strings.Repeat("[", MaxDepth/2)) { // a member may be one level deeper than a whole text
			agreesWithParse(t, trained(t), data)
		}
	})
}
