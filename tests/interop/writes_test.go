//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
	"tarn/tests/transcript"
)

// tests/sql holds tarn to these answers.
func TestRecordedWritesAreMySQLs(t *testing.T) {
	conn, err := harness.StartMySQL(t).DB.Conn(t.Context())
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	files, _ := filepath.Glob("../sql/testdata/writes/*.txt")
	require.NotEmpty(t, files)
	for _, file := range files {
		_, err := conn.ExecContext(t.Context(), "SET GLOBAL local_infile = 1, innodb_flush_log_at_trx_commit = 0; DROP DATABASE IF EXISTS writes; CREATE DATABASE writes; USE writes")
		require.NoError(t, err)
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		got, err := transcript.Replay(t.Context(), conn, string(want))
		require.NoError(t, err)
		require.Equal(t, string(want), got, file)
	}
}
