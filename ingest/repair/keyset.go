package repair

import (
	"sync"

	"tarn/storage/batch"
	"tarn/storage/index"
	"tarn/storage/table"
)

// keySet holds encoded keys under the memory budget. Only among may be called from several goroutines at once.
type keySet struct {
	*index.Index
	mu sync.Mutex
}

func (r *run) newKeySet() *keySet { return &keySet{Index: index.New(r.Budget, r.SpillDir)} }

func (s *keySet) add(key []byte) error {
	_, _, err := s.Put(key, 0)
	return err
}

func (s *keySet) has(key []byte) bool {
	if s.Len() == 0 {
		return false
	}
	_, found := s.Get(key)
	return found
}

// addNew adds the keys of rows, and returns the first row of each that the set lacked.
func (s *keySet) addNew(rows *batch.Batch) (added []uint32, err error) {
	var key []byte
	for row := range rows.Len() {
		if key = table.AppendIdentity(key[:0], rows, row); s.has(key) {
			continue
		}
		if err := s.add(key); err != nil {
			return nil, err
		}
		added = append(added, uint32(row))
	}
	return added, nil
}

// among returns those of some rows whose keys are in the set.
func (s *keySet) among(rows *batch.Batch, which []uint32) (found []uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var key []byte
	for _, row := range which {
		if key = table.AppendIdentity(key[:0], rows, int(row)); s.has(key) {
			found = append(found, row)
		}
	}
	return found
}
