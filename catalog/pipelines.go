package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
)

// Pipeline says what to read from a connection, and where it goes.
type Pipeline struct {
	// ID is assigned at creation, and survives replacement.
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Connection string            `json:"connection"`
	Into       string            `json:"into"`
	Options    map[string]string `json:"options,omitempty"`
	Paused     bool              `json:"paused,omitempty"`
	// Tables is keyed by table name, in lower case.
	Tables map[string]PipelineTable `json:"tables,omitempty"`
}

// PipelineTable overrides a pipeline's settings for one of its tables.
type PipelineTable struct {
	Options map[string]string `json:"options,omitempty"`
	Paused  bool              `json:"paused,omitempty"`
}

func (p Pipeline) clone() Pipeline {
	p.Options, p.Tables = maps.Clone(p.Options), maps.Clone(p.Tables)
	for name, t := range p.Tables {
		t.Options = maps.Clone(t.Options)
		p.Tables[name] = t
	}
	return p
}

// Pipeline returns a copy of a pipeline's definition.
func (c *Catalog) Pipeline(name string) (Pipeline, error) {
	p, ok := c.log.state().pipelines[fold(name)]
	if !ok {
		return Pipeline{}, named("pipeline", name, ErrNotFound)
	}
	return p.clone(), nil
}

// Pipelines returns copies of all pipelines, sorted by name.
func (c *Catalog) Pipelines() []Pipeline {
	pipelines := inKeyOrder(c.log.state().pipelines)
	for i, p := range pipelines {
		pipelines[i] = p.clone()
	}
	return pipelines
}

// PutPipeline creates a pipeline, or replaces one and keeps its ID and the spelling of its name.
func (c *Catalog) PutPipeline(ctx context.Context, p Pipeline) error {
	if err := checkName("pipeline", p.Name); err != nil {
		return err
	}
	p = p.clone()
	return c.log.update(ctx, func(s *state) ([]change, error) {
		connection, ok := s.connections[fold(p.Connection)]
		if !ok {
			return nil, named("connection", p.Connection, ErrNotFound)
		}
		p.ID, p.Connection = newID(), connection.Name
		if old, ok := s.pipelines[fold(p.Name)]; ok {
			p.ID, p.Name = old.ID, old.Name
		}
		return []change{put(kindPipeline, fold(p.Name), p)}, nil
	})
}

// DropPipeline removes a pipeline. Its tables stay, and still name it as the last to feed them.
func (c *Catalog) DropPipeline(ctx context.Context, name string) error {
	var id string
	err := c.log.update(ctx, func(s *state) ([]change, error) {
		p, ok := s.pipelines[fold(name)]
		if !ok {
			return nil, named("pipeline", name, ErrNotFound)
		}
		id = p.ID
		return []change{remove(kindPipeline, fold(name)), remove(kindProgress, fold(name))}, nil
	})
	if err == nil {
		c.dropRounds(ctx, id)
	}
	return err
}

// PipelineState returns what SetPipelineState last stored, or nil. It is read-only.
func (c *Catalog) PipelineState(name string) []byte {
	return c.log.state().entries[entryID{kindProgress, fold(name)}]
}

// SetPipelineState stores JSON that belongs to a pipeline and to none of its tables.
// It outlives changes to the definition, and goes when the pipeline is dropped.
func (c *Catalog) SetPipelineState(ctx context.Context, name string, progress []byte) error {
	if !json.Valid(progress) {
		return fmt.Errorf("the state of pipeline %q is not JSON", name)
	}
	stored := put(kindProgress, fold(name), json.RawMessage(progress))
	return c.log.update(ctx, func(s *state) ([]change, error) {
		if _, ok := s.pipelines[fold(name)]; !ok {
			return nil, named("pipeline", name, ErrNotFound)
		}
		return []change{stored}, nil
	})
}
