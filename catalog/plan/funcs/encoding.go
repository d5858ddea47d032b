package funcs

import (
	"tarn/catalog/plan/tree"
)

func encodingRows() map[string]row {
	return map[string]row{
		"soundex":     {params: "s", inGo: "soundex"},
		"inet_aton":   {params: "s", result: tree.IntOf(10).WithSign(tree.WideUnsigned), inGo: "inet_aton"},
		"inet_ntoa":   {params: "i", result: textType, inGo: "inet_ntoa"},
		"inet6_aton":  {params: "s", result: binaryType, inGo: "inet6_aton"},
		"is_ipv4":     {params: "s", build: isAddress(4)},
		"is_ipv6":     {params: "s", build: isAddress(16)},
		"is_uuid":     {params: "s", result: boolType, inGo: "is_uuid"},
		"uuid_to_bin": {params: "s|l", defaults: []any{false}, result: binaryType, inGo: "uuid_to_bin"},
		"bin_to_uuid": {params: "b|l", defaults: []any{false}, result: textType, inGo: "bin_to_uuid"},
		"export_set":  {params: "iss|si", defaults: []any{",", 64}, result: textType, inGo: "export_set"},
		"make_set":    {params: "is*", build: (*Env).makeSet},
		"inet6_ntoa": {params: "a", build: func(_ *Env, a []tree.Expr) tree.Expr {
			if a[0].Type().Kind != tree.Binary {
				return null(textType)
			}
			return goCall("inet6_ntoa", textType, a[0])
		}},
		"ord": {params: "s", result: tree.IntOf(10), inGo: "ord", ofBytes: func(e *Env, a []tree.Expr) tree.Expr {
			return e.Function("ascii", a[0])
		}},
		"char": {params: "i*", build: func(e *Env, a []tree.Expr) tree.Expr {
			return e.concat(mapped(a, func(code tree.Expr) tree.Expr {
				return e.Function("ifnull", goCall("char", binaryType, code), Constant([]byte{}))
			}))
		}},
	}
}

func isAddress(size int) func(*Env, []tree.Expr) tree.Expr {
	return func(e *Env, a []tree.Expr) tree.Expr {
		return when(e.allPresent(a[0]), e.Compare("<=>", e.Function("length", e.Function("inet6_aton", a[0])), Constant(size)))
	}
}

func (e *Env) makeSet(a []tree.Expr) tree.Expr {
	chosen := []tree.Expr{Constant(",")}
	for i, name := range a[1:min(len(a), 65)] {
		chosen = append(chosen, when(e.Condition(e.Arithmetic("&", a[0], Constant(int64(1)<<i))), name))
	}
	return when(e.allPresent(a[0]), e.Function("concat_ws", chosen...))
}

func sliceBytes(_ *Env, a []tree.Expr) tree.Expr { return goCall("slice_bytes", binaryType, a...) }

func leftBytes(e *Env, a []tree.Expr) tree.Expr {
	return e.Function("substring", a[0], Constant(1), a[1])
}

func rightBytes(e *Env, a []tree.Expr) tree.Expr {
	return e.Function("reverse", e.Function("left", e.Function("reverse", a[0]), a[1]))
}

func reverseBytes(_ *Env, a []tree.Expr) tree.Expr { return goCall("reverse_bytes", binaryType, a[0]) }
