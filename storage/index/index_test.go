package index

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/memory"
)

var keyShapes = map[string]func(n uint64) []byte{
	"integer": func(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) },
	"pair": func(n uint64) []byte {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n%7), n/7)
	},
	"text of any length": func(n uint64) []byte { return fmt.Appendf(nil, "%0*d\x00\x01", n%40, n) },
}

func TestMatchesAMap(t *testing.T) {
	for name, keyOf := range keyShapes {
		for place, limit := range map[string]int64{"memory": 1 << 30, "disk": 1} {
			t.Run(name+" in "+place, func(t *testing.T) {
				budget := memory.NewBudget(limit)
				x, want, random := New(budget, t.TempDir()), map[uint64]uint64{}, rand.New(rand.NewPCG(1, 2))
				for range 600_000 {
					n, value := random.Uint64N(300_000), random.Uint64N(MaxValue+1)
					before, held := want[n]
					var old uint64
					var found bool
					switch random.IntN(8) {
					case 0:
						old, found = x.Delete(keyOf(n))
						delete(want, n)
					case 1:
						old, found = x.Get(keyOf(n))
					default:
						var err error
						if old, found, err = x.Put(keyOf(n), value); err != nil {
							t.Fatal(err)
						}
						want[n] = value
					}
					if found != held || (found && old != before) {
						t.Fatalf("key %d: got %d, %v; want %d, %v", n, old, found, before, held)
					}
				}
				require.Equal(t, len(want), x.Len())
				if place == "disk" {
					require.Less(t, budget.Used(), x.Bytes(), "large shards belong in files")
				}
				x.Close()
				require.Zero(t, budget.Used())
			})
		}
	}
}

func TestBytesPerKeyStayWithinTheTargetAtEverySize(t *testing.T) {
	for name, limit := range map[string]float64{"integer": 24, "pair": 32, "text of any length": 32} {
		x, worst := New(memory.NewBudget(1<<30), t.TempDir()), 0.0
		for n := range uint64(1_500_000) {
			if _, _, err := x.Put(keyShapes[name](n), n); err != nil {
				t.Fatal(err)
			}
			if n >= 1_000_000 && n%1000 == 0 {
				worst = max(worst, float64(x.Bytes())/float64(x.Len()))
			}
		}
		x.Close()
		t.Logf("%s: at most %.1f bytes a key", name, worst)
		require.LessOrEqual(t, worst, limit, name)
	}
}

func TestAReservedIndexKeepsItsKeysAndDoesNotGrow(t *testing.T) {
	const count, early = 500_000, 1000
	x, keyOf := New(memory.NewBudget(1<<30), t.TempDir()), keyShapes["integer"]
	defer x.Close()
	var reserved int64
	for n := range uint64(count) {
		if n == early {
			require.NoError(t, x.Reserve(keyOf(0), count))
			reserved = x.Bytes()
		}
		if _, _, err := x.Put(keyOf(n), n); err != nil {
			t.Fatal(err)
		}
	}
	require.Equal(t, reserved, x.Bytes())
	require.LessOrEqual(t, reserved, int64(24*count))
	for n := range uint64(early) {
		value, _ := x.Get(keyOf(n))
		require.Equal(t, n, value)
	}
}

func TestRewriteVisitsEveryValueOnce(t *testing.T) {
	x := New(memory.NewBudget(1<<30), t.TempDir())
	defer x.Close()
	text := keyShapes["text of any length"]
	for n := range uint64(5000) {
		_, _, err := x.Put(text(n), n)
		require.NoError(t, err)
	}
	for shard := range Shards {
		x.Rewrite(shard, func(values []uint64) {
			for i := range values {
				values[i] += 7
			}
		})
	}
	for n := range uint64(5000) {
		value, _ := x.Get(text(n))
		require.Equal(t, n+7, value)
	}
}
