package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/plan"
	"tarn/catalog/query/lexer"
)

const (
	codeBadColumnLabel = 1166
	codeNotAView       = 1347
	// labelCharsMax is MySQL's. A view's column with a longer label is named after its position.
	labelCharsMax = 64
)

func (c *clauseReader) viewName() catalog.Name {
	database, name := c.qualified(func() string { return c.word("a view's name") })
	return catalog.Name{Database: database, Table: name}
}

// viewDefinition is a CREATE VIEW or an ALTER VIEW.
type viewDefinition struct {
	name                          catalog.Name
	replaces, mustExist, ifAbsent bool
	definer                       access.Name
	namesDefiner                  bool
	invoker                       *bool // nil if it is not said
	columns                       []string
	query                         string
}

func (c *clauseReader) defineView() error {
	d, err := c.viewDefinition()
	if err != nil {
		return err
	}
	return c.run.putView(d)
}

func (c *clauseReader) viewDefinition() (viewDefinition, error) {
	d := viewDefinition{mustExist: c.take("ALTER"), definer: c.run.rights().Account}
	d.replaces = d.mustExist || c.take("CREATE OR REPLACE") || !c.take("CREATE")
	if c.take("ALGORITHM =") && !slices.ContainsFunc([]string{"UNDEFINED", "MERGE", "TEMPTABLE"}, c.take) { // none changes an answer
		c.expected("UNDEFINED, MERGE or TEMPTABLE")
	}
	if c.take("DEFINER =") {
		d.definer, d.namesDefiner = c.account(), true
	}
	if c.take("SQL SECURITY") {
		if d.invoker = new(c.take("INVOKER")); !*d.invoker {
			c.expect("DEFINER")
		}
	}
	c.refuse("TRIGGER", "PROCEDURE", "FUNCTION", "EVENT")
	c.expect("VIEW")
	d.ifAbsent, d.name = !d.replaces && c.take("IF NOT EXISTS"), c.viewName()
	if c.take("(") {
		d.columns = listOf(c, func() string { return c.word("a column's name") })
		c.expect(")")
	}
	c.expect("AS")
	body := c.phrase
	if len(body) > 2 && startsWith(body[len(body)-2:], "CHECK", "OPTION") {
		c.fail(unsupported("WITH CHECK OPTION", "views cannot be written to"))
	}
	const layersMax = 8 // each costs a pass
	for layers := 0; layers < layersMax && len(body) > 0 && body[0].Is("(") && closing(body) == len(body)-1; layers++ {
		body = body[1 : len(body)-1]
	}
	if len(body) == 0 {
		c.expected("a SELECT")
	}
	if c.err != nil {
		return d, c.err
	}
	d.query = c.run.text[body[0].Start:body[len(body)-1].End()]
	// A dump of MySQL names root@localhost, where root has every host.
	anywhere := access.Name{User: d.definer.User, Host: "%"}
	if _, err := c.run.engine.accounts.Current().Named(d.definer); err != nil && anywhere == c.run.rights().Account {
		d.definer = anywhere
	}
	return d, nil
}

func (r *statement) putView(d viewDefinition) error {
	view := catalog.View{Database: d.name.Database, Name: d.name.Table, Definer: d.definer.Plain()}
	old, exists := r.engine.catalog.View(view.Database, view.Name)
	needs := access.CreateView
	if d.replaces && exists {
		needs |= access.Drop
	}
	err := r.require(needs, view.Database, view.Name)
	if d.definer != r.rights().Account {
		err = cmp.Or(err, r.requireAdministrator())
	}
	if err != nil {
		return err
	}
	if _, err := r.engine.accounts.Current().Named(d.definer); err != nil {
		return newError(codeNoDefiner, "The user specified as a definer (%s) does not exist", d.definer)
	}
	if _, isTable := r.engine.catalog.Table(view.Database, view.Name); d.replaces && isTable {
		return notAView(d.name)
	}
	if d.mustExist && !exists {
		return noSuchTable(view.Database, view.Name)
	}
	view.Name = cmp.Or(old.Name, view.Name)
	if view.Invoker = d.mustExist && old.Invoker; d.invoker != nil {
		view.Invoker = *d.invoker
	}
	if err := r.bindView(&view, d); err != nil {
		return err
	}
	if d.replaces || !exists {
		if err := cmp.Or(r.checkNesting(view, cmp.Or(old.FullName(), d.name)), r.checkViewForMarts(view, old)); err != nil {
			return err
		}
	}
	err = withCodes(r.engine.catalog.PutView(r.ctx, view, d.replaces && exists), codeTableExists, codeUnknownDatabase, codeBadTableName)
	return r.tolerate(err, d.ifAbsent, codeTableExists)
}

// bindView gives a view its query as that is stored, and its columns.
func (r *statement) bindView(view *catalog.View, d viewDefinition) (err error) {
	if view.Select, err = r.selfContained(d.query); err != nil {
		return err
	}
	if view.Select, err = r.spellStars(view.Select); err != nil {
		return err
	}
	return r.fixColumns(view, d.columns)
}

func notAView(name catalog.Name) error { return newError(codeNotAView, "'%s' is not VIEW", name) }

