package query

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/vitess/go/sqltypes"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/coerce"
	"tarn/catalog/plan"
	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
)

const (
	codeBadDefault = 1067

	currentTimestamp = "CURRENT_TIMESTAMP"
	// defaultBytesMax bounds what each commit of a table's schema repeats.
	defaultBytesMax = 65535
)

// defaultText checks a column's DEFAULT, and returns it as Field.Default holds it.
func defaultText(field batch.Field, given ast.Expr) (string, error) {
	invalid := newError(codeBadDefault, "Invalid default value for '%s'", field.Name)
	declared := plan.SQLType(field)
	switch given := given.(type) {
	case nil:
		return "", nil
	case *ast.ParenExpr:
		return defaultText(field, given.Expr)
	case *ast.NullVal:
		if field.NotNull {
			return "", invalid
		}
		return "", nil
	case *ast.FuncExpr:
		if !isAnyName(given.Name.Lowered(), "current_timestamp", "now", "localtime", "localtimestamp") {
			break
		}
		datetime, ok := declared.(sql.DatetimeType)
		digits := ast.String(given.Exprs)
		switch {
		case !ok || field.Type.Kind == batch.Date:
		case datetime.Precision() == 0 && (digits == "" || digits == "0"):
			return currentTimestamp, nil
		case digits == strconv.Itoa(datetime.Precision()):
			return currentTimestamp + "(" + digits + ")", nil
		}
		return "", invalid
	}
	value, ok := literalValue(given)
	if !ok {
		return "", unsupported("A DEFAULT other than a literal or CURRENT_TIMESTAMP (column "+field.Name+")", "")
	}
	cell := batch.Column{Type: field.Type}
	if len(value.Text) > defaultBytesMax || (coerce.Rules{Zone: time.UTC}).Column(field).Append(&cell, value, 1) != nil {
		return "", invalid
	}
	return literalText(&cell, declared), nil
}

func isAnyName(name string, names ...string) bool {
	return slices.ContainsFunc(names, func(candidate string) bool { return strings.EqualFold(name, candidate) })
}

func literalValue(expr ast.Expr) (coerce.Value, bool) {
	switch expr := expr.(type) {
	case ast.BoolVal:
		if expr {
			return coerce.Value{Kind: coerce.Exact, Text: "1"}, true
		}
		return coerce.Value{Kind: coerce.Exact, Text: "0"}, true
	case *ast.UnaryExpr:
		value, ok := literalValue(expr.Expr)
		if expr.Operator != ast.UMinusStr {
			return value, ok && isAnyName(strings.TrimSpace(expr.Operator), "_utf8mb4", "_binary")
		}
		value.Text = strings.TrimPrefix("-"+value.Text, "--")
		return value, ok && (value.Kind == coerce.Exact || value.Kind == coerce.Double)
	case *ast.SQLVal:
		switch text := string(expr.Val); {
		case expr.Type == ast.StrVal:
			return coerce.Value{Kind: coerce.Text, Text: text}, true
		case expr.Type == ast.FloatVal && strings.ContainsAny(text, "eE"):
			return coerce.Value{Kind: coerce.Double, Text: text}, true
		case expr.Type == ast.IntVal, expr.Type == ast.FloatVal:
			return coerce.Value{Kind: coerce.Exact, Text: text}, true
		case expr.Type == ast.HexVal, expr.Type == ast.HexNum:
			decoded, err := hex.DecodeString(strings.TrimPrefix(text, "0x"))
			return coerce.Value{Kind: coerce.Hex, Text: string(decoded)}, err == nil
		}
	}
	return coerce.Value{}, false
}

// literalText spells a column's one cell in SQL.
func literalText(cell *batch.Column, declared sql.Type) string {
	fraction := int(cell.Type.Scale)
	if _, dated := declared.(sql.DatetimeType); dated || cell.Type.Kind == batch.Time {
		fraction = plan.FractionOf(declared)
	}
	switch value := coerce.SourceOf(cell, cell.Type.Kind, fraction).Value(0, time.UTC); value.Kind {
	case coerce.Float:
		return strconv.FormatFloat(cell.Float(0), 'g', -1, 32)
	case coerce.Exact, coerce.Double:
		return value.Text
	case coerce.Binary:
		return fmt.Sprintf("x'%x'", value.Text)
	default:
		return quoteText(value.Text)
	}
}

// evaluateDefault returns the cell that a field's default gives in this session, now.
func (r *statement) evaluateDefault(field batch.Field) (*batch.Column, error) {
	zone, err := scalar.ParseZone(fmt.Sprint(r.session.variable("time_zone")))
	if err != nil {
		return nil, err
	}
	expr, err := defaultExpr(field)
	if err != nil {
		return nil, err
	}
	value, isLiteral := literalValue(expr)
	if !isLiteral {
		digits := plan.SQLType(field).(sql.DatetimeType).Precision()
		value = coerce.Value{Kind: coerce.Datetime, Text: time.Now().In(zone).Format(strings.TrimSuffix(time.DateTime+"."+strings.Repeat("0", digits), "."))}
	}
	cell := &batch.Column{Type: field.Type}
	return cell, coerce.Rules{Zone: zone}.Column(field).Append(cell, value, 1)
}

// quoteText returns a string literal, as SHOW CREATE TABLE spells one.
func quoteText(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace(text) + "'"
}

// defaultExpr returns what a field takes when a statement gives it no value.
func defaultExpr(field batch.Field) (ast.Expr, error) {
	if field.Default == "" {
		return &ast.NullVal{}, nil
	}
	tree, _ := ast.Parse("SELECT " + field.Default) // a failure is reported below
	if selection, ok := tree.(*ast.Select); ok && len(selection.SelectExprs) == 1 {
		if value, ok := selection.SelectExprs[0].(*ast.AliasedExpr); ok {
			return value.Expr, nil
		}
	}
	return nil, fmt.Errorf("the default of column %q is damaged", field.Name)
}

// shownDefault returns a field's default as SHOW COLUMNS and information_schema give it, if it has one.
func shownDefault(field batch.Field) (text string, ok bool) {
	if digits, isBinary := strings.CutPrefix(field.Default, "x'"); isBinary {
		return "0x" + strings.ToUpper(strings.TrimSuffix(digits, "'")), true
	}
	if strings.HasPrefix(field.Default, "'") {
		_, value := ast.NewStringTokenizer(field.Default).Scan()
		return string(value), true
	}
	return field.Default, field.Default != ""
}

// defaultClause returns a field's default as SHOW CREATE TABLE gives it.
func defaultClause(field batch.Field, declared sql.Type) string {
	switch kind := declared.Type(); {
	case field.Default == "":
		return ""
	case kind == sqltypes.Text || kind == sqltypes.Blob || kind == sqltypes.TypeJSON: // MySQL takes these only as expressions
		return " DEFAULT (" + field.Default + ")"
	case kind == sqltypes.Year: // in quotes, 0 would be 2000
	case sqltypes.IsIntegral(kind) || sqltypes.IsFloat(kind) || kind == sqltypes.Decimal:
		return " DEFAULT '" + field.Default + "'"
	}
	return " DEFAULT " + field.Default
}
