package index

import (
	"os"

	"golang.org/x/sys/unix"
)

// prefault fills a mapping in one call, with huge pages, which save a TLB miss on nearly
// every lookup. Both are only advice.
func prefault(bytes []byte) {
	_ = unix.Madvise(bytes, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(bytes, unix.MADV_POPULATE_WRITE)
}

// reserveBlocks makes a full disk an error now, not a SIGBUS at a later write.
func reserveBlocks(file *os.File, size int) error {
	return unix.Fallocate(int(file.Fd()), 0, 0, int64(size))
}
