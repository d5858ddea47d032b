package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/jobs"
	"tarn/storage/guard"
)

func (d *diary) task(r *jobs.Runner, pool *jobs.Pool, name string, takes time.Duration) *jobs.Task {
	job := d.job(name, "", takes, succeed)
	return r.NewTask(context.Background(), pool, func(ctx context.Context) { _, _ = job.Run(ctx) })
}

func TestATaskRunsOnceForAllWakesAndNeverBesideItself(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d := newDiary()
		task := d.task(r, r.BriefPool("p", 4), "a", time.Second)
		task.WakeIn(time.Hour)
		task.Wake()
		task.Wake()
		task.Wake()
		require.Equal(t, []string{"a@0s", "a@1s"}, d.after(2*time.Hour))
		require.Empty(t, r.History())
	})
}

func TestEachPoolHasItsOwnWorkersAndCanBeResized(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d := newDiary()
		for _, name := range []string{"a", "b", "c"} {
			job := d.job(name, "run", time.Minute, succeed)
			job.Pool = r.Pool("narrow", 1)
			r.Schedule(job, time.Now())
			time.Sleep(time.Second)
		}
		d.task(r, r.Pool("other", 1), "other", 0).Wake()
		time.Sleep(time.Second)
		r.Pool("narrow", 2)
		require.Equal(t, []string{"a@0s", "other@3s", "b@4s", "c@1m0s"}, d.after(time.Hour))
	})
}

func TestATaskWithALeadPassesThoseThatWait(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d, pool := newDiary(), r.BriefPool("p", 1)
		d.task(r, pool, "running", time.Second).Wake()
		d.task(r, pool, "busy", time.Second).Wake()
		d.task(r, pool, "quiet", time.Second).WakeIn(-time.Second)
		require.Equal(t, []string{"running@0s", "quiet@1s", "busy@2s"}, d.after(time.Hour))
	})
}

func TestHungTasksGiveUpTheirWorkersEvenIfTheyNeverReturn(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d, pool, never := newDiary(), r.BriefPool("p", 2), make(chan struct{})
		defer close(never)
		var hung *jobs.Task
		for range 2 {
			hung = r.NewTask(t.Context(), pool, func(context.Context) { <-never })
			hung.Wake()
		}
		d.task(r, pool, "healthy", 0).Wake()
		require.Equal(t, []string{"healthy@3s"}, d.after(time.Minute))
		require.NoError(t, hung.Stalled())
		d.after(2 * time.Second)
		require.EqualError(t, hung.Stalled(), "made no progress for 1m0s, and was cancelled")
	})
}

func TestAnOverloadedPoolDoesNotGrowWithoutBound(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d, pool := newDiary(), r.BriefPool("p", 16)
		var tasks []*jobs.Task
		for i := range 1000 {
			tasks = append(tasks, d.task(r, pool, fmt.Sprint(i), time.Hour))
			tasks[i].Wake()
		}
		require.Len(t, d.after(50*time.Second), 16+64)
		for _, task := range tasks {
			<-task.Close()
		}
	})
}

func TestWorkThatBeatsIsLeftAlone(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		ended := make(chan error)
		r.NewTask(t.Context(), r.BriefPool("p", 1), func(ctx context.Context) {
			for range 100 {
				time.Sleep(50 * time.Second)
				guard.Beat(ctx)
			}
			ended <- ctx.Err()
		}).Wake()
		require.NoError(t, <-ended)
	})
}

func TestAStalledJobIsRestartedWithMorePatienceUntilItGetsThrough(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d := newDiary()
		r.Schedule(d.job("slow", "heavy", 50*time.Minute, succeed), time.Now())
		require.Len(t, d.after(3*time.Hour), 3)
		var outcomes []string
		for _, record := range r.History() {
			outcomes = append(outcomes, fmt.Sprint(record.State, " ", record.Error))
		}
		require.Equal(t, []string{
			"failed made no progress for 15m0s, and was cancelled: context canceled",
			"failed made no progress for 30m0s, and was cancelled: context canceled",
			"done ",
		}, outcomes)
	})
}

func TestBackoffMaxBoundsTheWait(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		d := newDiary()
		job := d.job("a", "light", 0, func() error { return context.DeadlineExceeded })
		job.BackoffMax = 3 * time.Second
		r.Schedule(job, time.Now())
		require.Equal(t, []string{"a@0s", "a@1s", "a@3s", "a@6s", "a@9s"}, d.after(10*time.Second))
	})
}

func TestTasksOutlastAStopAndSurviveAPanic(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		var runs atomic.Int64
		task := r.NewTask(t.Context(), r.BriefPool("p", 1), func(context.Context) {
			runs.Add(1)
			panic("boom")
		})
		r.Stop()
		for range 2 {
			task.Wake()
			synctest.Wait()
		}
		<-task.Close()
		task.Wake()
		synctest.Wait()
		require.EqualValues(t, 2, runs.Load())
	})
}

func TestACallThatStallsGetsMorePatienceUntilOneSucceeds(t *testing.T) {
	simulate(t, func(t *testing.T, r *jobs.Runner) {
		caller, slow := r.NewCaller(r.BriefPool("p", 1)), newDiary().job("slow", "", 90*time.Second, succeed)
		var stalled []bool
		for range 3 {
			err := caller.Call(t.Context(), func(ctx context.Context) error {
				_, err := slow.Run(ctx)
				return err
			})
			stalled = append(stalled, errors.Is(err, jobs.ErrStalled))
		}
		require.Equal(t, []bool{true, false, true}, stalled)
	})
}
