package query

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func keyRun(first, count, stride int) *batch.Batch {
	rows := batch.New(&batch.Schema{Fields: []batch.Field{{Type: batch.Of(batch.Int64)}}, Key: []int{0}})
	for key := range count {
		rows.Columns[0].AppendWord(int64(first + key*stride))
	}
	return rows
}

func TestKeySpansNeverVouchForARepeatedKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		spans, seen := &keySpans{}, map[int64]bool{}
		for rows := keyRun(0, 0, 1); spans.addAll(rows); rows = keyRun(random.IntN(40), 1+random.IntN(3), random.IntN(7)-2) {
			for _, key := range rows.Columns[0].Words {
				require.False(t, seen[key])
				seen[key] = true
			}
		}
	}
	spans := &keySpans{}
	for _, first := range []int{200, 400, 0, 100, 300} {
		require.True(t, spans.addAll(keyRun(first, 100, 1)))
	}
}
