package mart

import (
	"fmt"
	"runtime"
	"time"

	"tarn/catalog/plan/refresh"
)

const (
	// costedRows is the size of the inputs below which any method is quick, and the choice goes by shape alone.
	costedRows = 100_000
	// changeCost is about what it takes to read and weigh one changed row.
	changeCost = 400 * time.Nanosecond
	// A subquery's table is searched up to searches times: before, after, and for the outer rows that changed.
	// searchCost is about what one core takes for each row that it has to read.
	searches   = 3
	searchCost = 40 * time.Nanosecond
	// slowMargin keeps a moment's load on the machine from deciding against a mart that is quick either way.
	slowMargin = 20 * time.Millisecond
	// An incremental refresh that was slower than a rebuild is followed by firstRest rebuilds. Each further one
	// in a row doubles that, up to lastRest.
	firstRest = 4
	lastRest  = 64
	// smallerBy is how much smaller a change must be than the one that was slow, to be followed during a rest.
	smallerBy = 8
)

// pace is what a mart has learnt from timing its refreshes.
type pace struct {
	// rest is how many rebuilds follow the last slow refresh, and left how many of them are to come.
	rest, left int
	// changed is the size of the change that was slow.
	changed int64
}

// learn takes the time of an incremental refresh, and of the last rebuild.
func (p *pace) learn(changed int64, took, rebuild time.Duration) {
	switch {
	case took > rebuild+rebuild/10+slowMargin:
		p.rest = min(max(2*p.rest, firstRest), lastRest)
		p.left, p.changed = p.rest, changed
	case p.left == 0:
		*p = pace{}
	}
}

// rests reports whether a change is to be met with a rebuild, and counts that.
func (p *pace) rests(changed int64) bool {
	if p.left == 0 || changed*smallerBy <= p.changed {
		return false
	}
	p.left--
	return true
}

func (r *refresher) noteSpeed(result Result, took time.Duration) {
	if result.Method == Incremental && r.rowsIn(r.query.Scans) >= costedRows {
		r.update(r.node, func(s *state) { s.pace.learn(r.changed, took, r.was.Rebuild) })
	}
}

// checkSize refuses changes that are too many to be worth reading.
func (r *refresher) checkSize() error {
	total := r.rowsIn(r.query.Scans)
	if total >= costedRows && (r.changed > total/4 || r.changed > total/100 && time.Duration(r.changed)*changeCost > r.was.Rebuild/2) {
		return refresh.Refusal(fmt.Sprintf("%d rows were added or removed, so a rebuild costs less", r.changed))
	}
	return nil
}

// checkSearch refuses to follow subqueries whose keys lie all over their tables, where reading is most of a rebuild.
func (r *refresher) checkSearch(rows int64) error {
	r.searched += searches * rows
	took := time.Duration(r.searched) * searchCost / time.Duration(runtime.GOMAXPROCS(0))
	if total := r.rowsIn(r.query.Scans); total >= costedRows && r.searched > total && took > r.was.Rebuild {
		return refresh.Refusal("the changes lie all over the table of a subquery, so a rebuild costs less")
	}
	return nil
}

// checkPace refuses changes like those that were slower to follow than to rebuild from.
func (r *refresher) checkPace() (err error) {
	r.update(r.node, func(s *state) {
		if s.pace.rests(r.changed) {
			err = refresh.Refusal("its last incremental refresh took longer than a rebuild")
		}
	})
	return err
}
