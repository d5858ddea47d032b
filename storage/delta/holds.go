package delta

import (
	"slices"
	"sync"
)

// holds are the past versions that are being read, which Vacuum must leave.
type holds struct {
	mu   sync.Mutex
	open []*hold
	// floor is the oldest version that the last Vacuum chose to keep in the log.
	floor int64
	// A hold that ends while Vacuum runs lasts until that run does: the run may
	// have read the log before the holder's commit named the held files again.
	vacuuming bool
}

// hold keeps a version, and so every later one, in the log. For a savepoint it keeps paths.
type hold struct {
	version  int64
	paths    []string
	released bool
}

// take starts a hold. It comes too late for a version below oldest, as that is afterwards.
func (h *holds) take(taken *hold) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open = append(h.open, taken)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		taken.released = true
		h.sweep()
	}
}

func (h *holds) oldest() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.floor
}

func (h *holds) sweep() {
	if !h.vacuuming {
		h.open = slices.DeleteFunc(h.open, func(held *hold) bool { return held.released })
	}
}

func (h *holds) setVacuuming(running bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.vacuuming = running
	h.sweep()
}

// raiseFloor returns the oldest version to keep: wanted, or a held one from oldest up.
func (h *holds) raiseFloor(oldest, wanted int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.floor = wanted
	for _, held := range h.open {
		if held.version >= oldest {
			h.floor = min(h.floor, held.version)
		}
	}
	return h.floor
}

func (h *holds) paths() (paths []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, held := range h.open {
		paths = append(paths, held.paths...)
	}
	return paths
}
