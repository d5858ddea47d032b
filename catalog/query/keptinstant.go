package query

import (
	"context"
	"time"

	"tarn/catalog"
	"tarn/storage/table"
)

// How long snapshots are kept from vacuum for a client that may have forgotten them.
const (
	keptIdleMax    = 30 * time.Minute
	implicitAgeMax = time.Hour
	explicitAgeMax = 24 * time.Hour
)

// keptInstant is an instant that outlives statements, and lets go by itself when it is idle or old.
// Only the session's goroutine calls its methods.
type keptInstant struct {
	instant  *catalog.Instant
	deadline time.Time
	// expiry is stopped while a statement reads the snapshots.
	expiry  *time.Timer
	readers int
}

func keepInstant(from *catalog.Catalog, age time.Duration) *keptInstant {
	instant := from.Instant()
	return &keptInstant{instant: instant, deadline: time.Now().Add(age), expiry: time.AfterFunc(keptIdleMax, instant.Release)}
}

// enter holds off the expiry until leave. It reports false if that is too late.
func (k *keptInstant) enter() bool {
	if k.readers == 0 && (!k.expiry.Stop() || time.Now().After(k.deadline)) {
		return false
	}
	k.readers++
	return true
}

func (k *keptInstant) leave() {
	if k.readers--; k.readers == 0 {
		k.expiry.Reset(min(keptIdleMax, time.Until(k.deadline)))
	}
}

// snapshots returns the tables as they were at the instant.
func (k *keptInstant) snapshots(ctx context.Context, defs []catalog.Table) ([]*table.Snapshot, error) {
	snapshots := make([]*table.Snapshot, len(defs))
	for i, def := range defs {
		var err error
		if snapshots[i], err = k.instant.Snapshot(ctx, def); err != nil {
			return nil, err
		}
		if snapshots[i] == nil {
			return nil, newError(codeDefinitionChanged, "Table definition has changed, please retry transaction: %s is newer than its snapshots", def.FullName())
		}
	}
	return snapshots, nil
}

// release does nothing to nil.
func (k *keptInstant) release() {
	if k != nil {
		k.expiry.Stop()
		k.instant.Release()
	}
}
