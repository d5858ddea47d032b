package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tarn/catalog"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
	"tarn/storage/table"
)

const (
	// publishInterval bounds how often a trickle is published, and backlogInterval how rarely a flood is.
	publishInterval = 5 * time.Millisecond
	backlogInterval = 100 * time.Millisecond
	// pollInterval is how often the source is asked for its position while somebody waits for one.
	pollInterval = 10 * time.Millisecond
	// stopWait is how long a runner that is stopping waits for the end of a transaction.
	stopWait = 2 * time.Second
)

// errEnded ends a session that another should follow at once.
var errEnded = errors.New("the session has ended")

// session follows the slot with one set of tables. One goroutine owns it.
type session struct {
	runner *Runner
	env    *spec.Env
	routes *spec.Routes
	db     *sourcedb.DB
	ctx    context.Context
	// aside is for the copy and the probes, which end with the session.
	aside      context.Context
	endAside   context.CancelFunc
	background sync.WaitGroup

	sender   *sender
	snapshot *snapshot
	stream   *stream
	rounds   *catalog.Rounds
	record   record

	members []*member
	byOID   map[uint32]*member
	// These are withheld: joining have been copied, healing are being repaired after a gap, and healed wait for those.
	joining, healing, healed []*member
	touched, dirty           []*member
	// behind has the ids of the tables whose changes this session passes over for good.
	behind []string

	// position is how far the slot has been read. Nothing is published before floor, as some table has come that far.
	confirmed, position, floor lsn
	last                       transaction
	decoder

	publishedAt, roundAt time.Time
	roundBytes           int
	round                *round
	copying              chan error
	prober
	// ending asks for a last round. fault is the reason, if it is one.
	ending bool
	fault  error
}

func newSession(r *Runner) *session {
	s := &session{runner: r, env: &r.env, routes: r.routes, db: r.db, ctx: r.ctx, byOID: map[uint32]*member{}}
	s.aside, s.endAside = context.WithCancel(r.ctx)
	s.relations, s.builtIn, s.targets = map[uint32]*relation{}, map[columnType]sourcedb.Column{}, map[*goal]lsn{}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restart, r.refresh = false, false
	return s
}

func (s *session) run() error {
	defer s.close()
	err := s.prepare()
	if err == nil {
		s.runner.update(func(r *report) { r.committed, r.applied = s.last.Time, s.last.Time })
		err = s.loop()
	}
	if errors.Is(err, errEnded) {
		return s.fault
	}
	return err
}

func (s *session) close() {
	s.endAside()
	s.background.Wait()
	if s.stream != nil {
		s.stream.close()
	}
	if s.sender != nil {
		s.sender.close()
	}
	if s.snapshot != nil {
		s.snapshot.close()
	}
	if s.rounds != nil {
		s.rounds.Rollback()
	}
}

func (s *session) loop() (err error) {
	var chunks <-chan []byte
	if s.stream != nil {
		chunks = s.stream.chunks
	}
	var giveUp <-chan time.Time
	stopping, alarm := s.runner.stopping.Done(), time.NewTimer(0)
	defer alarm.Stop()
	for err == nil {
		select {
		case chunk, open := <-chunks:
			if open {
				err = s.consume(chunk)
			} else if s.ending, s.fault = true, s.stream.err; s.inTransaction {
				err = errEnded
			}
		case <-alarm.C:
			if s.stream != nil && s.awaitsPosition() {
				s.stream.poke()
			}
		case <-s.runner.wake:
		case found := <-s.probing:
			err = s.endProbe(found)
		case err = <-s.roundEnded():
			err = s.endRound(err)
		case s.fault = <-s.copying:
			s.ending = true
		case <-stopping:
			s.ending, stopping, giveUp = true, nil, time.After(stopWait)
		case <-giveUp:
			err = errEnded
		}
		if s.takeCalls(); err == nil && !s.inTransaction {
			err = s.betweenTransactions()
		}
		alarm.Reset(s.untilAlarm())
	}
	return err
}

func (s *session) untilAlarm() time.Duration {
	switch {
	case len(s.touched) > 0 && !s.inTransaction && s.position >= s.floor:
		return publishInterval
	case s.awaitsPosition():
		return pollInterval
	case s.round == nil && time.Until(s.roundAt) > 0:
		return min(time.Until(s.roundAt), time.Second)
	}
	return time.Second
}

// betweenTransactions does all that needs every table to be at one point of the source.
func (s *session) betweenTransactions() error {
	if s.position < s.floor {
		if s.ending {
			return errEnded
		}
		return nil
	}
	if err := s.takeSurvey(); err != nil {
		return err
	}
	if err := s.reveal(); err != nil {
		return err
	}
	if s.ending {
		return s.lastRound()
	}
	if s.position > s.record.LSN {
		s.roundWithin(s.routes.Defaults.CommitInterval)
	}
	if s.round == nil {
		due := !s.roundAt.IsZero() && !time.Now().Before(s.roundAt) || s.roundBytes >= table.CommitBytes
		if goals := s.reachedGoals(); due || len(goals) > 0 {
			return s.startRound(goals)
		}
	}
	if time.Since(s.publishedAt) < publishInterval {
		return nil
	}
	return s.publish()
}

