package query

import (
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/coerce"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/query/delimited"
	"tarn/catalog/query/lexer"
)

// valueList is the rows of INSERT ... VALUES. Its literals stay where they are in the statement's
// text, and only the other cells go through the parser, so a dump loads at the speed of the lexer.
type valueList struct {
	text  string
	cells []valueCell
	// ends holds, for each row, the number of cells up to its end.
	ends []uint32
	// expressions counts the cells of that form.
	expressions int
}

type valueCell struct {
	start, end uint32
	form       cellForm
}

type cellForm uint8

const (
	expressionCell cellForm = iota
	nullCell
	numberCell
	stringCell
	binaryCell // a string after _binary
)

// cutValues takes the rows out of an INSERT, and leaves one that has their expressions.
// It returns no list if the statement has none, or one that the parser must refuse.
func cutValues(text string) (string, *valueList) {
	start := valuesStart(text)
	if start < 0 {
		return text, nil
	}
	list := &valueList{text: text}
	var expressions []string
	var first, last lexer.Token
	depth, count, end, wantsRow := 0, 0, start, true
scan:
	for token := range lexer.Tokens(text[start:]) {
		token.Start += start
		var symbol byte
		if token.Kind == lexer.Symbol {
			symbol = token.Text[0]
		}
		switch {
		case depth == 0 && wantsRow && token.Is("row"):
		case depth == 0 && wantsRow && symbol == '(':
			depth, first = 1, lexer.Token{}
		case depth == 0 && !wantsRow && symbol == ',':
			wantsRow = true
		case depth == 0:
			break scan
		case depth == 1 && (symbol == ',' || symbol == ')'):
			if count == 0 && (symbol == ',' || first.Text != "") {
				return text, nil
			}
			if count > 0 && list.add(first, last, count) == expressionCell {
				expressions = append(expressions, text[first.Start:last.End()])
			}
			if count = 0; symbol == ')' {
				list.ends = append(list.ends, uint32(len(list.cells)))
				depth, end, wantsRow = 0, token.End(), false
			}
		default:
			if count++; count == 1 {
				first = token
			}
			if last = token; symbol == '(' {
				depth++
			} else if symbol == ')' {
				depth--
			}
		}
	}
	if wantsRow {
		return text, nil
	}
	list.expressions = len(expressions)
	return text[:start] + " (" + strings.Join(expressions, ", ") + ")" + text[end:], list
}

// valuesStart returns the offset after the keyword VALUES, or -1.
func valuesStart(text string) int {
	var previous lexer.Token
	depth := 0
	for token := range lexer.Tokens(text) {
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case previous.Is("."):
		case isAnyOf(token, "select", "set", "with"):
			return -1
		case depth == 0 && (token.Is("values") || token.Is("value") && !isAnyOf(previous, "insert", "replace", "ignore", "into")):
			return token.End()
		}
		previous = token
	}
	return -1
}

// add appends the cell of count tokens, and returns its form.
func (l *valueList) add(first, last lexer.Token, count int) cellForm {
	cell := valueCell{start: uint32(first.Start), end: uint32(last.End())}
	quoted := last.Kind == lexer.String && last.Text[0] == '\'' // what double quotes mean depends on sql_mode
	switch text := l.text[cell.start:cell.end]; {
	case count == 1 && quoted:
		cell.form = stringCell
	case count == 2 && quoted && first.Is("_binary"):
		cell.start, cell.form = uint32(last.Start), binaryCell
	case len(scalar.NumberPrefix(text)) == len(text):
		cell.form = numberCell
	case count == 1 && first.Is("null"):
		cell.form = nullCell
	}
	l.cells = append(l.cells, cell)
	return cell.form
}

// parsedList returns the list of rows that went through the parser whole, and their expressions.
func parsedList(rows ast.Values) (list *valueList, expressions []ast.Expr) {
	list = &valueList{}
	for _, row := range rows {
		expressions = append(expressions, row...)
		list.ends = append(list.ends, uint32(len(expressions)))
	}
	list.cells, list.expressions = make([]valueCell, len(expressions)), len(expressions)
	return list, expressions
}

// literal returns the value of a cell that is not an expression.
func (l *valueList) literal(cell valueCell) coerce.Value {
	switch text := l.text[cell.start:cell.end]; cell.form {
	case numberCell:
		return numberValue(text)
	case stringCell:
		return coerce.Value{Kind: coerce.Text, Text: unquoteLiteral(text)}
	case binaryCell:
		return coerce.Value{Kind: coerce.Binary, Text: unquoteLiteral(text)}
	}
	return coerce.Value{}
}

func numberValue(text string) coerce.Value {
	if strings.IndexByte(text, 'e') >= 0 || strings.IndexByte(text, 'E') >= 0 {
		return coerce.Value{Kind: coerce.Double, Text: text}
	}
	return coerce.Value{Kind: coerce.Exact, Text: text}
}

func unquoteLiteral(quoted string) string {
	text := quoted[1 : len(quoted)-1]
	if strings.IndexByte(text, '\\') < 0 && strings.IndexByte(text, '\'') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\'':
			out, i = append(out, c), i+1
		case c == '\\' && text[i+1] != '%' && text[i+1] != '_': // these keep their backslash, for LIKE
			out, i = append(out, delimited.Unescape(text[i+1])), i+1
		default:
			out = append(out, c)
		}
	}
	return string(out)
}

// knownValue returns the value of a literal, or of a parameter.
func (r *statement) knownValue(e ast.Expr) (coerce.Value, bool) {
	if _, isNull := e.(*ast.NullVal); isNull {
		return coerce.Value{}, true
	}
	parameter, ok := e.(*ast.SQLVal)
	if !ok || parameter.Type != ast.ValArg {
		return literalValue(e)
	}
	value, ok := r.knownValue(r.arguments[strings.TrimPrefix(string(parameter.Val), ":")])
	if value.Kind == coerce.Hex { // bytes that a driver sent are not a number
		value.Kind = coerce.Binary
	}
	return value, ok
}
