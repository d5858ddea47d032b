package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/zeebo/xxh3"

	"tarn/catalog/plan"
	"tarn/catalog/query/lexer"
	"tarn/storage/batch"
)

// transformBytesMax also bounds how deep the parser's tree can be.
const transformBytesMax = 256 << 10

// transform is a SELECT that makes each row of a table from one row of its source alone.
type transform struct {
	text  string
	alias string // of batch
	items []item
	// where has no text if the query has no WHERE.
	where expression
}

// item is one entry of the select list: a star, a column passed as it is, or a computed column.
type item struct {
	expression
	star, passed bool
	name         string
}

type expression struct {
	text  string
	reads []string
}

func parseTransform(text string) (*transform, error) {
	if len(text) > transformBytesMax {
		return nil, fmt.Errorf("it is longer than %d bytes", transformBytesMax)
	}
	text, rest, _ := lexer.Cut(text)
	if !lexer.IsBlank(rest) {
		return nil, errors.New("it holds more than one statement")
	}
	tree, err := ast.Parse(plan.Rewrite(text))
	if err != nil {
		return nil, err
	}
	query, err := rowWiseSelect(tree)
	if err != nil {
		return nil, err
	}
	texts, where := clausesOf(text)
	if len(texts) != len(query.SelectExprs) {
		return nil, errors.New("its select list cannot be read")
	}
	t := &transform{text: text, alias: cmp.Or(query.From[0].(*ast.AliasedTableExpr).As.String(), "batch"), where: expression{text: where}}
	if query.Where != nil {
		if t.where.reads, err = t.readsOf(query.Where.Expr); err != nil {
			return nil, err
		}
	}
	for i, entry := range query.SelectExprs {
		if err := t.addItem(entry, texts[i]); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func notRowWise(feature string) error {
	return fmt.Errorf("%s is not supported, as each row must follow from one source row alone; use a view over the table", feature)
}

func rowWiseSelect(tree ast.Statement) (*ast.Select, error) {
	const shape = "it must be a SELECT ... FROM batch"
	if _, isSet := tree.(*ast.SetOp); isSet {
		return nil, notRowWise("UNION, INTERSECT or EXCEPT")
	}
	query, isSelect := tree.(*ast.Select)
	if !isSelect || len(query.From) == 0 || query.Into != nil || query.Lock != nil && query.Lock.Type != "" {
		return nil, errors.New(shape)
	}
	from, single := query.From[0].(*ast.AliasedTableExpr)
	for _, clause := range []struct {
		name string
		used bool
	}{
		{"WITH", query.With != nil}, {"DISTINCT", query.QueryOpts.Distinct || len(query.QueryOpts.DistinctOn) > 0},
		{"JOIN", !single || len(query.From) > 1}, {"GROUP BY", len(query.GroupBy) > 0}, {"HAVING", query.Having != nil},
		{"WINDOW", len(query.Window) > 0}, {"ORDER BY", len(query.OrderBy) > 0}, {"LIMIT", query.Limit != nil},
	} {
		if clause.used {
			return nil, notRowWise(clause.name)
		}
	}
	name, named := from.Expr.(ast.TableName)
	if !named {
		return nil, notRowWise("A subquery")
	}
	if !name.DbQualifier.IsEmpty() || !strings.EqualFold(name.Name.String(), "batch") || from.AsOf != nil {
		return nil, fmt.Errorf("%s, and cannot read %s", shape, ast.String(from))
	}
	return query, nil
}

// clausesOf cuts a SELECT into the texts of its select list's items and of its condition.
func clausesOf(text string) (items []string, where string) {
	depth, start, listed := 0, -1, false
	var last lexer.Token
	for token := range lexer.Tokens(text) {
		switch {
		case start < 0 || token.Is("ALL") && last.Is("SELECT"):
			start = token.End()
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case depth > 0 || last.Is("."):
		case !listed && (token.Is(",") || token.Is("FROM") && !last.Is("DISTINCT")):
			items, start, listed = append(items, text[start:last.End()]), token.End(), token.Is("FROM")
		case listed && token.Is("WHERE"):
			return items, text[token.End():]
		}
		last = token
	}
	return items, ""
}

func (t *transform) addItem(entry ast.SelectExpr, text string) (err error) {
	if star, isStar := entry.(*ast.StarExpr); isStar {
		if slices.ContainsFunc(t.items, func(other item) bool { return other.star }) {
			return errors.New("it has more than one *")
		}
		t.items = append(t.items, item{star: true})
		return t.checkQualifier(star.TableName)
	}
	aliased := entry.(*ast.AliasedExpr)
	it := item{name: aliased.As.String(), expression: expression{text: text}}
	if it.reads, err = t.readsOf(aliased.Expr); err != nil {
		return err
	}
	if _, it.passed = aliased.Expr.(*ast.ColName); it.passed {
		it.name = cmp.Or(it.name, it.reads[0])
	}
	switch {
	case it.name == "":
		return fmt.Errorf("%s needs a name: add AS and one", strings.TrimSpace(text))
	case t.named(it.name):
		return fmt.Errorf("two columns are named %s", it.name)
	}
	t.items = append(t.items, it)
	return nil
}

func (t *transform) checkQualifier(name ast.TableName) error {
	if !name.IsEmpty() && (!name.DbQualifier.IsEmpty() || !strings.EqualFold(name.Name.String(), t.alias)) {
		return fmt.Errorf("unknown table %s", ast.String(name))
	}
	return nil
}

// readsOf returns the columns that an expression reads, and refuses one that needs more than them.
func (t *transform) readsOf(expr ast.Expr) (reads []string, err error) {
	err = ast.Walk(func(node ast.SQLNode) (bool, error) {
		switch n := node.(type) {
		case *ast.Subquery:
			return false, notRowWise("A subquery")
		case *ast.GroupConcatExpr:
			return false, notRowWise("The aggregate GROUP_CONCAT")
		case *ast.FuncExpr:
			return true, checkFunction(n)
		case *ast.SQLVal:
			if n.Type == ast.ValArg {
				return false, notRowWise("A placeholder")
			}
		case *ast.ColName:
			if n == nil {
				break
			}
			if strings.HasPrefix(ast.String(n), "@") || strings.HasPrefix(n.Name.String(), "@") {
				return false, notRowWise("A variable")
			}
			reads = append(reads, n.Name.String())
			return false, t.checkQualifier(n.Qualifier)
		}
		return true, nil
	}, expr)
	return reads, err
}

func checkFunction(call *ast.FuncExpr) error {
	name := strings.ToUpper(call.Name.String())
	changing := strings.Fields(`RAND RANDOM_BYTES UUID UUID_SHORT NOW SYSDATE CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP
		LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP CONNECTION_ID SLEEP`)
	switch {
	case call.Over != nil:
		return notRowWise("The window function " + name)
	case call.IsAggregate():
		return notRowWise("The aggregate " + name)
	case slices.Contains(changing, name) || name == "UNIX_TIMESTAMP" && len(call.Exprs) == 0:
		return fmt.Errorf("%s() is not supported, as a row that is read again or verified must give the same result; use a view over the table", name)
	}
	return nil
}

func (t *transform) named(name string) bool {
	return slices.ContainsFunc(t.items, func(it item) bool { return strings.EqualFold(it.name, name) })
}

// passedAs returns the name under which a source's column reaches the table as it is, or "".
func (t *transform) passedAs(column string) string {
	if t == nil || !t.named(column) && slices.ContainsFunc(t.items, func(it item) bool { return it.star }) {
		return column
	}
	for _, it := range t.items {
		if it.passed && strings.EqualFold(it.reads[0], column) {
			return it.name
		}
	}
	return ""
}

// passedFrom is the inverse of passedAs.
func (t *transform) passedFrom(name string) string {
	if t != nil {
		if at := slices.IndexFunc(t.items, func(it item) bool { return it.passed && strings.EqualFold(it.name, name) }); at >= 0 {
			return t.items[at].reads[0]
		}
	}
	if strings.EqualFold(t.passedAs(name), name) {
		return name
	}
	return ""
}

func (t *transform) fingerprint() uint64 {
	if t == nil {
		return 0
	}
	hash := xxh3.New()
	for token := range lexer.Tokens(t.text) {
		_, _ = hash.WriteString(token.Text + " ") // it cannot fail
	}
	return hash.Sum64() | 1
}

// The columns that a transform's query gets beside the source's: a row's number, and whether it passes whatever the WHERE says.
const (
	numberColumn = "tarn row"
	passesColumn = "tarn passes"
)

// query returns the SELECT of the computed columns, and then the number, of each row that passes.
// The columns that it reads and that typed denies are NULLs of no type.
func (t *transform) query(typed func(column string) bool) string {
	var list, nulls, seen []string
	reads := slices.Clone(t.where.reads)
	for _, it := range t.items {
		if !it.star && !it.passed {
			list, reads = append(list, it.text), append(reads, it.reads...)
		}
	}
	for _, name := range reads {
		if folded := strings.ToLower(name); !typed(name) && !slices.Contains(seen, folded) {
			nulls, seen = append(nulls, ", NULL AS "+lexer.QuoteName(name)), append(seen, folded)
		}
	}
	text := fmt.Sprintf("SELECT %s FROM (SELECT *%s FROM batch) AS %s",
		strings.Join(append(list, lexer.QuoteName(numberColumn)), ", "), strings.Join(nulls, ""), lexer.QuoteName(t.alias))
	if t.where.text != "" {
		text += fmt.Sprintf(" WHERE %s OR (%s\n)", lexer.QuoteName(passesColumn), t.where.text)
	}
	return text
}

func ownInputs() []batch.Field {
	return []batch.Field{{Name: numberColumn, Type: batch.Of(batch.Int64)}, {Name: passesColumn, Type: batch.Of(batch.Bool)}}
}

// Check refuses a transform that can run on no source, such as one that calls an unknown function.
func (l *Lake) Check(ctx context.Context, rules *Rules) error {
	if rules.transform == nil {
		return nil
	}
	text := rules.transform.query(func(string) bool { return false })
	_, err := l.evaluator.SelectBatch(ctx, text, batch.New(&batch.Schema{Fields: ownInputs()}))
	if failure, failed := errors.AsType[QueryError](err); failed && failure.BadText() {
		return fmt.Errorf("option transform: %w", err)
	}
	return nil
}
