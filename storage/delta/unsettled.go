package delta

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// stagedLife is how long a DV file waits for its commit before it counts as abandoned.
	stagedLife = 24 * time.Hour
	// attemptLife is far longer than a store can take to act on a request.
	attemptLife = time.Hour
	// attemptsKept bounds memory while a store is down. Older requests are long over.
	attemptsKept = 16
)

// unsettled is what no version names yet but one still may, so Vacuum must
// leave it: DV files that wait for their commit, and commits whose outcome is
// unknown. A commit's outcome is known once its version has any owner.
type unsettled struct {
	mu       sync.Mutex
	staged   map[string]time.Time
	attempts []attempt
}

type attempt struct {
	state *State
	at    time.Time
}

func (u *unsettled) stage(path string, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.staged == nil {
		u.staged = map[string]time.Time{}
	}
	u.staged[path] = now
}

func (u *unsettled) unstage(path string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.staged, path)
}

func (u *unsettled) attempt(s *State, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attempts = append(u.attempts, attempt{s, now})
	u.attempts = slices.Delete(u.attempts, 0, max(0, len(u.attempts)-attemptsKept))
}

func (u *unsettled) settle(version int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attempts = slices.DeleteFunc(u.attempts, func(a attempt) bool { return a.state.Version <= version })
}

// paths returns what must stay for now.
func (u *unsettled) paths(now time.Time, named func(map[string]string) []string) []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.staged, func(_ string, at time.Time) bool { return now.Sub(at) >= stagedLife })
	u.attempts = slices.DeleteFunc(u.attempts, func(a attempt) bool { return now.Sub(a.at) >= attemptLife })
	paths := slices.Collect(maps.Keys(u.staged))
	for _, a := range u.attempts {
		paths = append(paths, a.state.paths(named)...)
	}
	return paths
}
