package kafka

func (s *stream) Gauge() (read, end int64) {
	s.reader.mu.Lock()
	defer s.reader.mu.Unlock()
	for _, l := range s.lanes {
		read, end = read+l.applied.Offset, end+max(l.end, l.applied.Offset)
	}
	return read, end
}
