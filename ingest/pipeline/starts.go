package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"tarn/ingest/spec"
)

// starts remembers in the catalog where start = 'latest' put each stream, since one that
// has had no row has no table to keep a checkpoint. A stream that appeared later has no
// entry and is read whole, as all its records came after the pipeline did.
type starts struct {
	mu     sync.Mutex
	stored storedStarts
}

type storedStarts struct {
	// Selection is the options under which the streams were chosen.
	Selection string                     `json:"selection"`
	Positions map[string]json.RawMessage `json:"positions"`
}

// selection changes when a stream that exists already may come to start at its end.
func selection(r *spec.Routes) string {
	if !r.Any(func(s *spec.Settings) bool { return s.Latest }) {
		return ""
	}
	exceptions := map[string]bool{}
	for name, s := range r.Overrides {
		if s.Latest != r.Defaults.Latest {
			exceptions[name] = s.Latest
		}
	}
	return fmt.Sprint(r.Def.Connection, r.Include, r.Exclude, r.Defaults.Latest, exceptions)
}

// loadStarts reads the remembered starts, and adds those of streams that are newly chosen.
func (r *runner) loadStarts(ctx context.Context, chosen map[string]bool) error {
	r.starts.mu.Lock()
	defer r.starts.mu.Unlock()
	var old storedStarts
	if text := r.catalog.PipelineState(r.def.Name); len(text) > 0 {
		if err := json.Unmarshal(text, &old); err != nil {
			return fmt.Errorf("reading the pipeline's starting positions: %w", err)
		}
	}
	next := storedStarts{Selection: selection(r.routes()), Positions: map[string]json.RawMessage{}}
	if old.Selection == next.Selection {
		r.starts.stored = old
		return nil
	}
	var missing []string
	for name := range chosen {
		if _, s := r.routes().Route(name); !s.Latest {
			continue
		}
		if position := old.Positions[name]; position != nil {
			next.Positions[name] = position
		} else {
			missing = append(missing, name)
		}
	}
	return r.storeEnds(ctx, next, missing)
}

// startChange is what becomes of a stream's remembered start when it is next opened.
type startChange int

const (
	startKept   startChange = iota
	startAtEnd              // its table was dropped
	startAtHead             // the start is gone from the source, and the user has said to go on
)

// startOf returns a stream's remembered start, or nil if it is to be read whole.
func (r *runner) startOf(ctx context.Context, name string, change startChange) ([]byte, error) {
	r.starts.mu.Lock()
	defer r.starts.mu.Unlock()
	if change != startKept {
		next := storedStarts{Selection: r.starts.stored.Selection, Positions: map[string]json.RawMessage{}}
		maps.Copy(next.Positions, r.starts.stored.Positions)
		delete(next.Positions, name)
		var names []string
		if change == startAtEnd {
			names = []string{name}
		}
		if err := r.storeEnds(ctx, next, names); err != nil {
			return nil, err
		}
	}
	return r.starts.stored.Positions[name], nil
}

func (r *runner) storeEnds(ctx context.Context, next storedStarts, names []string) error {
	ends, err := r.source.Ends(ctx, names)
	if err != nil {
		return err
	}
	for name, end := range ends {
		next.Positions[name] = end
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := r.catalog.SetPipelineState(ctx, r.def.Name, text); err != nil {
		return fmt.Errorf("storing the pipeline's starting positions: %w", err)
	}
	r.starts.stored = next
	return nil
}
