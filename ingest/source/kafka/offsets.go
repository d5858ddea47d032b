package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tarn/storage/guard"
)

// The times that ListOffsets gives a special meaning, and its isolation levels.
const (
	atLogEnd   = -1
	atLogStart = -2

	readUncommitted = 0
	readCommitted   = 1
)

// markerWait is how long Ends gives open transactions to end. A producer hears of its
// commit just before the partitions do, and its records must count as held by then.
const markerWait = time.Second

type partitionKey struct {
	topic     string
	partition int32
}

// question asks a partition's leader for the offset at a time, or at the end of an epoch.
type question struct {
	partitionKey
	leader leader
	at     int64
}

type answer struct {
	offset int64
	err    error
}

type answers map[partitionKey]answer

// askLeaders sends each leader its questions, all at once, and has an answer for each of them.
func askLeaders(ctx context.Context, questions []question, ask func(context.Context, int32, []question, answers) error) answers {
	byBroker := map[int32][]question{}
	for _, q := range questions {
		byBroker[q.leader.broker] = append(byBroker[q.leader.broker], q)
	}
	all := make(answers, len(questions))
	var mu sync.Mutex
	var asking sync.WaitGroup
	for broker, questions := range byBroker {
		asking.Go(func() {
			got := make(answers, len(questions))
			var err error = kerr.LeaderNotAvailable
			if broker >= 0 {
				err = askInParts(ctx, questions, func(ctx context.Context, some []question) error { return ask(ctx, broker, some, got) })
			}
			if err == nil {
				err = errors.New("the broker left it out of its answer")
			}
			mu.Lock()
			defer mu.Unlock()
			for _, q := range questions {
				a, answered := got[q.partitionKey]
				if !answered {
					a.err = err
				}
				if a.err != nil {
					a.err = q.fault(a.err)
				}
				all[q.partitionKey] = a
			}
		})
	}
	asking.Wait()
	return all
}

// askInParts keeps each request small enough for its time limit, however many partitions there are.
func askInParts(ctx context.Context, questions []question, ask func(context.Context, []question) error) error {
	const questionsMax = 1000
	for some := range slices.Chunk(questions, questionsMax) {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		err := guard.Contain(func() error { return ask(limited, some) })
		if cancel(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return fmt.Errorf("the broker did not answer within %s", requestTimeout)
		} else if err != nil {
			return err
		}
		guard.Beat(ctx)
	}
	return nil
}

func (k partitionKey) fault(err error) error {
	return fmt.Errorf("reading topic %s partition %d: %w", k.topic, k.partition, err)
}

// byTopic groups a request's partitions under their topics.
func byTopic[P any](questions []question, partition func(question) P) map[string][]P {
	topics := map[string][]P{}
	for _, q := range questions {
		topics[q.topic] = append(topics[q.topic], partition(q))
	}
	return topics
}

// listOffsets finds the offset at each question's time, which is -1 if no record is that late.
func (r *reader) listOffsets(ctx context.Context, questions []question, isolation int8) answers {
	return askLeaders(ctx, questions, func(ctx context.Context, broker int32, questions []question, got answers) error {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		for name, partitions := range byTopic(questions, func(q question) kmsg.ListOffsetsRequestTopicPartition {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch, p.Timestamp = q.partition, q.leader.epoch, q.at
			return p
		}) {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: partitions})
		}
		response, err := request.RequestWith(ctx, r.client.Broker(int(broker)))
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				got[partitionKey{t.Topic, p.Partition}] = answer{p.Offset, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
		return nil
	})
}

// listEpochEnds finds where each question's leader epoch ends, which is -1 if the leader cannot say.
func (r *reader) listEpochEnds(ctx context.Context, questions []question) answers {
	return askLeaders(ctx, questions, func(ctx context.Context, broker int32, questions []question, got answers) error {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for name, partitions := range byTopic(questions, func(q question) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: q.partition, CurrentLeaderEpoch: q.leader.epoch, LeaderEpoch: int32(q.at),
			}
		}) {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: name, Partitions: partitions})
		}
		response, err := request.RequestWith(ctx, r.client.Broker(int(broker)))
		if err != nil {
			return err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				got[partitionKey{t.Topic, p.Partition}] = answer{p.EndOffset, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
		return nil
	})
}

func (r *reader) Ends(ctx context.Context, names []string) (map[string][]byte, error) {
	r.mu.Lock()
	topics := r.topics
	r.mu.Unlock()
	var questions []question
	for _, name := range names {
		if t := topics[name]; t != nil {
			if t.err != nil {
				return nil, fmt.Errorf("topic %s: %w", name, t.err)
			}
			for i, leader := range t.partitions {
				questions = append(questions, question{partitionKey{name, int32(i)}, leader, atLogEnd})
			}
		}
	}
	written := r.listOffsets(ctx, questions, readUncommitted)
	stable, err := r.stableEnds(ctx, questions, written)
	if err != nil {
		return nil, err
	}
	r.recheckBeyond(written)

	ends := make(map[string][]byte, len(names))
	for _, name := range names {
		if t := topics[name]; t != nil {
			end := checkpoint{TopicID: t.id}
			for i := range t.partitions {
				end.Partitions = append(end.Partitions, position{stable[partitionKey{name, int32(i)}], noEpoch})
			}
			ends[name] = end.encode()
		}
	}
	return ends, nil
}

// stableEnds returns how far each partition can be read, up to what was written.
func (r *reader) stableEnds(ctx context.Context, questions []question, written answers) (map[partitionKey]int64, error) {
	for _, a := range written {
		if a.err != nil {
			return nil, a.err
		}
	}
	ends := make(map[partitionKey]int64, len(questions))
	for deadline := time.Now().Add(markerWait); ; {
		stable := r.listOffsets(ctx, questions, readCommitted)
		var open []question
		for _, q := range questions {
			a := stable[q.partitionKey]
			if a.err != nil {
				return nil, a.err
			}
			ends[q.partitionKey] = a.offset
			if a.offset < written[q.partitionKey].offset {
				open = append(open, q)
			}
		}
		if len(open) == 0 || time.Now().After(deadline) || !r.pause(markerWait/20, nil) {
			return ends, nil
		}
		questions = open
	}
}

// recheckBeyond has lanes checked that seem to be past the end, so that they do not
// count as having reached it. Most have only fetched records that came since.
func (r *reader) recheckBeyond(written answers) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, end := range written {
		if s := r.streams[key.topic]; s != nil && s.failure == nil && int(key.partition) < len(s.lanes) {
			if l := s.lanes[key.partition]; l.fetched.Offset > end.offset {
				l.recheck()
			}
		}
	}
}
