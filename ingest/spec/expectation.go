package spec

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tarn/storage/table"
)

const (
	freshnessOption  = "freshness"
	defaultFreshness = 15 * time.Minute
)

// Expectation is how current a table should be, and who hears when it is not. The zero value is the default.
type Expectation struct {
	// Freshness is how far the table may trail its source, or zero if that was not given.
	Freshness time.Duration
	// Every is how old its newest row may be, or zero. Column dates a row; without one, its arrival does.
	Every  time.Duration
	Column string
	// AlertTo names alert connections. With none named, all of them hear, unless Silent is set.
	AlertTo []string
	Silent  bool
}

// ExpectationOptions lists the options that ParseExpectation reads.
func ExpectationOptions() []string {
	return []string{freshnessOption, table.ExpectEveryProperty, table.TimestampColumnProperty, table.AlertToProperty}
}

// ParseExpectation reads those options of a pipeline, a mart or a table, and ignores the others.
func ParseExpectation(options map[string]string) (e Expectation, err error) {
	if value, given := options[freshnessOption]; given {
		if e.Freshness, err = parsePositiveDuration(value); err != nil {
			return e, fmt.Errorf("option %s: %w", freshnessOption, err)
		}
	}
	if value := options[table.ExpectEveryProperty]; value != "" {
		if e.Every, err = table.ParseDuration(value); err != nil {
			return e, fmt.Errorf("option %s: %w", table.ExpectEveryProperty, err)
		}
	}
	e.Column, e.AlertTo = options[table.TimestampColumnProperty], splitList(options[table.AlertToProperty])
	for _, name := range e.AlertTo {
		if name != "none" {
			continue
		}
		if len(e.AlertTo) > 1 {
			return e, errors.New("option alert_to: none cannot be in a list")
		}
		e.AlertTo, e.Silent = nil, true
	}
	return e, nil
}

// Limit returns how far the table may trail its source.
func (e *Expectation) Limit() time.Duration { return cmp.Or(e.Freshness, defaultFreshness) }
