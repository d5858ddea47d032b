package kafka

import (
	"cmp"
	"errors"
	"fmt"
)

// findGap describes the first gap in the inspected lanes, if any, and notes where each that has one can go on.
func (s *stream) findGap(inspections []*inspection) error {
	var expired string
	resume := map[int32]int64{}
	for _, in := range inspections {
		where := fmt.Sprintf("gap in topic %s partition %d: ", s.name, in.key.partition)
		if in.at.Offset < in.start {
			resume[in.key.partition] = in.start
			expired = cmp.Or(expired, where+fmt.Sprintf("offsets %d to %d expired before they were read (the log now starts at %d)",
				in.at.Offset, in.start-1, in.start))
		} else if how, from := in.lostTail(); how != "" {
			resume[in.key.partition] = from
			s.lost = cmp.Or(s.lost, where+"the broker lost records: "+how)
		}
	}
	if len(resume) == 0 {
		return nil
	}
	s.resume = resume
	return errors.New(cmp.Or(s.lost, expired))
}

// lostTail says how the log lacks records that were read from it, if it does, and from where it is known to hold only unread ones.
func (in *inspection) lostTail() (how string, from int64) {
	replaced := in.epochEnd >= in.start && in.epochEnd < in.at.Offset
	if from = in.end; replaced {
		from = in.epochEnd
	}
	switch {
	case in.at.Offset > in.end:
		how = fmt.Sprintf("offset %d is past the end of the log, which is %d", in.at.Offset, in.end)
	case replaced:
		how = fmt.Sprintf("offsets %d to %d were replaced after they were read", in.epochEnd, in.at.Offset-1)
	case in.leader.epoch != noEpoch && in.at.Epoch > in.leader.epoch:
		how = fmt.Sprintf("offset %d was read in leader epoch %d, and the log is back at epoch %d", in.at.Offset-1, in.at.Epoch, in.leader.epoch)
	}
	return how, from
}

func (s *stream) Beyond() []byte {
	s.reader.mu.Lock()
	defer s.reader.mu.Unlock()
	beyond := s.checkpoint()
	switch {
	case s.successor != topicID{}:
		beyond.TopicID, beyond.Partitions = s.successor, nil // each then starts at its first offset
	case s.lost == "" && s.resume == nil:
		return nil
	}
	for i := range beyond.Partitions {
		if offset, moved := s.resume[int32(i)]; moved {
			beyond.Partitions[i] = position{offset, noEpoch}
		}
	}
	beyond.Lost, beyond.Resume = "", nil
	return beyond.encode()
}

func (s *stream) Doubt() string {
	s.reader.mu.Lock()
	defer s.reader.mu.Unlock()
	return s.note
}

func (s *stream) Dismiss() {
	s.reader.mu.Lock()
	defer s.reader.mu.Unlock()
	s.note = ""
}
