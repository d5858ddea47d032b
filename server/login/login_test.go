package login_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/server/login"
)

func TestSecretIsGeneratedOncePerLakeForItsOwnerOnly(t *testing.T) {
	folder := login.Folder(filepath.Join(t.TempDir(), "new", "tarn"))
	secrets, errs := make([]string, 8), make([]error, 8)
	var racers sync.WaitGroup
	for i := range secrets {
		racers.Go(func() { secrets[i], _, errs[i] = folder.Secret("one", login.Key) })
	}
	racers.Wait()
	for i := range secrets {
		require.NoError(t, errs[i])
		require.Equal(t, secrets[0], secrets[i])
	}
	info, err := os.Stat(folder.SecretPath("one", login.Key))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	other, created, err := folder.Secret("two", login.Key)
	require.NoError(t, err)
	require.True(t, created)
	require.NotEqual(t, secrets[0], other)

	_, _, err = login.Folder("").Secret("one", login.Key)
	require.ErrorContains(t, err, "no configuration folder")
}

func TestRunningPrefersRealServersAndIgnoresDeadOnes(t *testing.T) {
	folder := login.Folder(t.TempDir())
	announce := func(address string, demo bool, started int64) *login.Announcement {
		a, err := folder.Announce(login.Login{Address: address, Demo: demo, Started: time.Unix(started, 0)})
		require.NoError(t, err)
		t.Cleanup(a.Withdraw)
		return a
	}
	running := func() (addresses []string) {
		logins, err := folder.Running()
		require.NoError(t, err)
		for _, l := range logins {
			addresses = append(addresses, l.Address)
		}
		return addresses
	}
	require.Empty(t, running())
	announce("old", false, 1)
	latest := announce("new", false, 2)
	announce("demo", true, 3)
	killed := filepath.Join(string(folder), "running", "killed.json")
	require.NoError(t, os.WriteFile(killed, []byte(`{"address":"killed"}`), 0o600))
	require.Equal(t, []string{"new", "old", "demo"}, running())
	require.NoFileExists(t, killed)
	latest.Withdraw()
	require.Equal(t, []string{"old", "demo"}, running())
}
