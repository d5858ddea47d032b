package jobs

import (
	"container/heap"
	"context"
	"time"
)

// entry is a key that waits, runs, or both. It is in its queue exactly when it is not running.
type entry struct {
	job      Job
	queue    *queue
	position int // in the queue, or -1

	wanted bool // a run is asked for, at due
	due    time.Time
	cancel context.CancelFunc // set while it runs

	failures int // in a row
	retryAt  time.Time
}

// queue is a heap of one kind's waiting entries, the earliest first.
type queue struct {
	waiting          []*entry
	running, workers int
}

// place adds an entry, or moves one whose due time has changed.
func (q *queue) place(e *entry) {
	if e.position < 0 {
		heap.Push(q, e)
	} else {
		heap.Fix(q, e.position)
	}
}

func (q *queue) Len() int           { return len(q.waiting) }
func (q *queue) Less(i, j int) bool { return q.waiting[i].due.Before(q.waiting[j].due) }

func (q *queue) Swap(i, j int) {
	q.waiting[i], q.waiting[j] = q.waiting[j], q.waiting[i]
	q.waiting[i].position, q.waiting[j].position = i, j
}

func (q *queue) Push(value any) {
	e := value.(*entry)
	e.position = len(q.waiting)
	q.waiting = append(q.waiting, e)
}

func (q *queue) Pop() any {
	last := len(q.waiting) - 1
	e := q.waiting[last]
	q.waiting[last], q.waiting = nil, q.waiting[:last]
	e.position = -1
	return e
}
