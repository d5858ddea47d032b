package funcs

import (
	"maps"
	"slices"
	"strings"

	"tarn/catalog/plan/tree"
)

// Use is one use of an aggregate or window function.
type Use struct {
	Name     string
	Args     []tree.Expr
	Distinct bool
	// Order and Separator belong to GROUP_CONCAT.
	Order     []tree.SortKey
	Separator string
	// Add places a reduction, whose column has no ID yet, in the query, and returns the column to read.
	Add func(*tree.Reduction) *tree.Column
}

// reducer describes an aggregate or window function.
type reducer struct {
	least, most int
	windowOnly  bool
	build       func(e *Env, u Use) tree.Expr
}

var reducers = func() map[string]reducer {
	const many, rankDigits = 1 << 16, 14
	rankType := tree.IntOf(rankDigits).WithSign(tree.WideUnsigned)
	rows := map[string]reducer{
		"count":          {0, many, false, (*Env).count},
		"sum":            {1, 1, false, (*Env).sum},
		"avg":            {1, 1, false, (*Env).average},
		"min":            {1, 1, false, extremum},
		"max":            {1, 1, false, extremum},
		"group_concat":   {1, many, false, (*Env).groupConcat},
		"json_arrayagg":  {1, 1, false, func(e *Env, u Use) tree.Expr { return e.collect(u, "[]", e.jsonItem(u.Args[0])) }},
		"json_objectagg": {2, 2, false, func(e *Env, u Use) tree.Expr { return e.collect(u, "{}", e.jsonMember(u.Args[0], u.Args[1])) }},
		"ntile":          {1, 1, true, func(_ *Env, u Use) tree.Expr { return u.add(u.Name, rankType, u.amount(0, 1)) }},
		"lag":            {1, 3, true, (*Env).shifted},
		"lead":           {1, 3, true, (*Env).shifted},
		"nth_value": {2, 2, true, func(_ *Env, u Use) tree.Expr {
			return u.addValue(u.Name, Settle(u.Args[0]), u.amount(1, 1))
		}},
	}
	for _, name := range []string{"first_value", "last_value"} {
		rows[name] = reducer{1, 1, true, func(_ *Env, u Use) tree.Expr { return u.addValue(name, Settle(u.Args[0])) }}
	}
	for name, t := range map[string]tree.Type{
		"row_number": rankType, "rank": rankType, "dense_rank": rankType, "percent_rank": doubleType, "cume_dist": doubleType,
	} {
		rows[name] = reducer{0, 0, true, func(_ *Env, u Use) tree.Expr { return u.add(name, t) }}
	}
	for name, native := range map[string]string{
		"std": "stddev_pop", "stddev": "stddev_pop", "stddev_pop": "stddev_pop", "stddev_samp": "stddev_samp",
		"variance": "var_pop", "var_pop": "var_pop", "var_samp": "var_samp",
	} {
		rows[name] = reducer{1, 1, false, func(e *Env, u Use) tree.Expr {
			return goCall("real", doubleType, u.add(native, doubleType, e.double(u.Args[0])))
		}}
	}
	for name, empty := range map[string]int{"bit_and": -1, "bit_or": 0, "bit_xor": 0} {
		rows[name] = reducer{1, 1, false, func(e *Env, u Use) tree.Expr {
			return e.unsigned(e.Function("ifnull", u.add(name, intType, cast(e.Int(u.Args[0]), intType)), Constant(empty)))
		}}
	}
	maps.Copy(rows, addedReducers)
	return rows
}()

// IsReduction reports whether a name is an aggregate or window function.
func IsReduction(name string) bool { return reducers[name].build != nil }

// NeedsWindow reports whether a function can only be called with OVER.
func NeedsWindow(name string) bool { return reducers[name].windowOnly }

// Reduce builds a use of an aggregate or window function from reductions that are named as in DuckDB.
func (e *Env) Reduce(u Use) tree.Expr {
	r := reducers[u.Name]
	if len(u.Args) < r.least || len(u.Args) > r.most || u.Name == "count" && len(u.Args) > 1 && !u.Distinct {
		ArgumentCount.Fail("Incorrect parameter count in the call to native function '%s'", u.Name)
	}
	if u.Distinct && !slices.Contains([]string{"count", "sum", "avg", "min", "max", "group_concat"}, u.Name) {
		Refuse("DISTINCT in %s", strings.ToUpper(u.Name))
	}
	result := r.build(e, u)
	if result.Type().Kind == tree.JSON {
		return retype(result, documentOf(u.Args...))
	}
	return result
}

