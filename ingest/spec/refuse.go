package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Refuse explains why a name that is not among the supported ones cannot be used.
func Refuse(what, name string, supported, unsupported []string) error {
	if slices.Contains(unsupported, name) {
		return fmt.Errorf("%s %q is not supported yet", what, name)
	}
	return unknown(what, name, supported)
}

// unknown returns the error for a name that is not known, which suggests the nearest one that is.
func unknown(what, name string, known []string) error {
	const lengthMax = 64
	name = strings.ToValidUTF8(name[:min(len(name), lengthMax)], "")
	lower := strings.ToLower(name)
	nearest := slices.MinFunc(known, func(a, b string) int { return editDistance(lower, a) - editDistance(lower, b) })
	if editDistance(lower, nearest) > max(len(name), len(nearest))/2 {
		return fmt.Errorf("unknown %s %q; use one of: %s", what, name, strings.Join(known, ", "))
	}
	return fmt.Errorf("unknown %s %q; did you mean %q?", what, name, nearest)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
