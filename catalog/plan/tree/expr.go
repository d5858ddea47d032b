package tree

import (
	"math/big"
	"slices"
)

// Expr is a scalar expression: a *Column, *Literal, *Call or *Subquery.
type Expr interface{ Type() Type }

// Column is a value that a node yields, and an expression that reads it. It is
// known by its address, and its ID is unique in the query.
type Column struct {
	ID   int
	Of   Type
	Name string
}

// Literal is a constant. Value is nil for NULL; an int64 for booleans, integers,
// dates (days) and times (microseconds); an unscaled *big.Int for decimals; a
// float64; or a string for text, JSON and bytes.
type Literal struct {
	Of    Type
	Value any
}

// Call applies a row of the function table, by name, to arguments of the types that it takes.
type Call struct {
	Of   Type
	Name string
	Args []Expr
}

// SubqueryKind says what is asked of a subquery's rows.
type SubqueryKind uint8

// The questions that can be asked of a subquery.
const (
	Scalar SubqueryKind = iota // the value in its only row
	Exists                     // whether it has a row
	Any                        // whether Left compares true with some row
)

// Subquery is a nested query used as a value.
type Subquery struct {
	Of    Type
	Kind  SubqueryKind
	Input Node
	// Left is compared with Input's one column by the function that Compare names.
	Left    Expr
	Compare string
	// Outer lists the columns of enclosing queries that Input reads.
	Outer []*Column
}

// Type returns the column's type.
func (c *Column) Type() Type { return c.Of }

// Type returns the constant's type.
func (l *Literal) Type() Type { return l.Of }

// Type returns the result's type.
func (c *Call) Type() Type { return c.Of }

// Type returns the result's type.
func (s *Subquery) Type() Type { return s.Of }

// Equal reports whether two expressions are the same computation.
func Equal(a, b Expr) bool { return equal(a, b, map[[2]Expr]bool{}) }

// equal remembers the pairs found equal: subtrees are shared, so a plain walk could take exponential time.
func equal(a, b Expr, known map[[2]Expr]bool) bool {
	if a == b || known[[2]Expr{a, b}] {
		return true
	}
	switch a := a.(type) {
	case *Literal:
		b, ok := b.(*Literal)
		if !ok || a.Of != b.Of {
			return false
		}
		x, isBig := a.Value.(*big.Int)
		if y, ok := b.Value.(*big.Int); ok && isBig {
			return x.Cmp(y) == 0
		}
		return a.Value == b.Value
	case *Call:
		b, ok := b.(*Call)
		if ok && a.Name == b.Name && a.Of == b.Of && slices.EqualFunc(a.Args, b.Args, func(x, y Expr) bool { return equal(x, y, known) }) {
			known[[2]Expr{a, b}] = true
			return true
		}
	}
	return false
}

// Replace rebuilds e from the top down. Where swap returns an expression, that
// takes the place of the whole subtree. It does not enter a subquery's Input.
func Replace(e Expr, swap func(Expr) Expr) Expr {
	done := map[Expr]Expr{} // subtrees are shared, so a plain walk could take exponential time
	var visit func(Expr) Expr
	visit = func(e Expr) Expr {
		if result, ok := done[e]; ok {
			return result
		}
		result := swap(e)
		if result == nil {
			result = withOperands(e, visit)
		}
		done[e] = result
		return result
	}
	return visit(e)
}

func withOperands(e Expr, change func(Expr) Expr) Expr {
	switch e := e.(type) {
	case *Call:
		args := make([]Expr, len(e.Args))
		for i, arg := range e.Args {
			args[i] = change(arg)
		}
		if !slices.Equal(args, e.Args) {
			return &Call{Of: e.Of, Name: e.Name, Args: args}
		}
	case *Subquery:
		if e.Left != nil {
			changed := *e
			changed.Left = change(e.Left)
			return &changed
		}
	}
	return e
}

// Holds reports whether e or a part of it passes a test. It does not enter a subquery's Input.
func Holds(e Expr, test func(Expr) bool) bool {
	found := false
	Replace(e, func(part Expr) Expr {
		found = found || test(part)
		return nil
	})
	return found
}

// Reads returns the columns that e reads, those that its subqueries take from outside included.
func Reads(e Expr) []*Column {
	var columns []*Column
	Replace(e, func(e Expr) Expr {
		switch e := e.(type) {
		case *Column:
			columns = append(columns, e)
		case *Subquery:
			columns = append(columns, e.Outer...)
		}
		return nil
	})
	return columns
}

// Conjuncts returns the conditions that e joins with AND. A nil e has none.
func Conjuncts(e Expr) []Expr {
	if e == nil {
		return nil
	}
	call, ok := e.(*Call)
	if !ok || call.Name != "and" {
		return []Expr{e}
	}
	var all []Expr
	for _, arg := range call.Args {
		all = append(all, Conjuncts(arg)...)
	}
	return all
}
