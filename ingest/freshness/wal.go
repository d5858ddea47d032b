package freshness

import (
	"cmp"
	"time"
)

const (
	// A slot is warned of when its low point has risen by walGrowthMin, and has then not fallen for this many windows.
	walWindows   = 3
	walGrowthMin = 64 << 20
	// walWindowMin holds for a slot that is being read: Postgres frees its WAL in steps that can be this far apart.
	walWindowMin = time.Minute
)

// walTrend follows the WAL that a slot retains. A healthy one rises and falls, so only each window's low point counts.
type walTrend struct {
	// base is what was retained when the present rise began, and floor the low point of its last window.
	began       time.Time
	base, floor int64
	// windows counts those since it rose by walGrowthMin, and first is the low point of the first of them.
	windows int
	first   int64

	opened time.Time
	low    int64
	// fallen is set once the slot has been seen to let go of WAL.
	fallen bool
}

func (w *walTrend) observe(now time.Time, retained int64, window time.Duration) {
	if w.began.IsZero() || retained < w.floor {
		*w = walTrend{began: now, base: retained, floor: retained, opened: now, low: retained, fallen: !w.began.IsZero()}
	}
	if w.low = min(w.low, retained); now.Sub(w.opened) >= window {
		if w.floor, w.opened, w.low = w.low, now, retained; w.floor-w.base >= walGrowthMin {
			w.first, w.windows = cmp.Or(w.first, w.floor), w.windows+1
		}
	}
}

// growing asks more of a slot that is being read, which settles at a higher level when its database gets busier.
func (w *walTrend) growing(read bool) bool {
	return w.windows >= walWindows && (!read || w.floor-w.first >= walGrowthMin)
}

// doubtful reports a slot that may have been growing before the server started.
func (w *walTrend) doubtful() bool { return !w.fallen && (w.began.IsZero() || w.floor >= walGrowthMin) }
