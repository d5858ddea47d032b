package delta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ledger is what Vacuum remembers of the versions in the log, so that it reads
// each commit once. A path is named by some version from v on exactly if the
// newest version names it or lastNamed has it at v or later.
type ledger struct {
	first int64
	// superseded holds, for each version from first up to the one before the
	// newest read, when its successor was committed, in epoch milliseconds.
	superseded []int64
	// lastNamed holds the last version that named each path that a commit let go of.
	lastNamed map[string]int64
	// domains are those of the newest version read.
	domains map[string]string
	// saved holds the paths that each savepoint names.
	saved map[savepoint][]string
}

func (g *ledger) last() int64 { return g.first + int64(len(g.superseded)) }

// paths returns every file that a version names.
func (s *State) paths(named func(map[string]string) []string) []string {
	return s.filePaths(slices.Clone(named(s.Domains)))
}

// filePaths appends the data and DV files.
func (s *State) filePaths(paths []string) []string {
	for _, f := range s.Files {
		paths = append(paths, f.Path)
		if f.DV != (DV{}) {
			paths = append(paths, f.DV.Path())
		}
	}
	return paths
}

// updateLedger makes the ledger cover the versions from oldest to newest.
func (l *Log) updateLedger(ctx context.Context, e entries, oldest, newest int64, named func(map[string]string) []string) error {
	if l.ledger == nil || oldest < l.ledger.first || oldest > l.ledger.last() {
		s, err := l.load(ctx, emptyState(), e, oldest)
		if err != nil {
			return err
		}
		l.ledger = &ledger{first: oldest, lastNamed: map[string]int64{}, domains: s.Domains, saved: map[savepoint][]string{}}
	}
	g := l.ledger
	g.forgetBefore(oldest)
	return l.eachCommit(ctx, g.last()+1, newest, true, func(version int64, actions []action) error {
		if err := g.record(actions, named); err != nil {
			return fmt.Errorf("version %d: %w", version, err)
		}
		return nil
	})
}

// record takes in the commit after the last.
func (g *ledger) record(actions []action, named func(map[string]string) []string) error {
	millis := commitTime(actions)
	if millis == 0 {
		return errors.New("it has no in-commit timestamp, so its age is unknown")
	}
	var released []string
	domains, domainsChange := maps.Clone(g.domains), false
	for _, a := range actions {
		switch {
		case a.Remove != nil:
			dv, err := a.Remove.DeletionVector.decode()
			if err != nil {
				return err
			}
			released = append(released, a.Remove.Path, dv.Path())
		case a.Domain != nil:
			a.Domain.applyTo(domains)
			domainsChange = true
		}
	}
	if domainsChange {
		released = append(released, named(g.domains)...)
	}
	for _, path := range released {
		g.lastNamed[path] = g.last()
	}
	g.domains, g.superseded = domains, append(g.superseded, millis)
	return nil
}

func (g *ledger) forgetBefore(version int64) {
	g.superseded = slices.Delete(g.superseded, 0, int(version-g.first))
	g.first = version
	maps.DeleteFunc(g.lastNamed, func(_ string, last int64) bool { return last < version })
}
