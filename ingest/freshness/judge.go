package freshness

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"tarn/ingest/alert"
	"tarn/ingest/spec"
)

const (
	// faultGrace is how long a fault may last before its table is stuck, unless its freshness is shorter.
	faultGrace = 30 * time.Second
	// stallMin keeps a table with a very short freshness from being stuck over one slow step.
	stallMin = 10 * time.Second
	// retentionShare is how much of a topic's retention may be used up before a warning.
	retentionShare = 0.75
	// futureMax allows for a column of local times.
	futureMax = 24 * time.Hour
)

// verdict judges one table.
type verdict struct {
	*tableCase
	track *track
	now   time.Time
	// connector is nil unless the table is read from a topic with a prefix.
	connector *connector
	// sourceMovedAt is when any table of a pipeline that reads one log for all of them last moved.
	sourceMovedAt time.Time

	row      Table
	problems *[]alert.Problem
}

func (v *verdict) judge() {
	v.row = Table{
		Database: v.name.Database, Name: v.name.Table, Pipeline: v.pipeline(), Source: v.status.Source,
		Limit: v.expected.Limit(), Rate: v.track.rate, Unread: -1, NewestRow: v.track.changedAt,
	}
	v.row.Lag, v.row.LagKnown = v.track.lag(v.tableCase, v.now)
	if v.progress.Checkpoint != nil {
		v.row.Unread = v.progress.End - v.progress.Read
	} else if v.track.backlog != nil {
		v.row.Unread = v.track.backlog.Records
	}
	var undated error
	if v.expected.Column != "" {
		v.row.NewestRow, undated = v.newest()
	}
	if v.connector != nil {
		v.row.Heartbeat = v.connector.beat.At
	}

	if !v.judgeHalted() && !v.judgeStuck() && !v.judgeLate() && (undated != nil || !v.judgeNewestRow()) {
		v.judgeHealthy()
	}
	if undated != nil {
		v.warn(alert.Check, undated.Error())
	}
	v.warnOfLoss()
	v.warnOfRows()
}

// say adds to the reason, unless it is there already.
func (v *verdict) say(text string) {
	if v.row.Reason == "" {
		v.row.Reason = text
	} else if !strings.Contains(v.row.Reason, text) {
		v.row.Reason += "; " + text
	}
}

func (v *verdict) raise(kind alert.Kind, reason string, doubtful bool) {
	subject := alert.Subject{Pipeline: v.pipeline(), Database: v.name.Database, Table: v.name.Table}
	*v.problems = append(*v.problems, alert.Problem{
		Kind: kind, Member: alert.Member{Subject: subject, State: v.row.State, Reason: reason},
		Scope: v.scope(), To: v.expected.AlertTo, Silent: v.expected.Silent, Doubtful: doubtful,
	})
}

func (v *verdict) warn(kind alert.Kind, reason string) {
	v.say(reason)
	v.raise(kind, reason, false)
}

// find gives the table a state that is alerted on.
func (v *verdict) find(state string, kind alert.Kind, reason string) bool {
	v.row.State = state
	v.warn(kind, reason)
	return true
}

func (v *verdict) judgeHalted() bool {
	switch {
	case v.status.State == spec.Paused:
		v.row.State, v.row.Reason = Paused, "it is paused"
		if v.row.Unread > 0 {
			v.say(fmt.Sprintf("%d records wait", v.row.Unread))
		}
		return true
	case v.status.State == spec.Stopped:
		return v.find(Failed, alert.Failed, cmp.Or(v.status.Reason, v.feeder.LastError))
	case v.feeder == nil && v.stored == nil && v.track.loadFault != nil:
		v.row.LagKnown = false
		return v.find(Failed, alert.Failed, "it cannot be read: "+v.track.loadFault.Error())
	}
	return false
}

func (v *verdict) judgeStuck() bool {
	t, limit := v.track, v.row.Limit
	if lasted := elapsed(t.faultSince, v.now); lasted >= min(limit, faultGrace) {
		return v.find(Stuck, alert.Behind, fmt.Sprintf("it has been retrying for %s: %s", span(lasted), v.fault()))
	}
	if lasted := elapsed(t.committingSince, v.now); lasted >= max(limit, stallMin) {
		v.row.Lag = max(v.row.Lag, lasted)
		return v.find(Stuck, alert.Behind, fmt.Sprintf("a commit to the lake has not ended after %s", span(lasted)))
	}
	// A mart shows no progress until its refresh ends.
	if !t.stalledSince.IsZero() && v.pipeline() != "" && v.row.Lag > limit {
		if lasted := elapsed(later(t.stalledSince, v.sourceMovedAt), v.now); lasted >= max(limit, stallMin) {
			return v.find(Stuck, alert.Behind, fmt.Sprintf("changes are waiting, and none has been applied for %s", span(lasted)))
		}
	}
	if v.connector != nil && v.reading() && !v.waiting() && v.connector.silence() > max(limit, missedBeats*v.connector.beat.Interval) {
		v.row.Lag = elapsed(v.connector.lastSign(), v.now)
		return v.find(Stuck, alert.Behind, fmt.Sprintf(
			"its Debezium connector has sent no heartbeat and no change for %s, so it may be down (if heartbeats were turned off, delete their topic)", span(v.row.Lag)))
	}
	if !t.faultSince.IsZero() {
		v.say("it is retrying: " + v.fault())
	}
	if !t.faultSince.IsZero() || !t.stalledSince.IsZero() || v.connector != nil && v.reading() && v.connector.doubtful() {
		v.raise(alert.Behind, "", true)
	}
	return false
}

