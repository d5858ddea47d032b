package index

import (
	"os"

	"golang.org/x/sys/unix"
)

// preferHugePages saves a TLB miss on nearly every lookup, where the kernel allows it.
func preferHugePages(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) }

// reserveBlocks makes a full disk an error now, not a SIGBUS at a later write.
func reserveBlocks(file *os.File, size int) error {
	return unix.Fallocate(int(file.Fd()), 0, 0, int64(size))
}
