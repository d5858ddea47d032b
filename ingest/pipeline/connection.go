package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tarn/catalog"
	"tarn/ingest/source"
	"tarn/ingest/source/kafka"
)

// drivers registers the types of connection.
func drivers() map[string]source.Driver {
	return map[string]source.Driver{
		"kafka": kafka.Driver(),
	}
}

func driverOf(connectionType string) (source.Driver, error) {
	all := drivers()
	driver, known := all[connectionType]
	if !known {
		return driver, refuse("connection type", connectionType, slices.Sorted(maps.Keys(all)), []string{
			"postgres", "mysql", "files", "http", "kinesis", "sqs", "spark", "glue", "webhook", "slack", "pagerduty", "datadog",
		})
	}
	return driver, nil
}

// CheckConnection validates a connection's type and options, then tries it.
func CheckConnection(ctx context.Context, connection catalog.Connection) error {
	driver, err := driverOf(connection.Type)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(connection.Options)) {
		if !slices.Contains(driver.Options, name) {
			return refuse("option", name, driver.Options, driver.Unsupported)
		}
	}
	return withoutSecrets(driver.Check(ctx, connection.Options), connection)
}

// IsSecret reports whether a connection option's value must never be shown.
func IsSecret(option string) bool {
	for _, driver := range drivers() {
		if slices.Contains(driver.Secrets, strings.ToLower(option)) {
			return true
		}
	}
	return false
}

// withoutSecrets guards against a peer that repeats a secret in its error.
func withoutSecrets(err error, connection catalog.Connection) error {
	const secretLengthMin = 4 // hiding a shorter one would garble the message, and so give it away
	for name, value := range connection.Options {
		if err != nil && len(value) >= secretLengthMin && strings.Contains(err.Error(), value) && IsSecret(name) {
			err = errors.New(strings.ReplaceAll(err.Error(), value, "***"))
		}
	}
	return err
}

// refuse explains why a name that is not among the supported ones cannot be used.
func refuse(what, name string, supported, unsupported []string) error {
	if slices.Contains(unsupported, name) {
		return fmt.Errorf("%s %q is not supported yet", what, name)
	}
	return Unknown(what, name, supported)
}

// Unknown returns the error for a name that is not known, which suggests the nearest one that is.
func Unknown(what, name string, known []string) error {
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
