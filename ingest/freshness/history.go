package freshness

import (
	"slices"
	"time"
)

const (
	pointsMax  = 360
	pointEvery = 5 * time.Second
	historyAge = 24 * time.Hour
)

// Point is a table's highest lag and mean rate from the point before it until At.
type Point struct {
	At               time.Time
	LagSeconds, Rate float64
}

type point struct {
	at        int64 // Unix seconds
	lag, rate float32
}

// history holds points that grow coarser with age. That of a still table has two.
type history []point

func (h *history) add(now time.Time, lag time.Duration, rate float64) {
	next, points := point{now.Unix(), float32(lag.Seconds()), float32(rate)}, *h
	if n := len(points); n >= 2 {
		before, last := points[n-2], points[n-1]
		if last.lag == next.lag && last.rate == next.rate || last.at-before.at < int64(pointEvery.Seconds()) {
			points[n-1] = merge(before.at, last, next)
			return
		}
	}
	if len(points) == pointsMax {
		points = points.thinned(next.at)
	}
	*h = append(points, next)
}

// merge joins two neighbours, of which the first began at from.
func merge(from int64, a, b point) point {
	share := float32(a.at-from) / float32(max(b.at-from, 1))
	return point{b.at, max(a.lag, b.lag), b.rate + (a.rate-b.rate)*share}
}

// thinned makes room by merging the points that are short for their age, and dropping those that are too old.
func (h history) thinned(now int64) history {
	h = h.since(now)
	for resolution := int64(64); len(h) > pointsMax*7/8; resolution /= 2 {
		kept := h[:2]
		for _, p := range h[2:] {
			if from := kept[len(kept)-2].at; (p.at-from)*resolution <= now-p.at {
				kept[len(kept)-1] = merge(from, kept[len(kept)-1], p)
			} else {
				kept = append(kept, p)
			}
		}
		h = kept
	}
	return h
}

// since drops, in place, what ended over historyAge ago. The first point only marks a start.
func (h history) since(now int64) history {
	oldest := now - int64(historyAge.Seconds())
	for len(h) > 1 && h[1].at <= oldest {
		h = slices.Delete(h, 0, 1)
	}
	if len(h) > 0 {
		h[0].at = max(h[0].at, oldest)
	}
	return h
}

func (h history) points(now time.Time) (points []Point) {
	for _, p := range slices.Clone(h).since(now.Unix()) {
		points = append(points, Point{time.Unix(p.at, 0).UTC(), float64(p.lag), float64(p.rate)})
	}
	return points
}
