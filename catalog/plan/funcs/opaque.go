package funcs

import "tarn/catalog/plan/tree"

// JSON is held as text, where a decimal is a number like any other and a date is a string.
// What would tell them apart in MySQL is refused.

// documentOf returns the type of a JSON value that is made from the arguments.
func documentOf(args ...tree.Expr) tree.Type {
	t := jsonType
	for _, arg := range args {
		switch own := arg.Type(); {
		case own.IsUnsigned():
			t.Opaque |= tree.OpaqueUnsigned
		case own.Kind == tree.Decimal:
			t.Opaque |= tree.OpaqueDecimal
		case own.Kind.IsTemporal():
			t.Opaque |= tree.OpaqueTemporal
		default:
			t.Opaque |= own.Opaque
		}
	}
	return t
}

func refuseOpaque(use string, doc tree.Expr, telling tree.Opaque) {
	if doc.Type().Opaque&telling != 0 {
		Refuse("%s of JSON that the query built from a decimal, an unsigned integer, a date or a time", use)
	}
}

func refuseTemporalJSON(docs ...tree.Expr) {
	for _, doc := range docs {
		refuseOpaque("a comparison", doc, tree.OpaqueTemporal)
	}
}

// jsonKind is JSON_TYPE of a value's text.
func jsonKind(doc tree.Expr) tree.Expr { return goCall("json_type", textType, doc) }

// IsJSONNull is true where a JSON value is null.
func (e *Env) IsJSONNull(doc tree.Expr) tree.Expr {
	return e.Compare("=", jsonKind(doc), Constant("NULL"))
}
