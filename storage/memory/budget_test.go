package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTakeSaysWhenTheLimitIsPassed(t *testing.T) {
	budget := NewBudget(100)
	require.True(t, budget.Take(100))
	require.False(t, budget.Take(1))
	budget.Release(51)
	require.EqualValues(t, 50, budget.Used())
}
