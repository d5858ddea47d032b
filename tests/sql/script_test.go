package sql_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestScripts runs each testdata/*.txt on a server of its own, over one connection.
//
// Blank lines separate cases, and lines that start with # are comments. A case is a statement that must
// succeed, or a statement, a line "----", and either its header and rows or "error: " and part of its message.
// In what is expected, … matches any text in a line. $BROKER is the broker's address. Other cases are commands:
//
//	!upsert TOPIC KEY ROW
//	!delete TOPIC KEY
//	!produce TOPIC KEY VALUE
//	!restart                    (with the state folder deleted)
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			s := &script{t: t, broker: startBroker(t, nil), server: startServer(t)}
			s.connect()
			cases := regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(string(text), "")
			for c := range strings.SplitSeq(strings.ReplaceAll(cases, "$BROKER", s.broker.address), "\n\n") {
				s.run(strings.TrimSpace(c))
			}
		})
	}
}

type script struct {
	t      *testing.T
	broker *testBroker
	server *testServer
	conn   *sql.Conn
}

func (s *script) connect() {
	conn, err := s.server.db.Conn(s.t.Context())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	s.conn = conn
}

func (s *script) run(c string) {
	if strings.HasPrefix(c, "!") {
		for line := range strings.SplitSeq(c, "\n") {
			s.command(line)
		}
		return
	}
	statement, want, checked := strings.Cut(c, "\n----\n")
	lines, err := queryLines(s.t.Context(), s.conn, statement)
	got := strings.Join(lines, "\n")
	if err != nil {
		got = "error: " + err.Error()
	}
	if message, ok := strings.CutPrefix(want, "error: "); ok {
		want = "error: …" + message + "…"
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$"
	if checked && !regexp.MustCompile(pattern).MatchString(got) || !checked && err != nil {
		s.t.Errorf("%s\n---- expected\n%s\n---- got\n%s", statement, want, got)
	}
}

func (s *script) command(line string) {
	switch words := strings.SplitN(line, " ", 4); words[0] {
	case "!upsert":
		s.broker.upsert(words[1], words[2], words[3])
	case "!delete":
		s.broker.remove(words[1], words[2])
	case "!produce":
		s.broker.produce(words[1], words[2], words[3])
	case "!restart":
		s.server.stop()
		require.NoError(s.t, os.RemoveAll(s.server.config.State))
		s.server.start()
		s.connect()
	default:
		s.t.Fatalf("unknown command %q", line)
	}
}
