//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/tests/harness"
)

func TestBlobContractOnSeaweedFS(t *testing.T) {
	s3 := harness.StartS3(t)
	for _, setting := range s3.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	blobtest.Contract(t, func(t *testing.T) blob.Store {
		store, err := blob.Open(t.Context(), s3.Lake().URL)
		require.NoError(t, err)
		return store
	})
}
