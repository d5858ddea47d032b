//go:build interop

package interop

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// TestBenchmarkRuns keeps the benchmark working. It fails on wrong rows; at this size its timings mean nothing.
func TestBenchmarkRuns(t *testing.T) {
	bench, profile := filepath.Join(t.TempDir(), "bench"), filepath.Join(t.TempDir(), "cpu.pprof")
	harness.Output(t, harness.Command("go", "build", "-tags", "gms_pure_go", "-o", bench, "../bench"))
	for name, variant := range map[string][]string{
		"default":  {"-profile", profile},
		"variants": {"-schemas", "-uuid", "-skewed", "-lz4", "-s3"},
	} {
		t.Run(name, func(t *testing.T) {
			args := append(variant, "-rows", "20000", "-events", "20000", "-steady", "1s", "-parts", "churn,freshness,duckdb,deltars")
			report := string(harness.Output(t, harness.Command(bench, args...)))
			for _, measure := range []string{"encoding/json", "Peak RSS", "Written to the lake", "Freshness p99", "2x DuckDB", "10x delta-rs"} {
				require.Contains(t, report, measure)
			}
		})
	}
	require.FileExists(t, profile)
}
