package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{"4GB": 4 << 30, "1.5 gib": 3 << 29, "512m": 512 << 20, "1000": 1000} {
		var size Size
		require.NoError(t, size.UnmarshalText([]byte(text)))
		require.Equal(t, want, size)
	}
	for _, text := range []string{"", "GB", "-1GB", "0", "4XB", "1e3", "1.2.3", "99999999TB"} {
		require.ErrorContains(t, new(Size).UnmarshalText([]byte(text)), "is not a size")
	}
}
