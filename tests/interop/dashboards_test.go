//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// TestDashboardsRun keeps the benchmark working. It fails on wrong answers; at this size its timings mean nothing.
func TestDashboardsRun(t *testing.T) {
	report := harness.Output(t, harness.Command("go", "run", "-tags", "gms_pure_go", "../bench/dashboards", "-parts", "tpch", "-scale", "0.01", "-rounds", "1"))
	require.Contains(t, string(report), "geometric mean")
	require.Contains(t, string(report), "q22")
}
