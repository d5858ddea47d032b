package sql_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/transcript"
)

// writer returns a connection whose current database is new.
func (s *testServer) writer() *sql.Conn {
	conn, err := s.db.Conn(s.t.Context())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, err = transcript.Replay(s.t.Context(), conn, "CREATE DATABASE writes\nUSE writes\n")
	require.NoError(s.t, err)
	return conn
}

// The answers in testdata/writes are MySQL 8.4's, which `make interop` checks. Those in its folder own are tarn's alone.
func TestWritesAnswerAsRecorded(t *testing.T) {
	shared, _ := filepath.Glob("testdata/writes/*.txt")
	own, _ := filepath.Glob("testdata/writes/own/*.txt")
	require.NotEmpty(t, shared)
	for _, file := range append(shared, own...) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			got, err := transcript.Replay(t.Context(), startServer(t).writer(), string(want))
			require.NoError(t, err)
			require.Equal(t, string(want), got)
		})
	}
}
