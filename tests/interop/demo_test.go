//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// TestInstalledDemo follows a new user: install, start the demo in an empty folder, and ask it something.
func TestInstalledDemo(t *testing.T) {
	prefix, home := t.TempDir(), t.TempDir()
	harness.Output(t, harness.Command("make", "-C", harness.Checkout(), "install", "PREFIX="+prefix))
	tarn := func(args ...string) *exec.Cmd {
		cmd := harness.Command(filepath.Join(prefix, "bin", "tarn"), args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "TMPDIR=" + home}
		return cmd
	}

	began := time.Now()
	demo := harness.Start(t, "demo", tarn("demo", "--mysql", "127.0.0.1:0", "--http", "127.0.0.1:0"))
	demo.Await(t, "the demo to say how to connect", func() error {
		if printed := demo.Log(t); !strings.Contains(printed, " sql") {
			return fmt.Errorf("it has printed %q", printed)
		}
		return nil
	})
	for _, table := range []string{"customers", "events", "markets", "bets", "payments"} {
		answer := harness.Output(t, tarn("sql", "-e", "SELECT IF(COUNT(*) > 0, 'filled', 'empty') AS state FROM raw."+table))
		require.Contains(t, string(answer), "filled", table)
	}
	require.Less(t, time.Since(began), 20*time.Second)
	require.True(t, demo.Signal(syscall.SIGINT).Success())
}
