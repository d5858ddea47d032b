package pipeline

import (
	"cmp"
	"runtime"
	"time"

	"tarn/ingest/jobs"
	"tarn/ingest/source"
)

const (
	// There are more workers than cores, since a turn may wait for the lake.
	workersMin = 16

	// A table whose size is auto is medium from mediumRate records a second, and large from largeRate.
	mediumRate, largeRate = 100, 5000
	rateWindow            = 10 * time.Second

	// smallLead is how far a small table goes ahead of the others that wait for a worker.
	smallLead = 10 * time.Second
	// aheadMax bounds the chunks being decoded for one table, whose applying is serial.
	aheadMax = 6
)

// crew is the workers that a table takes its turns and makes its commits on.
type crew struct{ turns, commits *jobs.Pool }

// group is the workers of the tables that name it. Each kind of work has its own, as one waits for another.
type group struct {
	crew
	polls, runs *jobs.Pool
}

func defaultWorkers() int { return max(workersMin, 2*runtime.GOMAXPROCS(0)) }

func newCrew(runner *jobs.Runner, name string, workers int) crew {
	return crew{turns: runner.BriefPool("turns of "+name, workers), commits: runner.BriefPool("commits of "+name, workers)}
}

// staffGroups gives each group the lowest concurrency that any of its tables asks for.
func (m *Manager) staffGroups(pipelines map[string]*managed) {
	asked := map[string]int{}
	for _, p := range pipelines {
		if p.routes == nil {
			continue
		}
		for _, s := range p.routes.All() {
			if lowest := asked[s.Group]; lowest == 0 || s.Concurrency > 0 && s.Concurrency < lowest {
				asked[s.Group] = s.Concurrency
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, concurrency := range asked {
		workers, label := cmp.Or(concurrency, defaultWorkers()), "group "+name
		m.groups[name] = group{
			crew: newCrew(m.jobs, label, workers), polls: m.jobs.Pool("polls of "+label, workers), runs: m.jobs.Pool("runs of "+label, workers),
		}
	}
}

func (m *Manager) group(name string) group {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.groups[name]
}

// rate is the size that a table's records call for. It rises as soon as enough have come, and falls when a window ends.
type rate struct {
	began   time.Time
	records int
	last    source.Size // of the window before
}

func sizeAt(records int, over time.Duration) source.Size {
	switch perSecond := float64(records) / over.Seconds(); {
	case perSecond >= largeRate:
		return source.Large
	case perSecond >= mediumRate:
		return source.Medium
	}
	return source.Small
}

func (r *rate) size(now time.Time) source.Size {
	if lasted := now.Sub(r.began); lasted >= rateWindow {
		*r = rate{began: now, last: sizeAt(r.records, lasted)}
	}
	return max(r.last, sizeAt(r.records, rateWindow))
}

// resize gives the table the size that it now needs. One in trouble is small, so that it holds little while it waits.
func (f *feed) resize() {
	size := cmp.Or(f.settings.Size, f.rate.size(time.Now()))
	if f.fault != nil {
		size = source.Small
	}
	if stream, is := f.stream.(source.Resizable); is && size != f.size {
		stream.Resize(size)
	}
	f.size = size
}

// resizeAt returns when the table may have become smaller, or zero.
func (f *feed) resizeAt() (at time.Time) {
	if f.settings.Size == 0 && f.size > source.Small {
		at = f.rate.began.Add(rateWindow)
	}
	return at
}

// chunksAhead returns how many of the table's chunks may be decoded at once.
func (f *feed) chunksAhead() int {
	switch f.size {
	case source.Large:
		return min(runtime.GOMAXPROCS(0)+1, aheadMax)
	case source.Medium:
		return 2
	}
	return 1
}

// changeCrew keeps a table that has failed off its group's workers, until it has got further.
func (f *feed) changeCrew() {
	next := f.group.crew
	if f.fault != nil {
		next = f.runner.manager.recovery
	}
	if next != f.crew {
		f.crew = next
		f.turns.Move(next.turns)
		f.commits.Move(next.commits)
	}
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// due reports whether a time is set and has come.
func due(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
