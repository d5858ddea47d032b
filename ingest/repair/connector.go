package repair

import (
	"context"
	"time"

	"tarn/ingest/jobs"
)

// connectorPoll is how often the source and the broker are asked how far a connector has come.
const connectorPoll = 500 * time.Millisecond

// Heartbeat is a connector's last. At is zero if it sends none, and Interval if that is not known.
type Heartbeat struct {
	At       time.Time
	Interval time.Duration
}

// awaitConnector waits for signs that a connector has dealt with all that the source had logged by the
// time read: a later change, or else that it has taken in the log and then sent a heartbeat.
// It returns what stands still, if something does.
func (p *pass) awaitConnector(ctx context.Context, read int64) (stalled string, err error) {
	jobs.Report(ctx, "waiting for the connector to catch up")
	first, err := p.db.Followers(ctx)
	if err != nil {
		return "", err
	}
	log := first
	passed, err := p.whileMoving(ctx, read, p.Stall, func() (done, moved bool, err error) {
		before := log.Reached
		log, err = p.db.Followers(ctx)
		return log.Reached >= first.End, log.Reached > before, err
	})
	if err != nil || !passed {
		return log.Slowest + " has not read the source's log to its end", err
	}
	var last Heartbeat
	if p.Heartbeat != nil && p.watch.SourceMillis() <= read {
		if last, err = p.Heartbeat(ctx); err != nil {
			return "", err
		}
	}
	if last.At.IsZero() {
		p.unproven = p.unproven || p.watch.SourceMillis() <= read
		return "", nil
	}
	passed, err = p.whileMoving(ctx, read, p.Stall+last.Interval, func() (done, moved bool, err error) {
		beat, err := p.Heartbeat(ctx)
		return beat.At.After(last.At), false, err
	})
	if err != nil || !passed {
		return "the connector's heartbeats have stopped (if they were turned off, delete their topic)", err
	}
	return "", nil
}

// awaitQuiet gives a connector time to relay what it has taken in.
func (p *pass) awaitQuiet(ctx context.Context, read int64) error {
	_, err := p.whileMoving(ctx, read, p.Settle, func() (done, moved bool, err error) { return false, false, nil })
	return err
}

// whileMoving waits until look is done, or the stream has a change from after the time read.
// It gives up once neither has moved for as long as patience.
func (p *pass) whileMoving(ctx context.Context, read int64, patience time.Duration, look func() (done, moved bool, err error)) (passed bool, err error) {
	for reached, since := p.watch.SourceMillis(), time.Now(); reached <= read; {
		done, moved, err := look()
		if err != nil || done {
			return done, err
		}
		if now := p.watch.SourceMillis(); moved || now > reached {
			reached, since = now, time.Now()
		} else if time.Since(since) >= patience {
			return false, nil
		}
		select {
		case <-time.After(min(connectorPoll, p.Settle)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}
