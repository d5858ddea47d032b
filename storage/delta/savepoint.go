package delta

import (
	"context"
	"fmt"
	"strings"
	"time"

	"tarn/storage/blob"
)

const (
	savepointFolder = "_tarn/savepoints/"
	savepointFormat = savepointFolder + "daily-%020d-%d.parquet"
)

// savepoint is a version kept, in the checkpoint format, after the log has dropped it.
type savepoint struct {
	version int64
	// superseded is when the next version was committed, in epoch milliseconds.
	superseded int64
}

func (s savepoint) path() string { return fmt.Sprintf(savepointFormat, s.version, s.superseded) }

func (s savepoint) day() int64 { return s.superseded / (24 * time.Hour).Milliseconds() }

// savepointsIn returns the daily savepoints among listed objects, oldest first.
func savepointsIn(objects []blob.Object) (found []savepoint) {
	for _, object := range objects {
		if !strings.HasPrefix(object.Key, savepointFolder) {
			continue
		}
		var s savepoint
		if _, err := fmt.Sscanf(object.Key, savepointFormat, &s.version, &s.superseded); err == nil && s.path() == object.Key {
			found = append(found, s)
		}
	}
	return found
}

func (l *Log) readSavepoint(ctx context.Context, s savepoint) (*State, error) {
	r, err := l.readCheckpoint(ctx, s.path(), s.version)
	if err != nil {
		return nil, err
	}
	return r.finish(l.now())
}

// atSavepoint returns a version from before the oldest one in the log.
func (l *Log) atSavepoint(ctx context.Context, version, oldest int64) (*State, error) {
	objects, err := l.list(ctx, savepointFolder, "")
	if err != nil {
		return nil, err
	}
	before, after := int64(-1), oldest
	for _, s := range savepointsIn(objects) {
		switch {
		case s.version == version:
			return l.readSavepoint(ctx, s)
		case s.version < version:
			before = s.version
		default:
			after = min(after, s.version)
		}
	}
	if before < 0 {
		return nil, fmt.Errorf("version %d is %w: the nearest kept is %d", version, ErrGone, after)
	}
	return nil, fmt.Errorf("version %d is %w: the nearest kept are %d and %d", version, ErrGone, before, after)
}
