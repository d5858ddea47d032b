package landing

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"tarn/storage/batch"
)

// Layers commit one by one, so a crash leaves them at different points of one sequence of steps. Each
// stores the source's checkpoint and the step's number. Reading resumes from the lowest step, and a
// layer that was further on skips changes up to the places that it had reached.

// stateMember opens a checkpoint that has this package's state beside the source's members.
const stateMember = `{"landing":`

// streamState describes the stream as of a checkpoint. It is the same in all layers that are at one step.
type streamState struct {
	Step uint64 `json:"step,omitempty"`
	// Marks holds each lane's last place.
	Marks places `json:"marks,omitempty"`
	// Deleted holds, for each lane whose last change was a delete with a position, a hash of its key.
	Deleted map[uint16]uint64 `json:"deleted,omitempty"`
}

// layerState is what one layer remembers for itself.
type layerState struct {
	// Ahead holds the places beyond the checkpoint that the layer has already.
	Ahead places `json:"ahead,omitempty"`
	// Newest is the latest source time of its changes. A later change is new, whatever its place.
	Newest int64 `json:"newest,omitempty"`
	// Truncated is the order of the last truncate.
	Truncated batch.Order `json:"truncated,omitempty"`

	// The target's: the ids of the tables that are in step with it, and the rules that shaped its rows.
	Layers    []string `json:"layers,omitempty"`
	Deletes   Deletes  `json:"deletes,omitempty"`
	Transform uint64   `json:"transform,omitempty,string"`
	// Source is the source's schema, where a transform makes the table's another.
	Source json.RawMessage `json:"source,omitempty"`

	// History's: how many states have ended, and whether it has yet to be compared with the target.
	Ended     int64 `json:"ended,omitempty"`
	Unaligned bool  `json:"unaligned,omitempty"`

	// Replayed holds hashes of the rejects that bronze has taken and the target may not have retired.
	Replayed []uint64 `json:"replayed,omitempty"`
}

type storedState struct {
	Role role `json:"role,omitempty"`
	streamState
	layerState
}

// splitCheckpoint returns the source's own checkpoint, and the state that was stored with it.
func splitCheckpoint(stored []byte) (checkpoint []byte, state storedState, err error) {
	rest, found := bytes.CutPrefix(stored, []byte(stateMember))
	if !found {
		return stored, state, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(rest))
	if err := decoder.Decode(&state); err != nil {
		return nil, state, stopf("its checkpoint cannot be read: %w", err)
	}
	if members, found := bytes.CutPrefix(rest[decoder.InputOffset():], []byte(",")); found {
		checkpoint = append([]byte("{"), members...)
	}
	return checkpoint, state, nil
}

func joinCheckpoint(checkpoint []byte, state *storedState) ([]byte, error) {
	text, err := json.Marshal(state)
	switch {
	case err != nil:
		return nil, err
	case len(checkpoint) == 0:
		return slices.Concat([]byte(stateMember), text, []byte("}")), nil
	case !bytes.HasPrefix(checkpoint, []byte(`{"`)):
		return nil, errors.New("a checkpoint must be a JSON object with members")
	}
	return slices.Concat([]byte(stateMember), text, []byte(","), checkpoint[1:]), nil
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Offset, other.Offset), cmp.Compare(p.Index, other.Index))
}

// places holds at most one place for each lane, in the order of the lanes.
type places []Place

func (ps places) search(lane uint16) (int, bool) {
	return slices.BinarySearchFunc(ps, lane, func(p Place, lane uint16) int { return cmp.Compare(p.Lane, lane) })
}

func (ps *places) set(p Place) {
	if at, found := ps.search(p.Lane); found {
		(*ps)[at] = p
	} else {
		*ps = slices.Insert(*ps, at, p)
	}
}

// cover reports whether a place is at or before that of its lane.
func (ps places) cover(p Place) bool {
	at, found := ps.search(p.Lane)
	return found && p.compare(ps[at]) <= 0
}

// raise moves each lane's place on to the other's, where that is further.
func (ps *places) raise(other places) {
	for _, p := range other {
		if !ps.cover(p) {
			ps.set(p)
		}
	}
}
