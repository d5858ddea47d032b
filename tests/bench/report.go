//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// report is the table of targets that a run prints.
type report struct {
	lines []string
	notes []string
}

func (r *report) add(measure, target, measured, ratio string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	r.lines = append(r.lines, strings.Join([]string{measure, target, measured, ratio, verdict}, "\t"))
}

// atLeast adds a target of the form: got is at least factor times base.
func (r *report) atLeast(measure string, got, factor, base float64, baseName string) {
	r.add(measure, fmt.Sprintf(">= %gx %s (%.0f)", factor, baseName, base), fmt.Sprintf("%.0f", got), fmt.Sprintf("%.2fx", got/base), got >= factor*base)
}

// atMost adds a target of the form: got is at most factor times base.
func (r *report) atMost(measure string, got, factor, base float64, baseName string) {
	r.add(measure, fmt.Sprintf("<= %gx %s (%.0f)", factor, baseName, base), fmt.Sprintf("%.0f", got), fmt.Sprintf("%.2fx", got/base), got <= factor*base)
}

func (r *report) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := fmt.Fprintf(w, "\nMeasure\tTarget\tMeasured\tRatio\t\n%s\n\n%s\n", strings.Join(r.lines, "\n"), strings.Join(r.notes, "\n")); err != nil {
		return err
	}
	return w.Flush()
}
