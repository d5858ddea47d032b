package blob

import (
	"context"
	"time"
)

// OpenS3 opens "bucket/prefix" with a stall timeout that a test can wait for.
func OpenS3(ctx context.Context, location string, stall time.Duration) (Store, error) {
	return openS3(ctx, location, stall)
}