// checkNesting refuses a view that would lead back to itself, or lie too deep.
func (r *statement) checkNesting(view catalog.View, name catalog.Name) error {
	query, err := r.parseView(view.Select)
	if err != nil {
		return err
	}
	return r.expandWithin(query, name)
}

// resultColumns binds a query with the caller's rights.
func (r *statement) resultColumns(query ast.SelectStatement) ([]Column, error) {
	probe := *r
	probe.tree, probe.parameters, probe.cleanups = query, 0, nil
	defer probe.finish()
	return probe.describe()
}

// fixColumns names the view's columns, and those of a star over a join, so that a column added to a table later stays hidden.
func (r *statement) fixColumns(view *catalog.View, names []string) error {
	query, err := r.parseView(view.Select)
	if err != nil {
		return err
	}
	hasStar := selectsStar(query)
	columns, err := r.resultColumns(query)
	if err != nil {
		return err
	}
	if names != nil && len(names) != len(columns) {
		return newError(codeColumnListLength, "In definition of view, SELECT list and column names list have different column counts")
	}
	var labels []string
	seen := map[string]bool{}
	for i, column := range columns {
		labels = append(labels, lexer.QuoteName(column.Name))
		name := column.Name
		if names != nil {
			name = names[i]
		} else if name == "" || strings.HasSuffix(name, " ") || column.OriginalName == "" && utf8.RuneCountInString(name) > labelCharsMax {
			name = fmt.Sprint("Name_exp_", i+1)
		}
		switch folded := strings.ToLower(name); {
		case name == "":
			return newError(codeBadColumnLabel, "Incorrect column name ''")
		case seen[folded]:
			return newError(codeDuplicateColumn, "Duplicate column name '%s'", name)
		default:
			seen[folded] = true
		}
		field, err := plan.FieldOf(&sql.Column{Name: name, Type: column.Type, Nullable: column.Nullable})
		if err != nil {
			return newError(codeUnsupported, "%s", err)
		}
		view.Columns = append(view.Columns, field)
	}
	if hasStar {
		view.Select = fmt.Sprintf("SELECT %s FROM (%s) AS %s", strings.Join(labels, ", "), view.Select, lexer.QuoteName(view.Name))
	}
	// A query can bind alone and not as a derived table.
	if query, err = r.parseView(fmt.Sprintf("SELECT * FROM (%s) AS v %s", view.Select, columnList(*view))); err == nil {
		_, err = r.resultColumns(query)
	}
	return err
}

func selectsStar(query ast.SelectStatement) bool {
	switch q := query.(type) {
	case *ast.ParenSelect:
		return selectsStar(q.Select)
	case *ast.SetOp:
		return selectsStar(q.Left) || selectsStar(q.Right)
	case *ast.Select:
		return slices.ContainsFunc(q.SelectExprs, func(item ast.SelectExpr) bool {
			_, isStar := item.(*ast.StarExpr)
			return isStar
		})
	}
	return false
}

func columnList(view catalog.View) string {
	var names []string
	for _, column := range view.Columns {
		names = append(names, lexer.QuoteName(column.Name))
	}
	return "(" + strings.Join(names, ",") + ")"
}

func (c *clauseReader) dropViews() error {
	r, ifExists, names := c.run, c.take("IF EXISTS"), listOf(c, c.viewName)
	if c.nextIs(lexer.Word) && isAnyOf(c.phrase[0], "CASCADE", "RESTRICT") { // they mean nothing in MySQL
		c.name()
	}
	if err := c.end(); err != nil {
		return err
	}
	var present []catalog.Name
	for _, name := range names {
		err := r.require(access.Drop, name.Database, name.Table)
		_, isView := r.engine.catalog.View(name.Database, name.Table)
		_, isTable := r.engine.catalog.Table(name.Database, name.Table)
		switch {
		case err != nil:
		case isView:
			present = append(present, name)
		case isTable:
			err = r.tolerate(notAView(name), ifExists, codeNotAView)
		default:
			err = r.tolerate(newError(codeNoTableToDrop, "Unknown table '%s'", name), ifExists, codeNoTableToDrop)
		}
		if err != nil {
			return err
		}
	}
	if err := r.refuseIfRead("drop", present...); err != nil {
		return err
	}
	err := r.engine.catalog.DropViews(r.ctx, present...)
	if errors.Is(err, catalog.ErrNotFound) {
		return newError(codeNoTableToDrop, "%s", err)
	}
	return err
}

func securityOf(view catalog.View) string {
	if view.Invoker {
		return "INVOKER"
	}
	return "DEFINER"
}

// showCreateView needs SHOW VIEW, since the text names tables, columns and values that a reader may not know.
func (r *statement) showCreateView(view catalog.View) (*Result, error) {
	if err := r.require(access.ShowView, view.Database, view.Name); err != nil {
		return nil, err
	}
	text := fmt.Sprintf("CREATE ALGORITHM=UNDEFINED DEFINER=%s SQL SECURITY %s VIEW %s %s AS %s",
		access.ParseName(view.Definer), securityOf(view), lexer.QuoteName(view.Name), columnList(view), view.Select)
	return textResult([]string{"View", "Create View", "character_set_client", "collation_connection"},
		[]string{view.Name, text, characterSet, sql.Collation_Default.Name()}), nil
}
