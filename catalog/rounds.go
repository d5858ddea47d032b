package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tarn/storage/blob"
	"tarn/storage/table"
)

const (
	roundsFolder = "_tarn/rounds/"
	roundFormat  = 1
)

// roundRecord says that every table of a pipeline has committed its part of a round.
type roundRecord struct {
	Format int             `json:"format"`
	Round  int64           `json:"round"`
	Time   time.Time       `json:"time"`
	Source json.RawMessage `json:"source"`
}

// Rounds is the group of a pipeline whose tables change in step, and its record in the lake.
type Rounds struct {
	*table.Group
	catalog *Catalog
	key     string

	mu     sync.Mutex
	source []byte
}

func roundKey(pipelineID string) string { return roundsFolder + pipelineID + ".json" }

// Rounds returns the process's one copy of a pipeline's rounds, reading their record the first time.
func (c *Catalog) Rounds(ctx context.Context, pipelineID string) (*Rounds, error) {
	c.mu.Lock()
	known := c.rounds[pipelineID]
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}
	record, err := c.readRound(ctx, roundKey(pipelineID))
	if err != nil {
		return nil, fmt.Errorf("read the record of rounds %s: %w", c.store.URL(roundKey(pipelineID)), err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rounds[pipelineID] == nil {
		c.rounds[pipelineID] = &Rounds{Group: c.env.NewGroup(pipelineID, record.Round), catalog: c, key: roundKey(pipelineID), source: record.Source}
	}
	return c.rounds[pipelineID], nil
}

func (c *Catalog) readRound(ctx context.Context, key string) (record roundRecord, err error) {
	data, err := c.store.Get(ctx, key)
	if errors.Is(err, blob.ErrNotFound) {
		return record, nil
	} else if err != nil {
		return record, err
	}
	if err = json.Unmarshal(data, &record); err == nil && record.Format > roundFormat {
		err = fmt.Errorf("it has format %d, which needs a newer tarn", record.Format)
	}
	return record, err
}

// Source returns what the last record holds for the source, or nil. It is read-only.
func (r *Rounds) Source() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source
}

// Record stores that a round is committed, with JSON that says where it leaves the source.
func (r *Rounds) Record(ctx context.Context, round int64, source []byte) error {
	data, err := json.Marshal(roundRecord{Format: roundFormat, Round: round, Time: r.catalog.config.Now().UTC(), Source: source})
	if err != nil {
		return err
	}
	if err := r.catalog.store.Put(ctx, r.key, bytes.NewReader(data)); err != nil {
		return fmt.Errorf("record a round: %w", err)
	}
	r.SetRecorded(round)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.source = source
	return nil
}

// admit makes a table that has just been read from the lake show no more than its pipeline has recorded.
func (c *Catalog) admit(ctx context.Context, opened *table.Table) error {
	id, _ := opened.Committed().Round()
	if id == "" || !slices.ContainsFunc(c.Pipelines(), func(p Pipeline) bool { return p.ID == id }) {
		return nil
	}
	rounds, err := c.Rounds(ctx, id)
	if err != nil || rounds.Source() == nil {
		return err
	}
	return rounds.Admit(ctx, opened)
}

// dropRounds shows a dropped pipeline's tables as they are.
func (c *Catalog) dropRounds(ctx context.Context, pipelineID string) {
	c.mu.Lock()
	rounds := c.rounds[pipelineID]
	delete(c.rounds, pipelineID)
	c.mu.Unlock()
	if rounds != nil {
		rounds.Close()
	}
	if err := c.store.Delete(ctx, roundKey(pipelineID)); err != nil {
		c.config.Logger.Warn("a dropped pipeline's record of rounds stays in the lake", "error", err)
	}
}
