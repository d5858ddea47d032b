package sqlfuncs

import (
	"context"
	"fmt"
	"time"

	"tarn/ingest/jobs"
	"tarn/ingest/spec"
)

const syncReportEvery = time.Second

// reportSync tells a job how far a pipeline has come, until stop. It repeats nothing, since a report counts as progress.
func (f *funcs) reportSync(ctx context.Context, pipeline string) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		ticker := time.NewTicker(syncReportEvery)
		defer ticker.Stop()
		for reported := ""; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			for _, status := range f.Pipelines.Status() {
				if status.Name != pipeline {
					continue
				}
				if progress := describeSync(status); progress != reported {
					reported = progress
					jobs.Report(ctx, progress)
				}
			}
		}
	}()
	return stop
}

func describeSync(status spec.Status) string {
	var behind int
	var oldest time.Time
	for _, t := range status.Tables {
		if !t.Waiting {
			continue
		}
		if behind++; oldest.IsZero() || !t.Applied.IsZero() && t.Applied.Before(oldest) {
			oldest = t.Applied
		}
	}
	progress := fmt.Sprintf("%s, %d of %d tables caught up", status.State, len(status.Tables)-behind, len(status.Tables))
	if oldest.IsZero() {
		return progress
	}
	return progress + ", the last at " + oldest.UTC().Format(time.DateTime)
}
