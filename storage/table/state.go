package table

import (
	"encoding/json"
	"fmt"
)

// The Delta domains in which a commit carries what Delta has no action for.
const (
	checkpointDomain = "tarn.checkpoint"
	orderDomain      = "tarn.order"
	ledgersDomain    = "tarn.ledgers"
	roundsDomain     = "tarn.rounds"
)

// restore sets the writer's state from a commit's domains.
func (w *Writer) restore(domains map[string]string) (ledgerRuns, error) {
	if checkpoint := domains[checkpointDomain]; checkpoint != "" {
		w.checkpoint = []byte(checkpoint)
	}
	if err := decodeDomain(domains, orderDomain, &w.order); err != nil {
		return nil, err
	}
	return runsOf(domains)
}

func runsOf(domains map[string]string) (runs ledgerRuns, err error) {
	err = decodeDomain(domains, ledgersDomain, &runs)
	return runs, err
}

func decodeDomain(domains map[string]string, name string, into any) error {
	if domains[name] == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(domains[name]), into); err != nil {
		return fmt.Errorf("the log's domain %s is damaged: %w", name, err)
	}
	return nil
}

// encodeDomain returns a domain's text, which is empty if there is nothing to keep.
func encodeDomain(value any) string {
	text, _ := json.Marshal(value) // these types always marshal
	if string(text) == "{}" || string(text) == "null" {
		return ""
	}
	return string(text)
}
