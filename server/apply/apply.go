// Package apply is `tarn apply`: it reads files of statements, has a server match them, and prints the difference.
package apply

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"tarn/server/client"
	"tarn/sqlfuncs/manifest"
)

// detailLinesMax bounds what is shown of one object's difference.
const detailLinesMax = 40

// Options describe one run.
type Options struct {
	Path, URL, Set string
	DryRun, Prune  bool
	// ExitCode makes a difference an error, whose exit code is 2.
	ExitCode bool
	Wait     time.Duration
	// Variable looks up what ${NAME} stands for.
	Variable func(name string) (value string, set bool)
	// Out gets the report, and Status, if it is a terminal, the progress.
	Out, Status io.Writer
}

// DiffersError is the result of a run that succeeded, found a difference, and was asked to say so.
type DiffersError struct{}

func (DiffersError) Error() string { return "the server differed from the files" }

// ExitCode tells a difference from a failure.
func (DiffersError) ExitCode() int { return 2 }

// Run makes the server match the files. It fails if any statement did.
func Run(ctx context.Context, o Options) error {
	files := reader{variable: o.Variable}
	if parsed, err := url.Parse(o.URL); err == nil { // connecting reports a bad one
		// The database is only the statements' default, and may be one that they create.
		files.database, parsed.Path = strings.TrimPrefix(parsed.Path, "/"), ""
		o.URL = parsed.String()
	}
	if err := files.readAll(o.Path); err != nil {
		return err
	}
	statement, err := manifest.Request{Set: o.Set, DryRun: o.DryRun, Prune: o.Prune, Wait: o.Wait, Statements: files.statements}.SQL()
	if err != nil {
		return err
	}
	out, counts := bufio.NewWriter(o.Out), map[manifest.Action]int{}
	err = client.Fetch(ctx, o.URL, statement, o.Set, o.Status, func(cells []string) {
		outcome := manifest.Outcome{Action: manifest.Action(cells[0]), Object: cells[1], Place: cells[2], Detail: cells[3]}
		counts[outcome.Action]++
		for _, line := range linesOf(outcome) {
			_, _ = out.WriteString(client.Escape(line) + "\n") // Flush reports a failure
		}
	})
	if err != nil {
		return errors.Join(out.Flush(), err)
	}
	_, _ = out.WriteString(summarize(counts, o.DryRun) + "\n")
	switch differences := counts[manifest.Created] + counts[manifest.Changed] + counts[manifest.Removed] + counts[manifest.Orphaned] + counts[manifest.Unchecked]; {
	case counts[manifest.Failed] > 0:
		err = errors.New("not everything could be applied")
	case o.ExitCode && differences > 0:
		err = DiffersError{}
	}
	return cmp.Or(out.Flush(), err)
}

// linesOf puts a fault after its file and line, as compilers do, so that editors and CI can point at it.
func linesOf(o manifest.Outcome) []string {
	mark := map[manifest.Action]string{manifest.Created: "+", manifest.Changed: "~", manifest.Removed: "-"}[o.Action]
	if o.Action == manifest.Unchanged {
		return nil
	}
	if mark == "" {
		var parts []string
		for _, part := range []string{o.Place, string(o.Action), o.Object, o.Detail} {
			if part != "" {
				parts = append(parts, part)
			}
		}
		return []string{strings.Join(parts, ": ")}
	}
	lines := []string{mark + " " + o.Object}
	if o.Place != "" {
		lines[0] += " (" + o.Place + ")"
	}
	for line := range strings.Lines(o.Detail) {
		lines = append(lines, "    "+strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", " "))
	}
	if len(lines) > detailLinesMax {
		lines = append(lines[:detailLinesMax], fmt.Sprintf("    and %d more lines", len(lines)-detailLinesMax))
	}
	return lines
}

func summarize(counts map[manifest.Action]int, dryRun bool) string {
	var parts []string
	for _, action := range []manifest.Action{
		manifest.Created, manifest.Changed, manifest.Removed, manifest.Unchanged,
		manifest.Kept, manifest.Orphaned, manifest.Unchecked, manifest.Skipped, manifest.Failed,
	} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	tally := cmp.Or(strings.Join(parts, ", "), "no objects") + "."
	switch {
	case dryRun:
		return "Dry run, so nothing was changed. Applying would give: " + tally
	case counts[manifest.Created]+counts[manifest.Changed]+counts[manifest.Removed] == 0:
		return "Nothing was changed: " + tally
	}
	return "Applied: " + tally
}
