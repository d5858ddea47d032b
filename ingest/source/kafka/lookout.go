package kafka

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Lookout asks a cluster about records that are not being read. It has a client of its own,
// so it works for a pipeline that is paused or stuck. It is for one goroutine at a time.
type Lookout struct {
	// requests is a reader that never reads.
	requests *reader
	// backlog and beats remember the batches of the last look of each kind, so that a still partition is fetched once.
	backlog, beats map[recordKey]glimpse
}

// NewLookout returns a lookout without waiting for the cluster.
func NewLookout(options map[string]string) (*Lookout, error) {
	client, err := newClient(options)
	if err != nil {
		return nil, err
	}
	return &Lookout{requests: &reader{client: client}}, nil
}

// Close ends its connections.
func (l *Lookout) Close() { l.requests.client.Close() }

// Backlog is what a topic holds after a checkpoint.
type Backlog struct {
	// Records counts the offsets that wait, and Lost those that were deleted unread.
	Records, Lost int64
	// Oldest is the timestamp of the oldest record that waits, or zero.
	Oldest time.Time
	// PartitionBytes estimates the size of what waits in the partition that has most.
	PartitionBytes int64
	Retention
}

// Retention says when a topic's records are deleted. A limit is zero if there is none, or the user may not see it.
type Retention struct {
	MaxAge   time.Duration
	MaxBytes int64 // of a partition
}

// Backlogs looks past a checkpoint of each topic. A topic that it can say nothing of is left out.
func (l *Lookout) Backlogs(ctx context.Context, checkpoints map[string][]byte) (map[string]Backlog, error) {
	logs, err := l.logs(ctx, slices.Collect(maps.Keys(checkpoints)))
	if err != nil {
		return nil, err
	}
	backlogs, firsts := map[string]Backlog{}, map[recordKey]partitionLog{}
	for name, partitions := range logs {
		at, err := parseCheckpoint(checkpoints[name])
		if err != nil || at.TopicID != (topicID{}) && at.TopicID != partitions[0].id {
			continue
		}
		var b Backlog
		for i, log := range partitions {
			var next int64
			if i < len(at.Partitions) {
				next = at.Partitions[i].Offset
			}
			b.Lost += max(log.start-next, 0)
			if next = max(next, log.start); next < log.end {
				firsts[recordKey{log.partitionKey, log.id, next}] = log
			}
		}
		backlogs[name] = b
	}
	l.backlog = l.glimpseAll(ctx, firsts, l.backlog)
	waiting := map[string]bool{}
	for key, log := range firsts {
		first, b := l.backlog[key], backlogs[key.topic]
		if first.markersUntil >= log.end {
			continue
		}
		b.Records += log.end - key.offset
		b.PartitionBytes = max(b.PartitionBytes, (log.end-key.offset)*first.recordBytes)
		if !first.oldest.IsZero() && (b.Oldest.IsZero() || first.oldest.Before(b.Oldest)) {
			b.Oldest = first.oldest
		}
		backlogs[key.topic], waiting[key.topic] = b, true
	}
	return backlogs, l.addRetention(ctx, slices.Collect(maps.Keys(waiting)), backlogs)
}

// Heartbeat describes the last heartbeats of a Debezium connector.
type Heartbeat struct {
	// At is zero if the topic's retention has deleted them all.
	At time.Time
	// Interval is the time between the last two, or zero.
	Interval time.Duration
}

const (
	heartbeatTopic = "__debezium-heartbeat."
	// lastOffsets holds two heartbeats, even where a transaction's marker follows each.
	lastOffsets = 4
)

// Heartbeats looks for those of the connectors that have the given topic prefixes. One that never sent any is left out.
func (l *Lookout) Heartbeats(ctx context.Context, prefixes []string) (map[string]Heartbeat, error) {
	names := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		names[i] = heartbeatTopic + prefix
	}
	logs, err := l.logs(ctx, names)
	if err != nil {
		return nil, err
	}
	beats, lasts := map[string]Heartbeat{}, map[recordKey]partitionLog{}
	for name, partitions := range logs {
		for _, log := range partitions {
			if log.end > 0 {
				beats[strings.TrimPrefix(name, heartbeatTopic)] = Heartbeat{}
			}
			if log.start < log.end {
				lasts[recordKey{log.partitionKey, log.id, max(log.end-lastOffsets, log.start)}] = log
			}
		}
	}
	l.beats = l.glimpseAll(ctx, lasts, l.beats)
	for key := range lasts {
		prefix := strings.TrimPrefix(key.topic, heartbeatTopic)
		last, seen := l.beats[key]
		if !seen {
			return nil, key.fault(errUnanswered)
		}
		if last.newest.After(beats[prefix].At) {
			beats[prefix] = Heartbeat{last.newest, last.interval}
		}
	}
	return beats, nil
}

// partitionLog is the span of offsets that can be read from a partition.
type partitionLog struct {
	partitionKey
	id         topicID
	leader     leader
	start, end int64
}

// logs describes those of some topics that exist, and whose leaders all answer.
func (l *Lookout) logs(ctx context.Context, names []string) (map[string][]partitionLog, error) {
	if len(names) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, l.requests.client)
	if err != nil {
		return nil, fmt.Errorf("describing Kafka's topics: %w", err)
	}
	logs := map[string][]partitionLog{}
	var starts, ends []question
	for i := range response.Topics {
		name, t := response.Topics[i].Topic, topicOf(&response.Topics[i])
		if name == nil || t.err != nil {
			continue
		}
		for partition, leader := range t.partitions {
			key := partitionKey{*name, int32(partition)}
			logs[*name] = append(logs[*name], partitionLog{partitionKey: key, id: t.id, leader: leader})
			starts, ends = append(starts, question{key, leader, atLogStart}), append(ends, question{key, leader, atLogEnd})
		}
	}
	first, last := l.requests.listOffsets(ctx, starts, readCommitted), l.requests.listOffsets(ctx, ends, readCommitted)
	for name, partitions := range logs {
		for i := range partitions {
			start, end := first[partitions[i].partitionKey], last[partitions[i].partitionKey]
			if partitions[i].start, partitions[i].end = start.offset, end.offset; start.err != nil || end.err != nil {
				delete(logs, name)
			}
		}
	}
	return logs, ctx.Err()
}

func (l *Lookout) addRetention(ctx context.Context, names []string, backlogs map[string]Backlog) error {
	const ageConfig, bytesConfig = "retention.ms", "retention.bytes"
	if len(names) == 0 {
		return nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: []string{policyConfig, ageConfig, bytesConfig},
		})
	}
	response, err := request.RequestWith(ctx, l.requests.client)
	if err != nil {
		return fmt.Errorf("describing the retention of Kafka's topics: %w", err)
	}
	for _, resource := range response.Resources {
		values := map[string]string{}
		for _, config := range resource.Configs {
			if config.Value != nil {
				values[config.Name] = *config.Value
			}
		}
		if b, asked := backlogs[resource.ResourceName]; asked && kerr.ErrorForCode(resource.ErrorCode) == nil && values[policyConfig] != "compact" {
			millis, _ := strconv.ParseInt(values[ageConfig], 10, 64)
			bytes, _ := strconv.ParseInt(values[bytesConfig], 10, 64)
			b.MaxAge, b.MaxBytes = time.Duration(min(max(millis, 0), math.MaxInt64/int64(time.Millisecond)))*time.Millisecond, max(bytes, 0)
			backlogs[resource.ResourceName] = b
		}
	}
	return nil
}
