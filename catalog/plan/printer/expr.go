package printer

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// expr prints an expression so that it needs no parentheses around it.
func (p *printer) expr(e tree.Expr) string {
	switch e := e.(type) {
	case *tree.Column:
		return name(e)
	case *tree.Literal:
		return p.literal(e)
	case *tree.Subquery:
		return p.subquery(e, p.anyForm)
	case *tree.Call:
		return p.call(e)
	}
	funcs.Refuse("printing %T", e)
	return ""
}

func (p *printer) exprs(all []tree.Expr) []string {
	texts, size := make([]string, len(all)), 0
	for i, e := range all {
		texts[i] = p.expr(e)
		size += len(texts[i])
	}
	if size > p.expressionBytesMax {
		funcs.TooComplex.Fail("An expression is too large or too deeply nested")
	}
	return texts
}

func (p *printer) subquery(s *tree.Subquery, anyForm string) string {
	input := "(" + p.statement(s.Input) + ")"
	switch s.Kind {
	case tree.Exists:
		return "(EXISTS " + input + ")"
	case tree.Any:
		p.need(strings.Count(anyForm, "$1") == 1 || !funcs.IsRandom(s.Left), "Comparing RAND or UUID with a subquery's rows")
		return p.fill(anyForm, "", []string{p.expr(s.Left), s.Compare, input, name(s.Input.Columns()[0])}, s.Of, "")
	}
	return input
}

// condition prints a filter.
func (p *printer) condition(e tree.Expr) string {
	if p.plain {
		return p.expr(e)
	}
	var terms []string
	for _, term := range tree.Conjuncts(e) {
		tested, negation := term, ""
		if not, ok := term.(*tree.Call); ok && not.Name == "not" {
			tested, negation = not.Args[0], "NOT "
		}
		in, _ := tested.(*tree.Subquery)
		flag, _ := tested.(*tree.Column)
		switch {
		case p.inForm != "" && in != nil && in.Kind == tree.Any && in.Compare == "=":
			// Where IN or NOT IN alone decides on a row, every dialect has it as it is.
			terms = append(terms, negation+p.subquery(in, p.inForm))
		case flag != nil:
			// DuckDB compares without a branch for each row, and tests a bare value with one.
			terms = append(terms, fmt.Sprintf("(%s = %t)", name(flag), negation == ""))
		default:
			terms = append(terms, p.expr(term))
		}
	}
	return strings.Join(terms, " AND ")
}

func (p *printer) call(c *tree.Call) string {
	if c.Name == "case" {
		return p.alone(caseOf(p.exprs(c.Args)))
	}
	if c.Name == "in" && len(c.Args) == 2 && p.inForm != "" { // as in MySQL and DuckDB, x IN ((SELECT ...)) looks at every row
		if rows, ok := c.Args[1].(*tree.Subquery); ok && rows.Kind == tree.Scalar {
			return p.expr(&tree.Subquery{Of: c.Of, Kind: tree.Any, Input: rows.Input, Left: c.Args[0], Compare: "="})
		}
	}
	form, separator := p.callForm(c)
	if kind := c.Of.Kind; p.castsNumbers && (kind == tree.Int || kind == tree.Decimal || kind == tree.Time) && form != "CAST($1 AS $T)" {
		form = "CAST(" + p.alone(form) + " AS $T)"
	}
	args := p.exprs(c.Args)
	if p.onceForm == "" || !repeatsCostly(form, c.Args, args) {
		return p.fill(form, separator, args, c.Of, "")
	}
	p.aliases++
	record, fields := "v"+strconv.Itoa(p.aliases), []string{}
	for i, arg := range c.Args {
		if _, constant := arg.(*tree.Literal); !constant {
			field := "a" + strconv.Itoa(i)
			fields, args[i] = append(fields, args[i]+" AS "+field), record+"."+field
		}
	}
	return p.fill(p.onceForm, "", []string{"struct(" + strings.Join(fields, ", ") + ")", record, p.fill(form, separator, args, c.Of, "")}, c.Of, "")
}

