package randomsql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASeedGivesTheSameWholeQueries(t *testing.T) {
	first, second := New(7), New(7)
	for range 2000 {
		query := first.Query()
		require.Equal(t, query.Tarn(), second.Query().Tarn())
		require.NotRegexp(t, `<[a-z1-9_:]+>|@|==>`, query.Tarn()+query.MySQL())
	}
}

func TestShrinkKeepsOnlyWhatFails(t *testing.T) {
	fails := func(query *Node) bool { return strings.Contains(query.Tarn(), "REVERSE(") }
	generator, shrunk := New(7), 0
	for range 2000 {
		if query := generator.Query(); fails(query) && len(query.Items()) > 0 {
			require.Regexp(t, `^SELECT REVERSE\(.*\) FROM typed a ORDER BY a.id$`, query.Shrink(fails).Tarn())
			shrunk++
		}
	}
	require.Positive(t, shrunk)
}
