package funcs

import (
	"math"
	"strings"

	"tarn/catalog/plan/tree"
)

// percentileReducers are the aggregates that MySQL lacks. WITHIN GROUP arrives as further
// arguments: the value, and then whether its order is descending.
func percentileReducers() map[string]reducer {
	return map[string]reducer{
		"median": {1, 1, false, func(e *Env, u Use) tree.Expr {
			return u.add("quantile_cont", doubleType, e.double(u.Args[0]), Constant(0.5))
		}},
		"percentile": {2, 2, false, func(e *Env, u Use) tree.Expr {
			return u.add("quantile_cont", doubleType, e.double(u.Args[0]), Constant(e.share(u, 1)))
		}},
		"approx_percentile": {2, 2, false, func(e *Env, u Use) tree.Expr {
			return u.add("approx_quantile", doubleType, e.double(u.Args[0]), &tree.Literal{Of: tree.Of(tree.Float), Value: e.share(u, 1)})
		}},
		"percentile_cont": {3, 3, false, func(e *Env, u Use) tree.Expr {
			return u.add("quantile_cont", doubleType, e.double(u.Args[1]), e.directedShare(u))
		}},
		"percentile_disc": {3, 3, false, func(e *Env, u Use) tree.Expr {
			x := Settle(u.Args[1])
			if Key(x) != x {
				Refuse("PERCENTILE_DISC of JSON or collated text")
			}
			return u.addValue("quantile_disc", x, e.directedShare(u))
		}},
		"approx_count_distinct": {1, 1, false, func(_ *Env, u Use) tree.Expr { return u.add(u.Name, intType, Key(u.Args[0])) }},
	}
}

var addedReducers = percentileReducers()

// IsAddedReduction reports whether a name is an aggregate that MySQL lacks.
func IsAddedReduction(name string) bool { return addedReducers[name].build != nil }

// share returns an argument that must be a constant from 0 to 1.
func (e *Env) share(u Use, arg int) float64 {
	share, ok := ValueOf[float64](e.double(u.Args[arg]))
	if !ok || share < 0 || share > 1 {
		WrongArguments.Fail("The fraction in %s must be a constant from 0 to 1", strings.ToUpper(u.Name))
	}
	return share
}

// directedShare returns the first argument, negative if DuckDB is to count from the top.
func (e *Env) directedShare(u Use) tree.Expr {
	share := e.share(u, 0)
	if descending, _ := ValueOf[int64](u.Args[2]); descending != 0 {
		share = -math.Max(share, math.SmallestNonzeroFloat32)
	}
	return Constant(share)
}
