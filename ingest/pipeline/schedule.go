package pipeline

import (
	"container/heap"
	"sync"
	"time"
)

// pool runs tasks in order on up to limit goroutines, which exist only while there is work.
type pool struct {
	limit int

	mu      sync.Mutex
	workers int
	queue   []func()
	running sync.WaitGroup
}

func (p *pool) submit(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, task)
	if p.workers < p.limit {
		p.workers++
		p.running.Go(func() {
			for task := p.next(); task != nil; task = p.next() {
				task()
			}
		})
	}
}

// next retires the calling worker if there is no task.
func (p *pool) next() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 {
		p.workers--
		p.queue = nil
		return nil
	}
	task := p.queue[0]
	p.queue[0], p.queue = nil, p.queue[1:]
	return task
}

// alarm is one entry of a clock, which guards it.
type alarm struct {
	ring  func()
	at    time.Time // zero while not set
	index int
}

// clock rings any number of alarms from one timer.
type clock struct {
	mu     sync.Mutex
	alarms alarmHeap
	timer  *time.Timer
}

// set moves an alarm to a time, or clears it if that is zero.
func (c *clock) set(a *alarm, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.at.Equal(at) {
		return
	}
	if !a.at.IsZero() {
		heap.Remove(&c.alarms, a.index)
	}
	if a.at = at; !at.IsZero() {
		heap.Push(&c.alarms, a)
	}
	c.wind()
}

func (c *clock) wind() {
	if c.timer != nil {
		c.timer.Stop()
	}
	if len(c.alarms) > 0 {
		c.timer = time.AfterFunc(time.Until(c.alarms[0].at), c.ring)
	}
}

func (c *clock) ring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.alarms) > 0 && !c.alarms[0].at.After(time.Now()) {
		a := heap.Pop(&c.alarms).(*alarm)
		a.at = time.Time{}
		a.ring()
	}
	c.wind()
}

type alarmHeap []*alarm

func (h alarmHeap) Len() int           { return len(h) }
func (h alarmHeap) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h alarmHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *alarmHeap) Push(x any) {
	a := x.(*alarm)
	a.index = len(*h)
	*h = append(*h, a)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return a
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
