package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPollingKeepsHistoryButNoBronze(t *testing.T) {
	polled := &Routes{Kind: Kind{Selector: "tables", Options: []string{"cursor"}}}
	_, err := polled.parseSettings(map[string]string{"cursor": "updated_at", "history": "{table}_history"})
	require.NoError(t, err)
	_, err = polled.parseSettings(map[string]string{"cursor": "updated_at", "bronze": "raw"})
	require.ErrorContains(t, err, "use history")
}
