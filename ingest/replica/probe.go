package replica

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"tarn/ingest/landing"
	"tarn/ingest/sourcedb"
)

const (
	surveyInterval = 5 * time.Second
	// surveyShare keeps the surveys of very many tables to a small part of one of the source's cores.
	surveyShare = 50
)

func untilNextSurvey(began time.Time) time.Duration {
	return min(max(surveyInterval, surveyShare*time.Since(began)), time.Minute)
}

// prober asks the source, beside the stream, for what its log does not tell.
type prober struct {
	probing  chan probe
	surveyAt time.Time
	// surveyed waits for the stream to reach it, so that no row of an earlier shape can follow.
	surveyed  *probe
	sourceEnd lsn
	// targets holds the goals, and the position that each needs once that is known.
	targets map[*goal]lsn
	// outdated says that the set of tables has changed, which waits for the end of a copy.
	outdated bool
}

type probe struct {
	goals   []*goal
	surveys bool
	began   time.Time
	tables  []*sourceTable
	end     lsn
	err     error
}

// takeCalls takes in what callers want, and starts a probe if they or the clock need one.
func (s *session) takeCalls() {
	r := s.runner
	r.mu.Lock()
	goals, restart, refresh := slices.Clone(r.goals), r.restart, r.refresh
	r.refresh = false
	r.mu.Unlock()
	if restart || refresh && slices.ContainsFunc(s.members, (*member).overtaken) || s.routes.Defaults.Once && len(goals) == 0 {
		s.ending = true
	}
	if s.ending {
		return
	}
	maps.DeleteFunc(s.targets, func(g *goal, _ lsn) bool { return !slices.Contains(goals, g) })
	next := probe{began: time.Now(), surveys: time.Now().After(s.surveyAt)}
	for _, g := range goals {
		if _, known := s.targets[g]; known {
			continue
		}
		if err := s.unfed(g); err != nil {
			r.forget(g)
			g.finish(nil, err)
		} else {
			next.goals, next.surveys = append(next.goals, g), next.surveys || g.forAll()
		}
	}
	if s.probing == nil && (next.surveys || len(next.goals) > 0) {
		s.startProbe(next)
	}
}

// overtaken reports whether a change to the catalog has a bearing on the table's role.
func (m *member) overtaken() bool {
	stop, _ := errors.AsType[*landing.StopError](m.stop)
	return m.target.Changed() || stop != nil && stop.Clash
}

func (s *session) startProbe(p probe) {
	for _, g := range p.goals {
		s.targets[g] = 0
	}
	found := make(chan probe, 1)
	s.probing = found
	s.background.Go(func() {
		ctx := s.aside
		p.err = s.db.WithPostgres(ctx, func(conn *pgx.Conn) (err error) {
			if p.surveys {
				if p.tables, err = s.runner.inspect(ctx, conn); err != nil {
					return err
				}
				// This cannot wait for the stream: the updates of a table that has lost its identity are failing.
				if slices.ContainsFunc(p.tables, func(t *sourceTable) bool { return t.unsafe != "" && t.membership != 0 }) {
					if err := unpublish(ctx, conn, s.runner.slot, p.tables); err != nil {
						return err
					}
				}
			}
			p.end, err = logEnd(ctx, conn, len(p.goals) > 0)
			return err
		})
		found <- p
	})
}

func (s *session) endProbe(p probe) error {
	if s.probing = nil; p.err != nil {
		s.ending, s.fault = true, p.err
		return nil
	}
	for _, g := range p.goals {
		s.targets[g] = p.end
	}
	if s.sourceEnd = p.end; p.surveys {
		s.surveyAt = time.Now().Add(untilNextSurvey(p.began))
		// A stream that stays behind would never reach the newest survey.
		if s.surveyed == nil || len(p.goals) > 0 {
			s.surveyed = &p
		}
	}
	if s.stream != nil {
		s.stream.poke()
	}
	s.runner.update(func(r *report) { r.waiting = s.inTransaction || s.stream != nil && len(s.stream.chunks) > 0 })
	return nil
}

// awaitsPosition reports whether something waits for the stream to come further, which a quiet one does only when asked.
func (s *session) awaitsPosition() bool {
	for _, target := range s.targets {
		if s.position < target {
			return s.stream != nil
		}
	}
	return s.position < s.floor
}

// takeSurvey acts on a survey that the stream has reached.
func (s *session) takeSurvey() error {
	p := s.surveyed
	if p == nil || s.position < p.end {
		return nil
	}
	s.surveyed = nil
	same := slices.EqualFunc(p.tables, s.members, func(t *sourceTable, m *member) bool {
		return t.oid == m.oid && t.Name == m.Name && t.membership == m.membership && t.unsafe == m.unsafe && t.denied == m.denied &&
			t.anyKey == m.anyKey && slices.Equal(t.shape.Key, m.shape.Key)
	})
	if !same {
		s.outdated, s.ending = true, s.ending || s.copying == nil
		return nil
	}
	for i, m := range s.members {
		if t := p.tables[i]; m.role == streaming && !t.shape.equal(m.checkpoint.Shape) {
			if err := s.blame(m, s.reshape(m, t)); err != nil {
				return err
			}
		}
	}
	return nil
}

// reshape follows a change to a table's definition, which no row may have shown yet.
func (s *session) reshape(m *member, now *sourceTable) error {
	described, err := m.mirrored(s.ctx, s.db)
	if errors.Is(err, sourcedb.ErrNoTable) {
		return nil // the next survey will not have it
	} else if err != nil {
		return err
	}
	// The stream has not reached the columns that were added after the survey.
	described.Columns = slices.DeleteFunc(described.Columns, func(c sourcedb.Column) bool { return int(c.Number) > len(now.shape.Columns) })
	if err := s.touch(m); err != nil {
		return err
	}
	if err := s.flush(m); err != nil {
		return err
	}
	if err := m.evolve(s.ctx, s.db, described.Columns); err != nil {
		return err
	}
	c := &m.checkpoint
	if cause := now.unloggedChange(c.Shape, c.Filled); cause != "" {
		if err := s.mend(m, cause); err != nil {
			return err
		}
	}
	c.Shape, c.Filled = now.shape, slices.DeleteFunc(c.Filled, func(number int16) bool { return int(number) <= len(now.shape.Columns) })
	return nil
}
