package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	policyConfig    = "cleanup.policy"
	retentionConfig = "delete.retention.ms"
	// lookEvery spaces the checks of a stream that stays behind.
	lookEvery = time.Minute
)

// compaction follows whether a stream is so far behind that compaction may have removed a delete it has not read.
// The broker reports no such thing, and the holes look like any others.
type compaction struct {
	known, compacted bool
	retention        time.Duration // of tombstones

	caughtUp time.Time // no unread record is older
	looked   time.Time
	doubted  bool // since it was last caught up
}

func (c compaction) lapsed(now time.Time) bool {
	return c.compacted && now.Sub(c.caughtUp) > c.retention
}

// overdue notes a stream that is caught up, and reports whether one that is not needs its lanes checked.
func (c *compaction) overdue(s *stream, now time.Time) bool {
	switch {
	case !c.compacted:
	case s.caughtUp():
		c.caughtUp, c.doubted = now, false
	case c.lapsed(now) && now.Sub(c.looked) > lookEvery:
		c.looked = now
		return true
	}
	return false
}

// describeCompaction asks once how each topic is cleaned. One whose settings the user may not see counts as not compacted.
func (r *reader) describeCompaction(inspections []*inspection) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	asking := map[string][]*inspection{}
	for _, in := range inspections {
		if in.err != nil || in.compaction.known {
			continue
		}
		if asking[in.key.topic] == nil {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: in.key.topic, ConfigNames: []string{policyConfig, retentionConfig},
			})
		}
		asking[in.key.topic] = append(asking[in.key.topic], in)
	}
	if len(asking) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, r.client)
	for _, lanes := range asking {
		for _, in := range lanes {
			if in.compaction.known = err == nil; err != nil {
				in.err = in.key.fault(err)
			}
		}
	}
	if err != nil {
		return
	}
	for _, resource := range response.Resources {
		for _, in := range asking[resource.ResourceName] {
			in.compaction.configure(resource.Configs)
		}
	}
}

func (c *compaction) configure(configs []kmsg.DescribeConfigsResponseResourceConfig) {
	c.retention = 24 * time.Hour // Kafka's default
	for _, config := range configs {
		switch {
		case config.Value == nil:
		case config.Name == policyConfig:
			c.compacted = strings.Contains(*config.Value, "compact")
		case config.Name == retentionConfig:
			if ms, err := strconv.ParseInt(*config.Value, 10, 64); err == nil && ms >= 0 {
				c.retention = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
			}
		}
	}
}

// noteCompaction takes in a lane's inspection. Unread offsets before the first young record may have held a tombstone.
func (s *stream) noteCompaction(in *inspection) {
	c := &s.compaction
	c.known, c.compacted, c.retention, c.looked = true, in.compaction.compacted, in.compaction.retention, time.Now()
	if (in.young < 0 || in.young > in.at.Offset) && !c.doubted {
		c.doubted = true
		s.note = fmt.Sprintf("topic %s is compacted, and partition %d went unread from offset %d for longer than its %s (%s), so deletes may be missing",
			s.name, in.key.partition, in.at.Offset, retentionConfig, c.retention)
	}
}