func (u Use) add(name string, t tree.Type, args ...tree.Expr) tree.Expr {
	return u.Add(&tree.Reduction{Column: &tree.Column{Of: t}, Name: name, Args: args, Distinct: u.Distinct, Order: u.Order})
}

// addValue adds a reduction that has the type of its first argument.
func (u Use) addValue(name string, args ...tree.Expr) tree.Expr {
	return u.add(name, args[0].Type(), args...)
}

// amount returns an argument that must be a constant integer of at least least.
func (u Use) amount(arg int, least int64) tree.Expr {
	if value, ok := ValueOf[int64](u.Args[arg]); !ok || value < least || u.Args[arg].Type().Kind != tree.Int {
		WrongArguments.Fail("Incorrect arguments to %s", u.Name)
	}
	return u.Args[arg]
}

func (e *Env) count(u Use) tree.Expr {
	switch {
	case len(u.Args) > 1:
		row := call("row", binaryType, mapped(u.Args, Key)...)
		return u.add("count", intType, call("case", binaryType, e.allPresent(u.Args...), row))
	case u.Distinct:
		return u.add("count", intType, mapped(u.Args, Key)...)
	}
	return u.add("count", intType, u.Args...)
}

func (e *Env) sum(u Use) tree.Expr {
	x := e.Number(u.Args[0])
	if u.Distinct {
		x = Settle(x)
	}
	t := x.Type()
	if t.Kind == tree.Double {
		return goCall("finite", t, u.add("sum", t, x))
	}
	const rowDigits = 22 // what MySQL allows for the number of rows
	return u.add("sum", tree.DecimalOf(t.Whole+rowDigits, t.Scale, t.Guard), x)
}

func (e *Env) average(u Use) tree.Expr {
	x := e.Number(u.Args[0])
	u.Args = []tree.Expr{x}
	mean := e.Arithmetic("/", e.sum(u), e.count(u))
	if t := mean.Type(); t.Kind == tree.Decimal {
		return retype(mean, tree.DecimalOf(x.Type().Whole, t.Scale, t.Guard))
	}
	return mean
}

// extremum is MIN or MAX.
func extremum(_ *Env, u Use) tree.Expr {
	u.Distinct = false
	x := Settle(u.Args[0])
	if key := Key(x); key != x {
		return u.addValue("arg_"+u.Name, x, key)
	}
	return u.addValue(u.Name, x)
}

func (e *Env) groupConcat(u Use) tree.Expr {
	text, separator := e.concat(mapped(u.Args, func(x tree.Expr) tree.Expr { return e.argument(u.Name, 's', x) })), Constant(u.Separator)
	if !u.Distinct {
		return u.addValue("string_agg", text, separator)
	}
	if text.Type().Collation != tree.Exact {
		Refuse("GROUP_CONCAT(DISTINCT) of collated text")
	}
	// DuckDB can order distinct values by nothing but their text, so repeats are dropped afterwards.
	if u.Distinct = false; len(u.Order) == 0 {
		for _, arg := range u.Args {
			u.Order = append(u.Order, tree.SortKey{Value: Key(arg)})
		}
	}
	return goCall("join_distinct", textType, e.collect(u, "[]", e.Function("json_quote", text)), separator)
}

// collect gathers the texts of JSON items between a pair of brackets.
func (e *Env) collect(u Use, brackets string, item tree.Expr) tree.Expr {
	return e.enclose(brackets, u.add("string_agg", textType, item, Constant(",")))
}

// shifted is LAG or LEAD.
func (e *Env) shifted(u Use) tree.Expr {
	u.Args = append(u.Args, []tree.Expr{Constant(1), Constant(nil)}[len(u.Args)-1:]...)
	values, _ := e.unify(Settle(u.Args[0]), Settle(u.Args[2]))
	t := values[0].Type()
	return u.addValue(u.Name, cast(values[0], t), u.amount(1, 0), values[1])
}
