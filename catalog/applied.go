package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

const kindApplied = "applied" // by the object's key

// Applied records that `tarn apply` created an object, which lets it prune that object later.
type Applied struct {
	// Set names the files that declared it.
	Set      string `json:"set"`
	Kind     string `json:"kind"`
	Database string `json:"database,omitempty"`
	Name     string `json:"name"`
	// Identity tells the object from a later one of the same name. It reveals nothing of a secret.
	Identity string `json:"identity"`
	// Undo is the statement that removes the object. One that holds data has none.
	Undo string `json:"undo,omitempty"`
}

// Applied returns all records, by key.
func (c *Catalog) Applied() (map[string]Applied, error) {
	records := map[string]Applied{}
	for id, value := range c.log.state().entries {
		if id.kind != kindApplied {
			continue
		}
		var record Applied
		if err := json.Unmarshal(value, &record); err != nil {
			return nil, fmt.Errorf("%s entry %q: %w", id.kind, id.key, err)
		}
		records[id.key] = record
	}
	return records, nil
}

// SetApplied stores records, and removes those that are nil, in one commit.
func (c *Catalog) SetApplied(ctx context.Context, records map[string]*Applied) error {
	var changes []change
	for key, record := range records {
		if record == nil {
			changes = append(changes, remove(kindApplied, key))
		} else {
			changes = append(changes, put(kindApplied, key, record))
		}
	}
	return c.log.update(ctx, func(*state) ([]change, error) { return changes, nil })
}

// ConnectionVersion changes whenever a connection is stored, and is empty if there is none.
// It is a digest of ciphertext under a random nonce, so it cannot confirm a guess at a secret.
func (c *Catalog) ConnectionVersion(name string) string {
	sealed, ok := c.log.state().connections[fold(name)]
	if !ok {
		return ""
	}
	sum := sha256.Sum256(sealed.Options)
	return hex.EncodeToString(sum[:16])
}

// AllViews returns every view, sorted by database and name.
func (c *Catalog) AllViews() []View { return inKeyOrder(c.log.state().views) }

// Expect says that the caller is about to change a definition, so that others' commits wait a moment to take it along.
func (c *Catalog) Expect() (done func()) { return c.log.expect() }
