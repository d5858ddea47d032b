package duck

import (
	"encoding/hex"
	"fmt"
	"math/big"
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
		return literal(e)
	case *tree.Subquery:
		input := "(" + p.statement(e.Input) + ")"
		switch e.Kind {
		case tree.Exists:
			return "(EXISTS " + input + ")"
		case tree.Any:
			return "(" + p.expr(e.Left) + " " + e.Compare + " ANY " + input + ")"
		}
		return input
	case *tree.Call:
		return p.call(e)
	}
	funcs.Refuse("printing %T", e)
	return ""
}

func (p *printer) call(c *tree.Call) string {
	args, size := make([]string, len(c.Args)), 0
	for i, arg := range c.Args {
		args[i] = p.expr(arg)
		size += len(args[i])
	}
	if size > maxExpressionBytes {
		funcs.TooComplex.Fail("An expression is too large or too deeply nested")
	}
	var out strings.Builder
	if c.Name == "case" {
		out.WriteString("(CASE")
		for ; len(args) > 1; args = args[2:] {
			out.WriteString(" WHEN " + args[0] + " THEN " + args[1])
		}
		if len(args) == 1 {
			out.WriteString(" ELSE " + args[0])
		}
		return out.String() + " END)"
	}
	form, separator := funcs.DuckDB(c.Name)
	for {
		before, after, found := strings.Cut(form, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		switch form = after[1:]; after[0] {
		case 'T':
			out.WriteString(typeName(c.Of))
		case '*':
			out.WriteString(strings.Join(args, separator))
		case '+':
			out.WriteString(strings.Join(args[1:], separator))
		default:
			out.WriteString(args[after[0]-'1'])
		}
	}
}

func typeName(t tree.Type) string {
	if t.Kind == tree.Decimal {
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Digits(), t.Held())
	}
	return [...]string{
		tree.Null: "VARCHAR", tree.Bool: "BOOLEAN", tree.Int: "BIGINT", tree.Float: "FLOAT", tree.Double: "DOUBLE",
		tree.Date: "DATE", tree.Time: "BIGINT", tree.Datetime: "TIMESTAMP", tree.Instant: "TIMESTAMPTZ",
		tree.Text: "VARCHAR", tree.Binary: "BLOB", tree.JSON: "VARCHAR",
	}[t.Kind]
}

func literal(l *tree.Literal) string {
	text := "NULL"
	switch value := l.Value.(type) {
	case string:
		return stringLiteral(l.Of.Kind, value)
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
			// DuckDB gives a bare integer the type of the column that it is compared with.
			if value >= 0 && l.Of.Kind == tree.Int {
				return text
			}
			if value == int64(int32(value)) && l.Of.Kind == tree.Int {
				return "(" + text + ")"
			}
			text = "'" + text + "'"
		}
	}
	return "CAST(" + text + " AS " + typeName(l.Of) + ")"
}

// stringLiteral quotes text. Anything but printable ASCII goes as hexadecimal, out of reach of DuckDB's lexer.
func stringLiteral(kind tree.Kind, value string) string {
	if kind != tree.Binary && !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }) {
		return "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	bytes := "from_hex('" + hex.EncodeToString([]byte(value)) + "')"
	if kind == tree.Binary {
		return bytes
	}
	return "decode(" + bytes + ")"
}
