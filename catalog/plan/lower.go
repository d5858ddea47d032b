package plan

import (
	"math"
	"slices"
	"strconv"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/printer"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// maxColumns bounds the columns of all of a query's tables and select lists together. The binder numbers them in 16 bits.
const maxColumns = 50_000

// Lower turns the bound plan of a prepared query into a tree. A parameter that has no value yet counts as NULL.
func Lower(ctx *sql.Context, bound sql.Node, settings Settings) (query *Query, err error) {
	defer funcs.Catch(&err)
	shared := map[sql.Node]bool{}
	l := newLowerer(ctx, settings, shared)
	root := l.relation(bound)
	if l.stale {
		l = newLowerer(ctx, settings, shared)
		root = l.relation(bound)
	}
	query = &Query{}
	final, ok := root.(*tree.Project)
	if !ok {
		final = l.project(root, columnValues(root)...)
	}
	for i, output := range final.Outputs {
		value := l.Output(output.Value)
		if settings.Stored {
			value = l.Stored(output.Value)
		}
		query.Columns = append(query.Columns, l.describe(output))
		query.Columns[i].Vector = value.Type().Storage()
		final.Outputs[i] = tree.Definition{Column: l.newColumn(value.Type(), output.Column.Name), Value: value}
	}
	query.Root = final
	if limit := l.session.number("sql_select_limit"); limit < math.MaxInt32 && !settings.Stored && (!ok || !l.limited) {
		query.Root = &tree.Limit{Input: final, Count: limit}
	}
	for _, scan := range l.scans {
		l.dropUnused(scan)
		scan.BesideSubqueries = l.testsBySubquery || settings.Stored
	}
	query.Scans, query.Varies, query.ReadsVariables = l.scans, l.Varies, l.readsVariables
	// Printing also refuses a query that is too large for it.
	query.Shape = printer.Plain.Print(query.Root, func(scan *Scan) string { return "(" + strconv.Itoa(slices.Index(l.scans, scan)) + ")" })
	return query, nil
}

// lowerer holds the state of one translation.
type lowerer struct {
	*funcs.Env
	session session
	changed int64 // what ROW_COUNT() reports
	columns int
	// bound finds columns by the binder's ids. The ids inside a common table expression are bound anew for each use.
	bound map[sql.ColumnId]*tree.Column
	// written orders columns as their tables were written, which a right join does not keep.
	written map[*tree.Column]sql.ColumnId
	// merged lists the columns that each USING join equates, in pairs.
	merged map[*tree.Join][]*tree.Column
	// correctedStars counts the stars that the binder expanded wrongly, and corrected marks the queries that hold one.
	correctedStars int
	corrected      map[sql.Node]bool
	// stored has the queries that could be shared, and shared says which are. Stale says that one was found too late.
	stored  map[sql.Node]tree.Node
	shared  map[sql.Node]bool
	stale   bool
	origins map[*tree.Column]origin
	used    map[*tree.Column]bool
	// testsBySubquery says that there is an IN, ANY, ALL or EXISTS over a subquery.
	testsBySubquery bool
	// reads lists the columns that names have resolved to, in order.
	reads      []*tree.Column
	scans      []*Scan
	recursions []*recursion
	depth      int
	// scalar says that the SELECT to be lowered next is a scalar subquery.
	scalar bool
	// intoTable says that its rows go straight into a table.
	intoTable bool
	// limited says that the SELECT lowered last has a LIMIT.
	limited bool
	// readsVariables is the query's ReadsVariables.
	readsVariables bool
	// addsNulls says that somewhere a column that cannot be NULL in its table may become so.
	addsNulls bool
}

func newLowerer(ctx *sql.Context, settings Settings, shared map[sql.Node]bool) *lowerer {
	return &lowerer{
		Env:       session{ctx}.env(settings),
		session:   session{ctx},
		changed:   settings.RowCount,
		bound:     map[sql.ColumnId]*tree.Column{},
		written:   map[*tree.Column]sql.ColumnId{},
		merged:    map[*tree.Join][]*tree.Column{},
		corrected: map[sql.Node]bool{},
		stored:    map[sql.Node]tree.Node{},
		shared:    shared,
		intoTable: settings.Stored,
		origins:   map[*tree.Column]origin{},
		used:      map[*tree.Column]bool{},
	}
}

// origin is the table column that a column is a copy of.
type origin struct {
	scan   *Scan
	column *sql.Column
	alias  string
}

func (l *lowerer) newColumn(t tree.Type, name string) *tree.Column {
	if l.columns++; l.columns > maxColumns {
		funcs.TooComplex.Fail("The query has more than %d columns in all", maxColumns)
	}
	return &tree.Column{ID: l.columns, Of: t, Name: name}
}

// define makes a column for a value.
func (l *lowerer) define(value tree.Expr, name string) tree.Definition {
	column := l.newColumn(value.Type(), name)
	if source, ok := value.(*tree.Column); ok {
		if from, ok := l.origins[source]; ok {
			l.origins[column] = from
		}
	}
	return tree.Definition{Column: column, Value: value}
}

// project computes values from a relation. They take the names of the relation's columns, in order.
func (l *lowerer) project(input tree.Node, values ...tree.Expr) *tree.Project {
	project, columns := &tree.Project{Input: input}, input.Columns()
	for i, value := range values {
		name := ""
		if i < len(columns) {
			name = columns[i].Name
		}
		project.Outputs = append(project.Outputs, l.define(value, name))
	}
	return project
}

func columnValues(n tree.Node) []tree.Expr {
	var values []tree.Expr
	for _, column := range n.Columns() {
		values = append(values, column)
	}
	return values
}

func (l *lowerer) describe(output tree.Definition) Column {
	t := funcs.Settle(output.Value).Type()
	column := Column{Label: output.Column.Name, Type: resultType(t), Nullable: true, Fraction: max(t.Scale, t.Places)}
	if from, ok := l.origins[output.Column]; ok {
		column.Database, column.Table, column.Name = from.scan.Database, from.scan.Table.Name(), from.column.Name
		column.Alias = from.alias
		column.Type, column.Nullable = from.column.Type, from.column.Nullable || l.addsNulls
	}
	return column
}

func (l *lowerer) dropUnused(scan *Scan) {
	scan.Outputs = slices.DeleteFunc(scan.Outputs, func(column *tree.Column) bool { return !l.used[column] })
	for _, column := range scan.Outputs {
		scan.Fields = append(scan.Fields, l.field(column))
	}
}

// field returns how a scan's column is stored.
func (l *lowerer) field(column *tree.Column) batch.Field {
	field, err := FieldOf(l.origins[column].column)
	if err != nil {
		funcs.NotSupported.Fail("%s", err)
	}
	return field
}
