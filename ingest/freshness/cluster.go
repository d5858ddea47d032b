package freshness

import (
	"context"
	"maps"
	"slices"
	"time"

	"tarn/ingest/source/kafka"
	"tarn/storage/guard"
)

const (
	// missedBeats is how many heartbeats a connector may miss.
	missedBeats = 3

	askTimeout = 20 * time.Second
	// A cluster is asked at an interval within these, and less often by askPerTopic for each backlog.
	askMin, askMax = time.Second, 15 * time.Second
	askPerTopic    = 10 * time.Millisecond
)

// connector is the Debezium connector that writes the topics of one prefix.
type connector struct {
	round int
	// heardAt is when one of its tables last got a record.
	heardAt time.Time
	// beating is set if it has ever sent a heartbeat, as of askedAt.
	beating               bool
	beat                  kafka.Heartbeat
	firstAskedAt, askedAt time.Time
}

func (c *connector) lastSign() time.Time {
	if c.beat.At.IsZero() {
		return later(c.firstAskedAt, c.heardAt)
	}
	return later(c.beat.At, c.heardAt)
}

// silence ends at the last answer, so that a cluster that cannot be asked is not taken for a dead connector.
func (c *connector) silence() time.Duration {
	if !c.beating {
		return 0
	}
	return elapsed(c.lastSign(), c.askedAt)
}

// doubtful reports that the connector may have been silent since before the server started.
func (c *connector) doubtful() bool {
	return c.heardAt.IsZero() && c.beating && c.beat.At.IsZero()
}

func (c *connector) alive(now time.Time, within time.Duration) bool {
	return !c.beat.At.IsZero() || !c.heardAt.IsZero() && now.Sub(c.heardAt) <= within
}

// cluster is one Kafka connection. The monitor's lock guards it, but for lookout, which belongs to whoever set busy.
type cluster struct {
	round      int
	options    map[string]string
	connectors map[string]*connector // by prefix

	// requests and shortest are gathered by each look.
	requests []backlogRequest
	shortest time.Duration

	busy    bool
	askedAt time.Time
	lookout *kafka.Lookout
	// opened holds the options that lookout was made with.
	opened map[string]string
}

type backlogRequest struct {
	track *track
	topic string
	// open is the checkpoint of an open stream, and stored that of the table's last commit.
	open   func() []byte
	stored []byte
}

func (c *cluster) due(now time.Time) bool {
	interval := min(max(c.shortest/4, askMin), askMax)
	if len(c.requests) > 0 {
		interval = askMin + time.Duration(len(c.requests))*askPerTopic
	}
	return !c.busy && len(c.requests)+len(c.connectors) > 0 && now.Sub(c.askedAt) >= interval
}

func (c *cluster) close() {
	if c.lookout != nil {
		c.lookout.Close()
	}
}

// ask starts one round of questions. The caller holds mu.
func (m *Monitor) ask(c *cluster) {
	c.busy = true
	options, requests, prefixes := c.options, c.requests, slices.Collect(maps.Keys(c.connectors))
	m.running.Go(func() {
		err := guard.Contain(func() (err error) {
			if c.lookout == nil || !maps.Equal(c.opened, options) {
				c.close()
				if c.lookout, err = kafka.NewLookout(options); err != nil {
					return err
				}
				c.opened = options
			}
			ctx, cancel := context.WithTimeout(m.ctx, askTimeout)
			defer cancel()
			if err := m.askHeartbeats(ctx, c, prefixes); err != nil {
				m.config.Logger.Debug("heartbeats not read", "error", err)
			}
			return m.askBacklogs(ctx, c, requests)
		})
		if err != nil {
			m.config.Logger.Debug("backlogs not read", "error", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		c.busy, c.askedAt = false, m.config.Now()
	})
}

func (m *Monitor) askHeartbeats(ctx context.Context, c *cluster, prefixes []string) error {
	asked := m.config.Now()
	beats, err := c.lookout.Heartbeats(ctx, prefixes)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, prefix := range prefixes {
		if k := c.connectors[prefix]; k != nil {
			k.beat, k.beating = beats[prefix]
			k.askedAt = asked
			hold(&k.firstAskedAt, k.beating, asked)
		}
	}
	return nil
}

func (m *Monitor) askBacklogs(ctx context.Context, c *cluster, requests []backlogRequest) error {
	// Two pipelines may be at different places in one topic, which takes a question each.
	for len(requests) > 0 {
		checkpoints, tracks := map[string][]byte{}, map[string]*track{}
		var rest []backlogRequest
		for _, r := range requests {
			if tracks[r.topic] != nil {
				rest = append(rest, r)
			} else if checkpoint := m.checkpointOf(r); checkpoint != nil {
				checkpoints[r.topic], tracks[r.topic] = checkpoint, r.track
			}
		}
		backlogs, err := c.lookout.Backlogs(ctx, checkpoints)
		if err != nil {
			return err
		}
		m.mu.Lock()
		for topic, backlog := range backlogs {
			if t := tracks[topic]; t != nil && t.wantsBacklog {
				t.backlog = &backlog
			}
		}
		m.mu.Unlock()
		requests = rest
	}
	return nil
}

func (m *Monitor) checkpointOf(r backlogRequest) []byte {
	if r.open != nil {
		return r.open()
	}
	return m.config.PositionIn(r.stored)
}
