package funcs

import (
	"slices"

	"tarn/catalog/plan/tree"
)

// Collate is x COLLATE name.
func (e *Env) Collate(x tree.Expr, name string) tree.Expr {
	t := tree.Type{Kind: tree.Text, Collated: true}
	switch name {
	case "utf8mb4_0900_bin":
	case "utf8mb4_bin", "utf8mb3_bin", "utf8_bin":
		t.Collation = tree.Padded
	case "utf8mb4_0900_ai_ci":
		t.Collation = tree.Folded
	default:
		Refuse("collation %s", name)
	}
	return retype(e.Text(x), t)
}

// collated returns the text type whose collation prevails: one that the query names, then
// the exact one of a column, then any other of a column, and last that of a constant.
func collated(args ...tree.Expr) tree.Type {
	t := textType
	for _, arg := range args {
		own := arg.Type()
		if own.Collated && t.Collated && own.Collation != t.Collation {
			MixedCollations.Fail("Illegal mix of collations")
		}
		if own.Collated || !t.Collated && own.Collation != tree.Exact {
			t.Collation, t.Collated = own.Collation, own.Collated
		}
	}
	if t.Collation != tree.Exact && !t.Collated && slices.ContainsFunc(args, isExactColumnText) {
		return textType
	}
	return t
}

func isExactColumnText(x tree.Expr) bool {
	isText := func(column *tree.Column) bool { return column.Of.Kind == tree.Text }
	return x.Type().Kind == tree.Text && x.Type().Collation == tree.Exact && slices.ContainsFunc(tree.Reads(x), isText)
}
