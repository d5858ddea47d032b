package server

import (
	"math"

	"golang.org/x/sys/unix"
)

func memoryLimits() (machine, container int64, err error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), math.MaxInt64, err
}
