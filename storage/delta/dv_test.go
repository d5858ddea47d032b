package delta

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
)

// TestSparksDeletionVector uses a vector that Spark wrote for row 0.
func TestSparksDeletionVector(t *testing.T) {
	theirs := &descriptor{StorageType: "u", PathOrInlineDV: "h{&8fAg]=QYJvl-}c!yH", Offset: 1, SizeInBytes: 34, Cardinality: 1}
	const file = "01" + "00000022" + "d1d33964" + "0100000000000000" + "00000000" +
		"3a300000" + "01000000" + "0000" + "0000" + "10000000" + "0000" + "f7a6b4b5"
	dv, err := theirs.decode()
	require.NoError(t, err)
	require.Equal(t, "deletion_vector_37d10da3-70a1-4730-bc58-3b44f9617505.bin", dv.Path())
	require.Equal(t, theirs, dv.descriptor())

	f := newFixture(t, plainSchema())
	ours, err := f.log.WriteDVs(t.Context(), [][]uint64{bitmap(0)})
	require.NoError(t, err)
	require.Equal(t, file, hex.EncodeToString([]byte(f.get(ours[0].Path()))))
	f.put(dv.Path(), f.get(ours[0].Path()))
	deleted, err := f.log.ReadDVs(t.Context(), []*File{{DV: dv, Stats: batch.Stats{Rows: 65}}})
	require.NoError(t, err)
	require.Equal(t, [][]uint64{{1, 0}}, deleted)
}

func TestInvalidDescriptors(t *testing.T) {
	const id = "h{&8fAg]=QYJvl-}c!yH"
	for d, want := range map[descriptor]string{
		{"i", id, 0, 34, 1}:                      `storage type "i"`,
		{"u", "ab" + id, 1, 34, 1}:               "not in a file at the table's root",
		{"u", id[1:], 1, 34, 1}:                  "invalid",
		{"u", strings.Repeat("#", 20), 1, 34, 1}: "invalid",
		{"u", "~" + id[1:], 1, 34, 1}:            "invalid",
		{"u", id, 1, -1, 1}:                      "invalid",
	} {
		_, err := d.decode()
		require.ErrorContains(t, err, want)
	}
}

func TestDeletionVectorsRoundTrip(t *testing.T) {
	f := newFixture(t, plainSchema())
	var opens atomic.Int64
	f.hook = func(op, _ string) blobtest.Fault {
		if op == "open" {
			opens.Add(1)
		}
		return blobtest.None
	}
	for seed := range uint64(scale(3, 200)) {
		random := rand.New(rand.NewPCG(seed, 0))
		var files []*File
		var bitmaps [][]uint64
		for _, rows := range []int{1, 63, 64, 65, 5000, 65536, 65537, 1 + random.IntN(300_000)} {
			for _, density := range []float64{0, 0.001, 0.07, 0.5, 1} {
				flat, start := make([]uint64, (rows+63)/64), random.IntN(2)*random.IntN(rows)
				for row := start; row < rows; row++ {
					if random.Float64() < density {
						flat[row/64] |= 1 << (row % 64)
					}
				}
				files, bitmaps = append(files, &File{Stats: batch.Stats{Rows: int64(rows)}}), append(bitmaps, flat)
			}
		}
		dvs, err := f.log.WriteDVs(t.Context(), bitmaps)
		require.NoError(t, err)
		for i := range files {
			files[i].DV = dvs[i]
		}
		opens.Store(0)
		deleted, err := f.log.ReadDVs(t.Context(), files)
		require.NoError(t, err)
		require.EqualValues(t, 1, opens.Load())
		for i, want := range bitmaps {
			require.Equal(t, countBits(want), dvs[i].Cardinality)
			if dvs[i].Cardinality == 0 {
				require.Zero(t, dvs[i])
				want = nil
			}
			require.True(t, slices.Equal(want, deleted[i]), "seed %d, bitmap %d", seed, i)
		}
	}
}

func TestDamagedDeletionVectorsAreRefused(t *testing.T) {
	f := newFixture(t, plainSchema())
	files := f.deleting([]*File{f.newFile(100)}, 3, 99).Add
	path := files[0].DV.Path()
	whole := f.get(path)
	for at := 1; at < len(whole); at++ {
		flipped := []byte(whole)
		flipped[at] ^= 0x10
		for _, damaged := range []string{string(flipped), whole[:at]} {
			f.put(path, damaged)
			_, err := f.log.ReadDVs(t.Context(), files)
			require.ErrorContains(t, err, path)
		}
	}
	f.put(path, whole)
	files[0].Stats.Rows = 99
	_, err := f.log.ReadDVs(t.Context(), files)
	require.ErrorContains(t, err, "past the file's end")
}
