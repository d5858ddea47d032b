package funcs

import (
	"strconv"
	"strings"

	"tarn/catalog/plan/tree"
)

// IsRandom reports whether x holds a call of RAND or UUID, outside any subquery.
func IsRandom(x tree.Expr) bool { return tree.Holds(x, isDraw) }

func isDraw(x tree.Expr) bool {
	c, ok := x.(*tree.Call)
	return ok && (c.Name == "random" || c.Name == "uuid")
}

// CheckDraws refuses an expression whose translation would evaluate one call of RAND or UUID twice, and get two values.
func CheckDraws(x tree.Expr) {
	for _, count := range draws(x, map[tree.Expr]map[*tree.Call]int{}) {
		if count > 1 {
			Refuse("RAND or UUID at this place in an expression (select it in a derived table first)")
		}
	}
}

// draws counts, up to two, how often x evaluates each random call.
func draws(x tree.Expr, known map[tree.Expr]map[*tree.Call]int) map[*tree.Call]int {
	c, ok := x.(*tree.Call)
	if counts, done := known[x]; done || !ok {
		return counts
	}
	counts := map[*tree.Call]int{}
	if isDraw(c) {
		counts[c] = 1
	}
	form, _ := DuckDB(c.Name)
	for i, arg := range c.Args {
		for random, count := range draws(arg, known) {
			uses := max(strings.Count(form, "$"+strconv.Itoa(i+1))+strings.Count(form, "$*"), 1)
			counts[random] = min(counts[random]+count*uses, 2)
		}
	}
	known[x] = counts
	return counts
}