func (v *verdict) judgeLate() bool {
	onDemand := v.status.State == spec.Idle && v.progress.Due.IsZero()
	if v.row.Lag <= v.row.Limit || onDemand && v.expected.Freshness == 0 {
		return false
	}
	reason := fmt.Sprintf("it trails its source by %s, and its freshness is %s", span(v.row.Lag), span(v.row.Limit))
	if !v.progress.Due.IsZero() {
		reason = fmt.Sprintf("its run was due %s ago, and its freshness is %s", span(v.row.Lag), span(v.row.Limit))
	}
	v.row.State = Late
	v.say(reason)
	// A table that starts or resumes with a backlog gets its freshness to catch up before anyone is told.
	catchingUp := v.pipeline() != "" && v.progress.Due.IsZero() && v.waiting() && elapsed(v.track.waitingSince, v.now) < v.row.Limit
	v.raise(alert.Behind, reason, catchingUp)
	return true
}

func (v *verdict) judgeNewestRow() bool {
	every, newest := v.expected.Every, v.row.NewestRow
	switch {
	case every == 0:
	case v.stored == nil && v.def.ID != "":
		v.raise(alert.Behind, "", true)
	case newest.IsZero():
		began := v.track.watchedSince
		if v.stored != nil && v.stored.Time.Before(began) {
			began = v.stored.Time
		}
		if elapsed(began, v.now) > every {
			return v.find(Late, alert.Behind, "it has no rows, and one is expected every "+span(every))
		}
	case newest.Sub(v.now) > futureMax:
		v.warn(alert.Check, fmt.Sprintf("its newest row is dated %s, so expect_every cannot tell whether rows still arrive", newest.Format(time.DateTime)))
	case v.now.Sub(newest) > every:
		return v.find(Late, alert.Behind, fmt.Sprintf("its newest row is %s old, and one is expected every %s", span(v.now.Sub(newest)), span(every)))
	}
	return false
}

func (v *verdict) judgeHealthy() {
	changed := !v.track.changedAt.IsZero() && v.now.Sub(v.track.changedAt) <= v.row.Limit
	scheduled := !v.progress.Due.IsZero()
	pending := v.row.Lag > 0 || v.row.Unread > 0 || v.status.Waiting
	if changed || pending && (scheduled || v.reading()) || v.expected.Every > 0 {
		v.row.State = Fresh
	} else {
		v.row.State = Idle
	}
	switch {
	case v.status.State == spec.Idle && !scheduled && v.row.Lag > 0:
		v.say("changes wait, and it runs only when it is called for")
	case v.row.State == Idle && v.kafka() && (v.connector == nil || !v.connector.alive(v.now, v.row.Limit)):
		v.say("nothing shows whether its source is alive: turn on Debezium's heartbeat.interval.ms, or set expect_every")
	}
}

// warnOfLoss speaks of unread records that Kafka is about to delete, or has.
func (v *verdict) warnOfLoss() {
	b := v.track.backlog
	if b == nil {
		if v.track.wantsBacklog {
			v.raise(alert.Retention, "", true)
		}
		return
	}
	age := elapsed(b.Oldest, v.now)
	switch {
	case b.MaxAge > 0 && age.Seconds() >= retentionShare*b.MaxAge.Seconds():
		v.warn(alert.Retention, fmt.Sprintf("its oldest unread record is %s old, and the retention of topic %s is %s", span(age), v.status.Source, span(b.MaxAge)))
	case b.MaxBytes > 0 && float64(b.PartitionBytes) >= retentionShare*float64(b.MaxBytes):
		v.warn(alert.Retention, fmt.Sprintf("about %s wait in one partition, and the retention of topic %s is %s",
			megabytes(b.PartitionBytes), v.status.Source, megabytes(b.MaxBytes)))
	}
	// A table that reads finds its own gap.
	if b.Lost > 0 && (v.status.State == spec.Paused || v.status.State == spec.Idle) {
		v.warn(alert.Gap, fmt.Sprintf("%d records of topic %s were deleted before they were read", b.Lost, v.status.Source))
	}
}

// warnOfRows speaks of rows that may be wrong or missing.
func (v *verdict) warnOfRows() {
	if v.status.State == spec.Held && (v.row.State == Fresh || v.row.State == Idle) {
		v.row.State = Stuck
	}
	// A repair that a person asked for is no news.
	if repair := v.def.Repair; repair.Cause != "" && v.feeder != nil && (repair.Resync == 0 || repair.Held != "") {
		reason := repair.Cause
		if strings.Contains(v.status.Reason, reason) {
			reason = v.status.Reason
		}
		v.warn(alert.Gap, "it may differ from its source: "+reason)
	} else if v.status.State == spec.Repairing {
		v.say("it is being repaired")
	}
	if differs := v.def.Repair.Differs; differs != "" && v.feeder != nil {
		v.warn(alert.Check, differs)
	}
	if v.progress.FailedCheck != "" {
		v.warn(alert.Check, v.progress.FailedCheck)
	}
	if v.row.OpenRejects = v.stored != nil && v.stored.OpenRejects; v.row.OpenRejects {
		v.warn(alert.Rejects, "rejects are open: tarn.rejects lists the records that were not applied")
	} else if v.stored == nil && v.def.ID != "" {
		v.raise(alert.Rejects, "", true)
	}
}
