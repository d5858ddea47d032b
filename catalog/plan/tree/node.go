package tree

import (
	"slices"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/storage/batch"
)

// Node is a relation.
type Node interface{ Columns() []*Column }

// Scan reads a table.
type Scan struct {
	Database string
	Table    sql.Table
	// Fields are the columns that the query uses, in the table's order. Their IDs are not set.
	Fields []batch.Field
	// Bounds hold for every row that can affect the result. The query tests them again.
	Bounds []Bound
	// Caseless has, for some columns by name, texts of which such a row must hold one, but for letter case.
	Caseless map[string][]string
	// Like has, for some columns by name, a pattern that such a row must match. A backslash is its escape.
	Like map[string]string
	// BesideSubqueries says that the query, or a refresh made from it, may test rows by IN or EXISTS.
	BesideSubqueries bool
	// Outputs has one column for each field.
	Outputs []*Column
	// Key is the table's primary key, used or not.
	Key []*Column
}

// Bound says that a column is not NULL and lies between two values, both included.
type Bound struct {
	Column string
	// Low and High each hold one cell of the column's own type, or are nil for an open end.
	Low, High *batch.Column
}

// OneRow is the relation of a SELECT without FROM.
type OneRow struct{}

// Filter keeps the rows for which Condition is true.
type Filter struct {
	Input     Node
	Condition Expr
}

// Definition gives a column its value.
type Definition struct {
	Column *Column
	Value  Expr
}

// Project computes a new row from each row.
type Project struct {
	Input   Node
	Outputs []Definition
}

// JoinKind says which unmatched rows a join keeps.
type JoinKind uint8

// The kinds of join. A right join is a left join with its sides swapped.
const (
	Inner JoinKind = iota
	Left
	Full
)

// Join pairs the rows for which On is true, or all if it is nil. If Lateral, Right may read Left's columns.
type Join struct {
	Kind        JoinKind
	Lateral     bool
	Left, Right Node
	On          Expr
}

// Reduction is a call of an aggregate or window function.
type Reduction struct {
	Column   *Column
	Name     string
	Args     []Expr
	Distinct bool
	Order    []SortKey
	// Over is set in a Window node only.
	Over *Over
}

// Aggregate yields one row for each distinct value of Keys, or one in all if there is no key.
// A key or a reduction may yield a column of the input again, with its value for the group.
type Aggregate struct {
	Input      Node
	Keys       []Definition
	Reductions []*Reduction
	// Rollup adds the groups of every prefix of Keys.
	Rollup bool
}

// Window adds the results of window functions to each row.
type Window struct {
	Input      Node
	Reductions []*Reduction
}

// Over is the rows that a window function sees.
type Over struct {
	Partition []Expr
	Order     []SortKey
	Frame     *Frame // nil: up to the current row's last peer
}

// Frame bounds a window by a count of rows, or by a distance in the value of its sort key.
type Frame struct {
	Rows       bool
	Start, End Edge
}

// Edge is one end of a frame.
type Edge struct {
	// Side is -1 for preceding, 0 for the current row and 1 for following.
	Side int
	// Distance is nil for unbounded. For a key that has a date, it counts microseconds or Months.
	Distance *Literal
	Months   bool
}

// SortKey is one term of an ordering. NULL is the lowest value.
type SortKey struct {
	Value      Expr
	Descending bool
}

// Sort orders rows.
type Sort struct {
	Input Node
	Keys  []SortKey
}

// EveryRow, as a Limit's Count, keeps all rows and stops an engine from moving a condition below it.
const EveryRow = 1 << 61

// Limit skips Offset rows, and then keeps Count, or all if that is negative.
type Limit struct {
	Input         Node
	Offset, Count int64
}

// SetKind names a set operation.
type SetKind uint8

// The set operations.
const (
	Union SetKind = iota
	Intersect
	Except
)

// SetOp combines relations whose columns have the types of Outputs.
type SetOp struct {
	Kind    SetKind
	All     bool
	Inputs  []Node
	Outputs []*Column
}

// Recursive yields Anchor's rows, and then runs Step on each round's new rows until there are none.
type Recursive struct {
	All          bool
	Anchor, Step Node
	Outputs      []*Column
}

// Previous yields, inside a Step, the rows of the round before.
type Previous struct {
	Of      *Recursive
	Outputs []*Column
}

// Shared yields the rows of a relation that the query reads more than once, and computes once.
// Source is the same node in each of them, and reads no column of an enclosing query.
type Shared struct {
	Source  Node
	Outputs []*Column
}

// Elements yields a row for each string in a JSON array, with its position from 1.
type Elements struct {
	Array           Expr
	Value, Position *Column
}

// Columns returns the fields in use.
func (n *Scan) Columns() []*Column { return n.Outputs }

// Columns returns nothing.
func (*OneRow) Columns() []*Column { return nil }

// Columns returns the input's columns.
func (n *Filter) Columns() []*Column { return n.Input.Columns() }

// Columns returns the columns defined.
func (n *Project) Columns() []*Column { return defined(n.Outputs) }

// Columns returns the columns of both sides.
func (n *Join) Columns() []*Column { return slices.Concat(n.Left.Columns(), n.Right.Columns()) }

// Columns returns the keys and then the reductions.
func (n *Aggregate) Columns() []*Column { return append(defined(n.Keys), reduced(n.Reductions)...) }

// Columns returns the input's columns and then the reductions.
func (n *Window) Columns() []*Column { return slices.Concat(n.Input.Columns(), reduced(n.Reductions)) }

// Columns returns the input's columns.
func (n *Sort) Columns() []*Column { return n.Input.Columns() }

// Columns returns the input's columns.
func (n *Limit) Columns() []*Column { return n.Input.Columns() }

// Columns returns the combined columns.
func (n *SetOp) Columns() []*Column { return n.Outputs }

// Columns returns the columns of all rounds.
func (n *Recursive) Columns() []*Column { return n.Outputs }

// Columns returns the columns of the round before.
func (n *Previous) Columns() []*Column { return n.Outputs }

// Columns returns this reading's columns.
func (n *Shared) Columns() []*Column { return n.Outputs }

// Columns returns the element and its position.
func (n *Elements) Columns() []*Column { return []*Column{n.Value, n.Position} }

func defined(definitions []Definition) []*Column {
	columns := make([]*Column, len(definitions))
	for i, d := range definitions {
		columns[i] = d.Column
	}
	return columns
}

func reduced(reductions []*Reduction) []*Column {
	columns := make([]*Column, len(reductions))
	for i, r := range reductions {
		columns[i] = r.Column
	}
	return columns
}
