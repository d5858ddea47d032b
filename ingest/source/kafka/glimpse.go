package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// glimpseBytes is asked of each partition. A broker sends a larger first batch only for one partition of a request.
const glimpseBytes = 16 << 10

var errUnanswered = errors.New("the broker did not send its records")

// recordKey names an offset of a partition.
type recordKey struct {
	partitionKey
	id     topicID
	offset int64
}

// glimpse is what the headers of the first few batches from an offset say.
type glimpse struct {
	oldest, newest time.Time
	// interval is the time between the last two batches.
	interval    time.Duration
	recordBytes int64
	// markersUntil is set where there are only transaction markers, and is the offset after them.
	markersUntil int64
	// end is where the partition ended.
	end int64
}

// glimpseAll returns the glimpses that known has or that can be fetched while ctx allows.
func (l *Lookout) glimpseAll(ctx context.Context, wanted map[recordKey]partitionLog, known map[recordKey]glimpse) map[recordKey]glimpse {
	found, byBroker := map[recordKey]glimpse{}, map[int32]map[partitionKey]recordKey{}
	for key, log := range wanted {
		if g, seen := known[key]; seen && (g.end == log.end || g.markersUntil == 0 && g.end-key.offset > lastOffsets) {
			found[key] = g
			continue
		}
		if byBroker[log.leader.broker] == nil {
			byBroker[log.leader.broker] = map[partitionKey]recordKey{}
		}
		byBroker[log.leader.broker][key.partitionKey] = key
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for broker, keys := range byBroker {
		asking.Go(func() {
			for before := 0; len(keys) > 0 && len(keys) != before; {
				before = len(keys)
				got := l.fetchGlimpses(ctx, broker, keys)
				mu.Lock()
				for key, g := range got {
					g.end = wanted[key].end
					found[key] = g
					delete(keys, key.partitionKey)
				}
				mu.Unlock()
			}
		})
	}
	asking.Wait()
	return found
}

// fetchGlimpses makes one request. What it leaves out is asked for again.
func (l *Lookout) fetchGlimpses(ctx context.Context, broker int32, keys map[partitionKey]recordKey) map[recordKey]glimpse {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.MaxBytes, request.IsolationLevel = -1, -1, fetchBytesMax, readCommitted
	names, places := map[topicID]string{}, map[string]int{}
	for _, key := range keys {
		if _, listed := places[key.topic]; !listed {
			names[key.id], places[key.topic] = key.topic, len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: key.topic, TopicID: key.id})
		}
		p, t := kmsg.NewFetchRequestTopicPartition(), &request.Topics[places[key.topic]]
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = key.partition, key.offset, glimpseBytes
		t.Partitions = append(t.Partitions, p)
	}
	response, err := request.RequestWith(ctx, l.requests.client.Broker(int(broker)))
	if err != nil {
		return nil
	}
	got := map[recordKey]glimpse{}
	for _, t := range response.Topics {
		if t.Topic == "" {
			t.Topic = names[t.TopicID]
		}
		for _, p := range t.Partitions {
			key, asked := keys[partitionKey{t.Topic, p.Partition}]
			if g, whole := glimpseOf(p.RecordBatches); asked && whole {
				got[key] = g
			}
		}
	}
	return got
}

// glimpseOf reports false unless the data holds a whole batch.
func glimpseOf(data []byte) (g glimpse, whole bool) {
	for len(data) > magicAt && data[magicAt] == 2 {
		size := lengthEnd + int64(binary.BigEndian.Uint32(data[lengthAt:]))
		var b recordBatch
		if size > int64(len(data)) || b.ReadFrom(data[:size]) != nil {
			break
		}
		data, whole = data[size:], true
		if b.Attributes&controlFlag != 0 {
			if g.recordBytes == 0 {
				g.markersUntil = b.FirstOffset + int64(b.LastOffsetDelta) + 1
			}
			continue
		}
		if g.recordBytes == 0 {
			g.oldest, g.recordBytes, g.markersUntil = timeOf(b.millis(new(kmsg.Record))), max(size/int64(max(b.NumRecords, 1)), 1), 0
		}
		if newest := timeOf(b.MaxTimestamp); g.newest.IsZero() {
			g.newest = newest
		} else if newest.After(g.newest) {
			g.newest, g.interval = newest, newest.Sub(g.newest)
		}
	}
	return g, whole
}

func timeOf(millis int64) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}
