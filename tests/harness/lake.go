//go:build linux

package harness

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
)

// Lake is a place for tables, with access to its files that does not go through tarn.
type Lake struct {
	URL string
	s3  *S3 // nil on disk
}

const bucketURL = "s3://" + Bucket + "/"

// DiskLake returns an empty lake in a temporary folder.
func DiskLake(t T) Lake { return Lake{URL: filepath.Join(t.TempDir(), "lake")} }

// Lake returns an empty lake under a new prefix of Bucket.
func (s *S3) Lake() Lake { return Lake{URL: bucketURL + rand.Text(), s3: s} }

// env returns a child's whole environment: nothing of the user's own settings or credentials is passed on.
func (l Lake) env(home string) []string {
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, "config")}
	if l.s3 != nil {
		env = append(env, l.s3.Env()...)
	}
	return env
}

// Sizes returns the size of every file under a location in the lake, by relative path.
func (l Lake) Sizes(t T, location string) map[string]int64 {
	t.Helper()
	if l.s3 != nil {
		return l.s3.sizes(t, strings.TrimPrefix(location, bucketURL)+"/")
	}
	sizes := map[string]int64{}
	require.NoError(t, fs.WalkDir(os.DirFS(location), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a running server's temporary file
		}
		if err == nil {
			sizes[path] = info.Size()
		}
		return err
	}))
	return sizes
}

// Copy copies the files under a location, which must be at rest, into a temporary folder.
func (l Lake) Copy(t T, location string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "copy")
	if l.s3 == nil {
		require.NoError(t, os.CopyFS(dir, os.DirFS(location)))
		return dir
	}
	for path := range l.Sizes(t, location) {
		data, err := l.s3.read(strings.TrimPrefix(location, bucketURL) + "/" + path)
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		writeFile(t, dir, path, string(data))
	}
	return dir
}