// repeatsCostly reports whether a form repeats a long argument or a random one. A subquery can be nowhere but in its place.
func repeatsCostly(form string, args []tree.Expr, texts []string) bool {
	const shortBytes = 300
	isSubquery := func(e tree.Expr) bool { _, is := e.(*tree.Subquery); return is }
	for i, arg := range args {
		_, constant := arg.(*tree.Literal)
		if constant || strings.Count(form, "$"+strconv.Itoa(i+1))+strings.Count(form, "$*") < 2 {
			continue
		}
		if funcs.IsRandom(arg) || len(texts[i]) > shortBytes && !slices.ContainsFunc(args, func(e tree.Expr) bool { return tree.Holds(e, isSubquery) }) {
			return true
		}
	}
	return false
}

func caseOf(args []string) string {
	var out strings.Builder
	out.WriteString("(CASE")
	for ; len(args) > 1; args = args[2:] {
		out.WriteString(" WHEN " + args[0] + " THEN " + args[1])
	}
	if len(args) == 1 {
		out.WriteString(" ELSE " + args[0])
	}
	return out.String() + " END)"
}

// fill puts arguments into a form of the function table. $O is the order of a reduction.
func (d *Dialect) fill(form, separator string, args []string, result tree.Type, order string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(form, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		switch form = after[1:]; after[0] {
		case 'T':
			out.WriteString(d.TypeName(result))
		case 'O':
			out.WriteString(order)
		case '*':
			out.WriteString(strings.Join(args, separator))
		case '+':
			out.WriteString(strings.Join(args[1:], separator))
		default:
			arg := args[after[0]-'1']
			if opens := strings.HasSuffix(before, "(") || strings.HasSuffix(before, ", "); opens && closesArgument.MatchString(form) {
				arg = d.alone(arg)
			}
			out.WriteString(arg)
		}
	}
}

var closesArgument = regexp.MustCompile(`^(\)|,| AS )`)

// alone returns an expression for a place where it needs no parentheses of its own.
func (d *Dialect) alone(text string) string {
	if d.bare && strings.HasPrefix(text, "(") && !strings.HasPrefix(text, "(SELECT ") {
		return text[1 : len(text)-1]
	}
	return text
}

func (d *Dialect) cast(text string, to tree.Type) string {
	return "CAST(" + text + " AS " + d.TypeName(to) + ")"
}

func (d *Dialect) literal(l *tree.Literal) string {
	text := "NULL"
	switch value := l.Value.(type) {
	case string:
		return d.stringLiteral(l.Of.Kind, value)
	case float64:
		text = "'" + strconv.FormatFloat(value, 'g', -1, 64) + "'"
	case *big.Int:
		text = "'" + new(big.Rat).SetFrac(value, scalar.Pow10(l.Of.Held())).FloatString(l.Of.Held()) + "'"
	case int64:
		switch text = strconv.FormatInt(value, 10); l.Of.Kind {
		case tree.Bool:
			return strconv.FormatBool(value != 0)
		case tree.Date:
			text = time.UnixMicro(value * scalar.Day).UTC().Format("'2006-01-02'")
		case tree.Datetime:
			text = time.UnixMicro(value).UTC().Format("'2006-01-02 15:04:05.999999'")
		case tree.Instant:
			text = time.UnixMicro(value).UTC().Format("'2006-01-02 15:04:05.999999Z07'")
		default:
			if value >= 0 && l.Of.Kind == tree.Int {
				return text + d.integerSuffix
			}
			if value == int64(int32(value)) && l.Of.Kind == tree.Int {
				return "(" + text + d.integerSuffix + ")"
			}
			text = "'" + text + "'"
		}
	}
	return d.cast(text, l.Of)
}

// stringLiteral quotes text. Anything but plain ASCII goes as hexadecimal, out of reach of the engine's lexer.
func (d *Dialect) stringLiteral(kind tree.Kind, value string) string {
	if kind != tree.Binary && !strings.ContainsAny(value, d.special) && !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }) {
		return "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	bytes := fmt.Sprintf(d.bytesFormat, hex.EncodeToString([]byte(value)))
	if kind == tree.Binary {
		return bytes
	}
	return fmt.Sprintf(d.decodeFormat, bytes)
}
