//go:build !linux

package index

import "os"

func prefault([]byte) {}

func reserveBlocks(file *os.File, size int) error { return file.Truncate(int64(size)) }
