package freshness

import (
	"slices"
	"time"

	"tarn/ingest/source/kafka"
	"tarn/ingest/spec"
)

// marksMax bounds the marks of a table that stays behind.
const marksMax = 64

// track is what is remembered of one table from look to look.
type track struct {
	id    string
	round int // the last look that found it
	// watchedSince is when the first look did.
	watchedSince time.Time

	// These are as the last look saw them.
	changes, read, version int64
	applied                time.Time
	reason                 string

	changedAt time.Time
	// Each of these is zero unless its condition holds now.
	waitingSince, stalledSince, faultSince, committingSince time.Time

	// marks say when the source was seen to hold records that are not applied yet, oldest first.
	marks []mark
	// anchored is set once all that waited when the watch began has been applied. Lag then needs no source's clock.
	anchored bool
	// backlog is the lookout's last answer, while there is a use for one.
	backlog      *kafka.Backlog
	wantsBacklog bool

	loadFault  error
	loadFailed time.Time

	sampledAt      time.Time
	sampledChanges int64
	rate           float64
	history        history
}

type mark struct {
	at  time.Time
	end int64
}

// hold keeps a time at which a condition began to hold.
func hold(since *time.Time, holds bool, now time.Time) {
	switch {
	case !holds:
		*since = time.Time{}
	case since.IsZero():
		*since = now
	}
}

// elapsed is zero for a time that is zero or has not come.
func elapsed(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return max(now.Sub(since), 0)
}

// follow takes in how far a table has come, and reports whether that is further than before.
func (t *track) follow(c *tableCase, now time.Time) (moved bool) {
	status, progress := c.status, c.progress
	moved = c.changes != t.changes || progress.Read > t.read && t.read > 0 || !status.Applied.Equal(t.applied) ||
		status.State == spec.Running && status.Reason != t.reason // a copy counts its rows there
	if c.changes != t.changes {
		t.changedAt = now
	} else if t.changedAt.IsZero() && c.stored != nil && c.stored.Rows > 0 {
		t.changedAt = c.stored.Time
	}
	waiting, fault := c.waiting(), c.fault()
	// A table that moves on is not held up by a source that cannot list its streams.
	hold(&t.faultSince, fault != "" && (status.State == spec.Retrying || !moved), now)
	hold(&t.waitingSince, waiting, now)
	hold(&t.stalledSince, waiting && !moved, now)
	if c.stored != nil {
		hold(&t.committingSince, progress.Committing && c.stored.Version == t.version, now)
		t.version = c.stored.Version
	}
	t.changes, t.read, t.applied, t.reason = c.changes, progress.Read, status.Applied, status.Reason

	switch {
	case !c.reading():
		t.marks, t.anchored = nil, false
	case !waiting && fault == "":
		t.marks, t.anchored = nil, true
	default:
		t.mark(progress.Read, progress.End, now)
	}
	return moved
}

func (t *track) mark(read, end int64, now time.Time) {
	for len(t.marks) > 0 && t.marks[0].end <= read {
		t.marks, t.anchored = t.marks[1:], true
	}
	if end <= read || len(t.marks) > 0 && t.marks[len(t.marks)-1].end >= end {
		return
	}
	if len(t.marks) == marksMax {
		// The two that are closest become one, which can only overstate the lag.
		gap := func(i int) time.Duration { return t.marks[i+1].at.Sub(t.marks[i-1].at) }
		closest := 1
		for i := 2; i < len(t.marks)-1; i++ {
			if gap(i) < gap(closest) {
				closest = i
			}
		}
		t.marks[closest-1].end = t.marks[closest].end
		t.marks = slices.Delete(t.marks, closest, closest+1)
	}
	t.marks = append(t.marks, mark{now, end})
}

// lag returns how long the oldest change that is not applied has waited, if that can be told.
func (t *track) lag(c *tableCase, now time.Time) (lag time.Duration, known bool) {
	status, progress := c.status, c.progress
	switch {
	case !progress.Due.IsZero() && status.State != spec.Paused:
		return elapsed(progress.Due, now), true
	case !progress.Oldest.IsZero():
		return elapsed(progress.Oldest, now), true
	case c.reading():
	case t.backlog != nil:
		return elapsed(t.backlog.Oldest, now), t.backlog.Records == 0 || !t.backlog.Oldest.IsZero()
	default:
		return 0, c.pipeline() == "" && !status.Waiting
	}

	since := t.waitingSince
	switch {
	case len(t.marks) > 0:
		since = t.marks[0].at
	case since.IsZero():
	case c.kafka():
		since = t.stalledSince
	case !status.Applied.IsZero() && (!t.anchored || status.Applied.After(since)):
		since = status.Applied
	}
	lag = max(elapsed(since, now), elapsed(t.faultSince, now))
	if !t.anchored && t.backlog != nil {
		lag = max(lag, elapsed(t.backlog.Oldest, now))
	}
	return lag, true
}

// sample ends an interval of the rate and the history.
func (t *track) sample(now time.Time, lag time.Duration) {
	if seconds := elapsed(t.sampledAt, now).Seconds(); seconds > 0 {
		t.rate = float64(max(t.changes-t.sampledChanges, 0)) / seconds
	}
	t.sampledAt, t.sampledChanges = now, t.changes
	t.history.add(now, lag, t.rate)
}
