package plan

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	"github.com/dolthub/go-mysql-server/sql/types"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// session reads the values that are constant during one query.
type session struct{ ctx *sql.Context }

func (s session) text(variable string) string {
	value, err := s.ctx.GetSessionVariable(s.ctx, variable)
	if err != nil {
		funcs.Abort(err)
	}
	return fmt.Sprint(value)
}

func (s session) number(variable string) int64 {
	value, err := strconv.ParseInt(s.text(variable), 10, 64)
	if err != nil { // only an unsigned limit can be out of range
		return math.MaxInt64
	}
	return value
}

func (s session) env(settings Settings) *funcs.Env {
	name := s.text("time_zone")
	zone, err := scalar.ParseZone(name)
	if err != nil {
		funcs.UnknownTimeZone.Fail("Unknown or incorrect time zone: '%s'", name)
	}
	strict := s.hasMode("STRICT_TRANS_TABLES") || s.hasMode("STRICT_ALL_TABLES")
	return funcs.NewEnv(funcs.Env{
		FailsOnZero:     settings.Strict && (strict && s.hasMode("ERROR_FOR_DIVISION_BY_ZERO") || s.hasMode("TRADITIONAL")),
		SubtractsSigned: s.hasMode("NO_UNSIGNED_SUBTRACTION"),
		Now:             settings.Now,
		Zone:            zone,
		DivisionDigits:  int(s.number("div_precision_increment")),
		WeekMode:        int(s.number("default_week_format")),
	})
}

func (s session) hasMode(mode string) bool {
	return strings.Contains(strings.ToUpper(s.text("sql_mode")), mode)
}

// function returns the value of a function that describes the connection, or nil if name is none.
func (s session) function(name string) tree.Expr {
	switch name {
	case "database", "schema":
		if database := s.ctx.GetCurrentDatabase(); database != "" {
			return funcs.Constant(database)
		}
		return &tree.Literal{Of: tree.Of(tree.Text)}
	case "version":
		return funcs.Constant(s.text("version"))
	case "user", "session_user", "system_user", "current_user":
		return funcs.Constant(s.ctx.Client().User + "@" + s.ctx.Client().Address)
	case "connection_id":
		return funcs.UnsignedConstant(int64(s.ctx.ID()))
	case "last_insert_id": // no statement generates a key
		return funcs.UnsignedConstant(0)
	}
	return nil
}

// constant returns the value of a parameter or a variable.
func (l *lowerer) constant(e sql.Expression) tree.Expr {
	if _, unbound := e.(*expression.BindVar); unbound {
		return funcs.Constant(nil)
	}
	ctx := l.session.ctx
	value, err := e.Eval(ctx, nil)
	if err != nil {
		funcs.Abort(err)
	}
	switch v := value.(type) {
	case nil, string, []byte, float64:
		return funcs.Constant(v)
	case bool:
		return l.Int(funcs.Constant(v))
	case float32:
		return funcs.Constant(float64(v))
	case int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64:
		return number(fmt.Sprint(v))
	case time.Time:
		if types.IsDateType(e.Type(ctx)) {
			return l.Convert(funcs.Moment(v, 0), tree.Of(tree.Date))
		}
		if v.Nanosecond() == 0 {
			return funcs.Moment(v, 0)
		}
		return funcs.Moment(v, tree.MaxFraction)
	}
	t := e.Type(ctx)
	shown, err := t.SQL(ctx, nil, value)
	if err != nil {
		funcs.Abort(err)
	}
	switch text := shown.ToString(); {
	case types.IsDecimal(t):
		return number(text)
	case types.IsTimespan(t):
		return l.TemporalLiteral(tree.Time, strings.TrimSuffix(text, ".000000"))
	case types.IsJSON(t):
		return l.Document(funcs.Constant(text))
	default:
		return funcs.Constant(text)
	}
}

func number(text string) *tree.Literal {
	literal, ok := funcs.NumberLiteral(text)
	if !ok {
		funcs.Refuse("a number of more than %d digits, or beyond the range of DOUBLE,", tree.MaxDigits)
	}
	return literal
}
