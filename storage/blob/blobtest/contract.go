package blobtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/storage/blob"
)

// Contract checks all that blob.Store promises. Each case gets an empty store from open.
func Contract(t *testing.T, open func(t *testing.T) blob.Store) {
	for name, check := range map[string]func(*testing.T, blob.Store){
		"put and get":       putAndGet,
		"put if absent":     putIfAbsent,
		"racing writers":    racingWriters,
		"atomic overwrites": atomicOverwrites,
		"ranged reads":      rangedReads,
		"listing":           listing,
		"many objects":      manyObjects,
		"invalid keys":      invalidKeys,
		"cancellation":      cancellation,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
}

func put(t *testing.T, s blob.Store, key, data string) {
	t.Helper()
	require.NoError(t, s.Put(t.Context(), key, strings.NewReader(data)))
}

func get(t *testing.T, s blob.Store, key string) string {
	t.Helper()
	data, err := s.Get(t.Context(), key)
	require.NoError(t, err)
	return string(data)
}

func keys(t *testing.T, s blob.Store, prefix, after string) (keys []string) {
	t.Helper()
	objects, err := s.List(t.Context(), prefix, after)
	require.NoError(t, err)
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	return keys
}

func putAndGet(t *testing.T, s blob.Store) {
	for _, key := range []string{"a", "deep/er/still", "odd/a b+c%20&é=?#.json"} {
		_, err := s.Get(t.Context(), key)
		require.ErrorIs(t, err, blob.ErrNotFound)
		for _, data := range []string{"first", "", "third"} {
			put(t, s, key, data)
			require.Equal(t, data, get(t, s, key))
		}
		require.Equal(t, []string{key}, keys(t, s, "", ""))
		require.True(t, strings.HasSuffix(s.URL(key), "/"+key))
		require.NoError(t, s.Delete(t.Context(), key, "never/there"))
		_, err = s.Open(t.Context(), key)
		require.ErrorIs(t, err, blob.ErrNotFound)
	}
	require.NoError(t, s.Delete(t.Context()))
}

func putIfAbsent(t *testing.T, s blob.Store) {
	ctx := t.Context()
	require.NoError(t, s.Create(ctx, "log/1", strings.NewReader("mine")))
	require.ErrorIs(t, s.Create(ctx, "log/1", strings.NewReader("theirs")), blob.ErrExists)
	require.ErrorIs(t, blob.Commit(ctx, s, "log/1", []byte("theirs")), blob.ErrExists)
	require.NoError(t, blob.Commit(ctx, s, "log/1", []byte("mine")))
	require.Equal(t, "mine", get(t, s, "log/1"))
	require.NoError(t, s.Delete(ctx, "log/1"))
	require.NoError(t, s.Create(ctx, "log/1", strings.NewReader("again")))
}

// racingWriters runs its races at once, because some stores make each loser wait seconds.
func racingWriters(t *testing.T, s blob.Store) {
	var races [10][5]error
	key := func(race int) string { return fmt.Sprintf("race/%d/entry", race) }
	var writers sync.WaitGroup
	for race := range races {
		for writer := range races[race] {
			writers.Go(func() { races[race][writer] = blob.Commit(t.Context(), s, key(race), fmt.Append(nil, writer)) })
		}
	}
	writers.Wait()
	for race, results := range races {
		var winners []string
		for writer, err := range results {
			if err == nil {
				winners = append(winners, fmt.Sprint(writer))
			} else {
				require.ErrorIs(t, err, blob.ErrExists)
			}
		}
		require.Equal(t, []string{get(t, s, key(race))}, winners)
	}
}

func atomicOverwrites(t *testing.T, s blob.Store) {
	const size = 100_000
	put(t, s, "hint", strings.Repeat("a", size))
	var writers errgroup.Group
	for _, letter := range []string{"b", "c", "d"} {
		writers.Go(func() error {
			for range 5 {
				if err := s.Put(t.Context(), "hint", strings.NewReader(strings.Repeat(letter, size))); err != nil {
					return err
				}
				data, err := s.Get(t.Context(), "hint")
				if err != nil {
					return err
				}
				if len(data) != size || bytes.Count(data, data[:1]) != size {
					return fmt.Errorf("read a torn object of %d bytes", len(data))
				}
			}
			return nil
		})
	}
	require.NoError(t, writers.Wait())
}

func rangedReads(t *testing.T, s blob.Store) {
	put(t, s, "digits", "0123456789")
	r, err := s.Open(t.Context(), "digits")
	require.NoError(t, err)
	for _, c := range []struct {
		offset int64
		length int
		want   string
		err    error
	}{{0, 10, "0123456789", nil}, {3, 4, "3456", nil}, {8, 5, "89", io.EOF}, {10, 1, "", io.EOF}, {99, 1, "", io.EOF}, {2, 0, "", nil}} {
		buffer := make([]byte, c.length)
		n, err := r.ReadAt(buffer, c.offset)
		require.Equal(t, c.err, err)
		require.Equal(t, c.want, string(buffer[:n]))
	}
	require.NoError(t, r.Close())
}

func listing(t *testing.T, s blob.Store) {
	require.Empty(t, keys(t, s, "", ""))
	all := []string{"t-1/a", "t.x", "t/_log/1", "t/_log/2", "t/_log/3", "t/part", "t0", "u/a"}
	for _, key := range all {
		put(t, s, key, key)
	}
	require.Equal(t, all, keys(t, s, "", ""))
	require.Equal(t, all[:7], keys(t, s, "t", ""))
	require.Equal(t, all[2:6], keys(t, s, "t/", ""))
	require.Equal(t, all[2:5], keys(t, s, "t/_l", "a"))
	require.Equal(t, all[3:5], keys(t, s, "t/_log/", "t/_log/1"))
	require.Equal(t, all[3:5], keys(t, s, "t/_log/", "t/_log/11"))
	require.Equal(t, all[4:6], keys(t, s, "t/", "t/_log/2"))
	require.Empty(t, keys(t, s, "t/_log/", "t/_log/3"))
	require.Empty(t, keys(t, s, "missing/", ""))
	require.Empty(t, keys(t, s, "t0/", ""))
	objects, err := s.List(t.Context(), "t/part", "")
	require.NoError(t, err)
	require.EqualValues(t, len("t/part"), objects[0].Size)
	require.WithinDuration(t, time.Now(), objects[0].Modified, time.Minute)
}

// manyObjects passes S3's page size for listing and for deleting.
func manyObjects(t *testing.T, s blob.Store) {
	var all []string
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range 1010 {
		key := fmt.Sprintf("many/%04d", i)
		all = append(all, key)
		writers.Go(func() error { return s.Put(t.Context(), key, strings.NewReader("x")) })
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, all, keys(t, s, "many/", ""))
	require.Equal(t, all[3:], keys(t, s, "many/", all[2]))
	require.NoError(t, s.Delete(t.Context(), all[1:]...))
	require.Equal(t, all[:1], keys(t, s, "", ""))
}

func invalidKeys(t *testing.T, s blob.Store) {
	ctx := t.Context()
	for _, key := range []string{"", ".", "..", "../out", "a/../../out", "/out", "a//b", "a/", "a\x00b"} {
		const want = "invalid object key"
		require.ErrorContains(t, s.Put(ctx, key, strings.NewReader("x")), want)
		require.ErrorContains(t, s.Create(ctx, key, strings.NewReader("x")), want)
		require.ErrorContains(t, s.Delete(ctx, key), want)
		_, err := s.Get(ctx, key)
		require.ErrorContains(t, err, want)
		_, err = s.Open(ctx, key)
		require.ErrorContains(t, err, want)
	}
	_, err := s.List(ctx, "../", "")
	require.ErrorContains(t, err, "invalid key prefix")
}

func cancellation(t *testing.T, s blob.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, blob.Commit(ctx, s, "late", []byte("x")), context.Canceled)
	_, err := s.List(ctx, "", "")
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, keys(t, s, "", ""))
}
