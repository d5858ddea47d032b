package query

import (
	"context"
	"slices"
	"strings"
	"time"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
)

// lockWaitMax is how long a statement waits for another session's LOCK TABLES ... WRITE, or that for a write.
const lockWaitMax = time.Minute

// lockTables gives a READ lock's holder tables that do not change, without making writers wait.
// A WRITE lock makes other sessions' writes wait, and not their reads.
func (r *statement) lockTables(lock *ast.LockTables) error {
	var written []string
	for _, each := range lock.Tables {
		name, err := r.fullName(each.Table.(*ast.AliasedTableExpr).Expr.(ast.TableName))
		if err != nil {
			return err
		}
		right := access.Select
		if each.Lock != ast.LockRead && each.Lock != ast.LockReadLocal {
			right, written = access.Insert, append(written, name.Table)
		}
		if err := r.require(right, name.Database, name.Table); err != nil {
			return err
		}
		def, isTable := r.engine.catalog.Table(name.Database, name.Table)
		_, isView := r.engine.catalog.View(name.Database, name.Table)
		switch {
		case !isTable && !isView:
			return newError(codeUnknownTable, "Table '%s' doesn't exist", name)
		case right == access.Insert && (isView || r.refuseIfFed("lock", def) != nil):
			return unsupported("A WRITE lock on a view, or on a table that a running pipeline feeds,", "")
		}
	}
	if len(written) > 0 && len(written) < len(lock.Tables) {
		return unsupported("LOCK TABLES with both READ and WRITE", "")
	}
	s := r.session
	s.endTransaction()
	s.unlockTables()
	if len(written) == 0 {
		s.locked = keepInstant(r.engine.catalog, explicitAgeMax)
		return nil
	}
	var err error
	s.unlockWrites, err = s.acquire(r.ctx, &claim{locked: written})
	return err
}

func (s *Session) unlockTables() {
	s.locked.release()
	if s.unlockWrites != nil {
		s.unlockWrites()
	}
	s.locked, s.unlockWrites = nil, nil
}

// claim is a WRITE lock on some tables, or a running statement that changes something.
type claim struct {
	locked []string
	text   string
	ended  chan struct{}
}

// excludes errs on the safe side: a statement is kept out by any word that is a locked table's name.
func (c *claim) excludes(other *claim) bool {
	isLocked := func(name string) bool {
		return slices.ContainsFunc(c.locked, func(locked string) bool { return strings.EqualFold(locked, name) })
	}
	if len(c.locked) == 0 {
		return false
	}
	for token := range lexer.Tokens(other.text) {
		if isLocked((&phrase{token}).name()) {
			return true
		}
	}
	return slices.ContainsFunc(other.locked, isLocked)
}

// acquire waits until no other session has a claim that conflicts.
func (s *Session) acquire(ctx context.Context, wanted *claim) (release func(), err error) {
	wanted.ended = make(chan struct{})
	ctx, cancel := context.WithTimeoutCause(ctx, lockWaitMax, newError(codeLockWait, "Lock wait timeout exceeded; try restarting transaction"))
	defer cancel()
	for obstacle := s.tryClaim(wanted); obstacle != nil; obstacle = s.tryClaim(wanted) {
		select {
		case <-obstacle.ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return func() {
		s.engine.mu.Lock()
		defer s.engine.mu.Unlock()
		s.claims = slices.DeleteFunc(s.claims, func(held *claim) bool { return held == wanted })
		close(wanted.ended)
	}, nil
}

// tryClaim grants a claim, or returns one that is in its way.
func (s *Session) tryClaim(wanted *claim) *claim {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	for _, other := range s.engine.sessions {
		for _, held := range other.claims {
			if other != s && (held.excludes(wanted) || wanted.excludes(held)) {
				return held
			}
		}
	}
	s.claims = append(s.claims, wanted)
	return nil
}