// reveal shows the tables that have caught up with the others. Those that a gap left behind together come back together.
func (s *session) reveal() error {
	shown := s.joining
	for _, m := range s.joining {
		m.checkpoint.Copy = nil
	}
	s.joining = nil
	for len(s.healing) > 0 && s.copying == nil && !s.env.Healer.Pending(s.healing[0].target.Def()) {
		s.healed, s.healing = append(s.healed, s.healing[0]), s.healing[1:]
	}
	if len(s.healing) == 0 {
		for _, m := range s.healed {
			m.checkpoint.Healing = false
		}
		shown, s.healed = append(shown, s.healed...), nil
	}
	for _, m := range shown {
		if !m.checkpoint.Healing {
			for _, t := range m.writer.Tables() {
				s.rounds.Reveal(t)
			}
		}
		if err := s.touch(m); err != nil {
			return err
		}
		s.roundWithin(0)
	}
	return nil
}

// touch comes before any change to a table, and puts it into the next publication and the next round.
func (s *session) touch(m *member) error {
	if m.touched {
		return nil
	}
	if err := m.open(s.ctx); err != nil {
		return s.blame(m, err)
	}
	for _, w := range m.writer.Writers() {
		if err := s.rounds.Begin(s.ctx, w); err != nil {
			return s.blame(m, err)
		}
	}
	m.touched, s.touched = true, append(s.touched, m)
	if !m.dirty {
		m.dirty, s.dirty = true, append(s.dirty, m)
		s.roundWithin(m.settings.CommitInterval)
	}
	return nil
}

func (s *session) publish() error {
	for _, m := range s.touched {
		m.checkpoint.LSN, m.touched = s.position, false
		if err := s.flush(m); err != nil {
			return err
		}
	}
	s.touched, s.pendingBytes = s.touched[:0], 0
	if err := s.rounds.Publish(); err != nil {
		return err
	}
	s.publishedAt = time.Now()
	s.runner.update(func(r *report) {
		r.applied, r.waiting = s.last.Time, s.position < s.sourceEnd || s.stream != nil && len(s.stream.chunks) > 0
		if len(s.dirty) == 0 && s.round == nil {
			r.failing = false
		}
	})
	return nil
}

// blame turns a table's own fault into its stop. The session ends, as the table may hold part of a transaction.
func (s *session) blame(m *member, err error) error {
	switch {
	case err == nil || errors.Is(err, errEnded):
		return err
	case stops(err):
		s.stopTable(m, err)
		return errEnded
	}
	return fmt.Errorf("table %s: %w", m.name, err)
}

func (s *session) stopTable(m *member, cause error) {
	s.env.Logger.Error("table stopped", "pipeline", s.routes.Def.Name, "table", m.name.String(), "error", cause)
	s.runner.order(m.String(), func(o *order) { o.stop = cause })
}

// mend has a table that may differ from its source made equal to it. Rows with no key cannot be
// matched while they change, so such a table is copied again.
func (s *session) mend(m *member, cause string) error {
	if m.keyless() {
		return s.recopy(m, cause)
	}
	return s.env.Healer.Need(s.ctx, m.target.Def(), cause)
}

// recopy ends the session before any round can pass the cause.
func (s *session) recopy(m *member, cause string) error {
	s.runner.order(m.String(), func(o *order) { o.recopy = cause })
	return errEnded
}

func (s *session) takeRepair(m *member) error {
	if cause := m.writer.TakeRepair(); cause != "" {
		return s.mend(m, cause)
	}
	return nil
}

// reject describes a row that cannot be applied, or fails if its table is to stop at one.
func (s *session) reject(m *member, position, cause string, row []byte) (table.Reject, error) {
	if m.settings.StopOnError {
		return table.Reject{}, stopf("the row at %s cannot be applied, and on_error is stop: %s", position, cause)
	}
	return table.Reject{Pipeline: s.routes.Def.Name, Position: position, Cause: cause, Payload: row}, nil
}

// reportTables shows the tables' roles, and retires the orders that they have carried out.
func (s *session) reportTables() {
	tables := make([]*tableReport, len(s.members))
	for i, m := range s.members {
		if tables[i] = m.describe(); m.role == copying {
			s.runner.order(m.String(), func(o *order) { o.recopy, o.skipGap = "", false })
		}
	}
	s.runner.update(func(r *report) { r.tables = tables })
}
