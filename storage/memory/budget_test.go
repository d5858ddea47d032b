package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUseCanPassTheLimit(t *testing.T) {
	budget := NewBudget(100)
	budget.Take(101)
	require.Greater(t, budget.Used(), budget.Limit())
	budget.Release(51)
	require.EqualValues(t, 50, budget.Used())
}
