//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// peerJob is the input of peers.py. Peers read the messages from local files, which spares them a Kafka client.
type peerJob struct {
	Columns  []column `json:"columns"`
	Schemas  bool     `json:"schemas"`
	Snapshot string   `json:"snapshot"`
	Chunks   []string `json:"chunks"`
	Interval float64  `json:"interval"`
	Check    string   `json:"check"`
	answer   answer
}

type peerResult struct {
	Paced  peerPhase `json:"paced"` // committing once per interval
	Rest   peerPhase `json:"rest"`  // whatever input was then left, in one commit
	Answer []string  `json:"answer"`
}

type peerPhase struct {
	Events  int     `json:"events"`
	Commits int     `json:"commits"`
	Seconds float64 `json:"seconds"`
}

func (p peerPhase) rate() float64 { return float64(p.Events) / p.Seconds }

func newPeerJob(t harness.T, o options) peerJob {
	log.Print("writing the peers' input")
	dir, g, e := t.TempDir(), newGenerator(o), newEncoder(o)
	job := peerJob{Columns: e.columns, Schemas: o.schemas, Snapshot: filepath.Join(dir, "snapshot.parquet"),
		Interval: commitInterval.Seconds(), Check: answerQuery(e.columns, "bets")}
	writeParquet(t, job.Snapshot, e.columns, g.snapshot())
	chunk := min(100_000, o.events/4)
	for done := 0; done < o.events; done += chunk {
		path := filepath.Join(dir, fmt.Sprintf("%d.jsonl", done))
		writeJSONLines(t, path, e, g.changes(min(chunk, o.events-done)))
		job.Chunks = append(job.Chunks, path)
	}
	job.answer = answerOf(e.columns, g.table())
	return job
}

func (job peerJob) run(t harness.T, peer string) peerResult {
	log.Print("running ", peer)
	input, err := json.Marshal(job)
	require.NoError(t, err)
	syscall.Sync()
	cmd := harness.Python(t, "tests/bench/peers.py", peer, t.TempDir())
	cmd.Stdin = bytes.NewReader(input)
	var result peerResult
	require.NoError(t, json.Unmarshal(harness.Output(t, cmd), &result))
	job.answer.check(t, peer, result.Answer)
	return result
}
