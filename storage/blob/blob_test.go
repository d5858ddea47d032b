package blob_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
)

func open(t *testing.T, location string) blob.Store {
	t.Helper()
	s, err := blob.Open(t.Context(), location)
	require.NoError(t, err)
	return s
}

func names(t *testing.T, folder string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestDiskContract(t *testing.T) {
	blobtest.Contract(t, func(t *testing.T) blob.Store { return open(t, filepath.Join(t.TempDir(), "new", "lake")) })
}

func TestMemoryContract(t *testing.T) {
	blobtest.Contract(t, func(*testing.T) blob.Store { return blobtest.NewMemory(time.Now) })
}

func TestInvalidLocations(t *testing.T) {
	for _, location := range []string{"", "gs://bucket", "s3://", "s3://bucket/a/../b", "s3://user:secret@bucket"} {
		_, err := blob.Open(t.Context(), location)
		require.ErrorContains(t, err, "s3://bucket/prefix")
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestCrashedWritersFilesNeverShowAndAreSwept(t *testing.T) {
	folder := t.TempDir()
	files, err := blob.NewFiles(open(t, folder), "", 0)
	require.NoError(t, err)
	temp := filepath.Join(folder, ".tarn-tmp")
	crashed, err := files.Create("t/crashed")
	require.NoError(t, err)
	defer crashed.Abort()
	longAgo := time.Now().Add(-2 * time.Hour)
	require.NoError(t, os.Chtimes(filepath.Join(temp, names(t, temp)[0]), longAgo, longAgo))
	running, err := files.Create("t/running")
	require.NoError(t, err)

	restarted := open(t, folder)
	objects, err := restarted.List(t.Context(), "", "")
	require.NoError(t, err)
	require.Empty(t, objects)
	require.Len(t, names(t, temp), 1)
	_, err = restarted.Get(t.Context(), ".tarn-tmp/"+names(t, temp)[0])
	require.ErrorContains(t, err, "invalid object key")
	_, err = running.Finish(t.Context())
	require.NoError(t, err)
	require.ErrorIs(t, restarted.Create(t.Context(), "t/running", strings.NewReader("x")), blob.ErrExists)
	require.Empty(t, names(t, temp))
}

func TestEmptyFoldersGoWithoutFailingWriters(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder)
	var writers errgroup.Group
	for _, key := range []string{"db/t/a", "db/t/b", "db/t/log/c"} {
		writers.Go(func() (err error) {
			for range 50 {
				err = errors.Join(err, s.Create(t.Context(), key, strings.NewReader("x")), s.Delete(t.Context(), key))
			}
			return err
		})
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, []string{".tarn-tmp"}, names(t, folder))
}

func TestCommitSettlesUnknownOutcomes(t *testing.T) {
	const none, before, after = blobtest.None, blobtest.FailBefore, blobtest.FailAfter
	for name, c := range map[string]struct {
		existing string
		faults   []blobtest.Fault // of each operation in turn
		want     error
	}{
		"request lost":              {"", []blobtest.Fault{before}, nil},
		"reply lost":                {"", []blobtest.Fault{after}, nil},
		"reply and first read lost": {"", []blobtest.Fault{after, before}, nil},
		"refusal lost":              {"theirs", []blobtest.Fault{after}, blob.ErrExists},
		"store down":                {"", []blobtest.Fault{after, before, before, before, before, before}, blobtest.ErrInjected},
		"owner unreadable":          {"mine", []blobtest.Fault{none, before, none, before, none, before}, blobtest.ErrInjected},
	} {
		t.Run(name, func(t *testing.T) {
			s := blobtest.NewMemory(time.Now)
			if c.existing != "" {
				require.NoError(t, s.Put(t.Context(), "log", strings.NewReader(c.existing)))
			}
			err := blob.Commit(t.Context(), blobtest.Faulty(s, func(string, string) (fault blobtest.Fault) {
				if len(c.faults) > 0 {
					fault, c.faults = c.faults[0], c.faults[1:]
				}
				return fault
			}), "log", []byte("mine"))
			require.ErrorIs(t, err, c.want)
			require.Equal(t, c.want == blob.ErrExists, errors.Is(err, blob.ErrExists))
			stored, err := s.Get(t.Context(), "log")
			require.NoError(t, err)
			require.Equal(t, c.existing != "theirs", string(stored) == "mine")
		})
	}
}
