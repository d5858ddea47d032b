//go:build linux

package main

import (
	"os"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// inputDir returns a folder in memory for what the engines read: the broker's log, and the peers' copies of it.
// A live broker serves recent records from memory, and on disk the figures would follow what the page cache kept.
func inputDir(t harness.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "tarn-bench")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}
