package funcs

import (
	"slices"
	"strings"

	"tarn/catalog/plan/jsondoc"
	"tarn/catalog/plan/tree"
)

func jsonRows() map[string]row {
	count := tree.IntOf(10)
	return map[string]row{
		"json_type": {params: "j", build: func(_ *Env, a []tree.Expr) tree.Expr {
			refuseOpaque("JSON_TYPE", a[0], tree.OpaqueDecimal|tree.OpaqueUnsigned|tree.OpaqueTemporal)
			return jsonKind(a[0])
		}},
		"json_depth":    {params: "j", result: count, inGo: "json_depth"},
		"json_quote":    {params: "s", inGo: "json_quote"},
		"json_overlaps": {params: "jj", build: atPath("json_overlaps", boolType, 2)},
		"json_length":   {params: "j|s", build: atPath("json_length", count, 1)},
		"json_keys":     {params: "j|s", defaults: []any{"$"}, inGo: "json_keys"},
		"json_contains": {params: "jj|s", build: atPath("json_contains", boolType, 2)},
		"json_extract":  {params: "js*", build: (*Env).jsonExtract},
		"json_value": {params: "js", build: func(_ *Env, a []tree.Expr) tree.Expr {
			return goCall("json_value", textType, a[0], a[1], Constant(true))
		}},
		"json_unquote":       {params: "a", build: (*Env).jsonUnquote},
		"json_contains_path": {params: "jss*", build: (*Env).jsonContainsPath},
		"json_array":         {params: "|a*", build: (*Env).jsonArray},
		"json_object":        {params: "|a*", build: (*Env).jsonObject},
		"json_set":           {params: "jaa*", build: editing("json_put", Constant(true), Constant(true))},
		"json_insert":        {params: "jaa*", build: editing("json_put", Constant(true), Constant(false))},
		"json_replace":       {params: "jaa*", build: editing("json_put", Constant(false), Constant(true))},
		"json_pretty":        {params: "j", result: textType, inGo: "json_pretty"},
		"json_search":        {params: "jss|as*", defaults: []any{nil, "$"}, build: (*Env).jsonSearch},
		"json_array_append":  {params: "jaa*", build: editing("json_array_append")},
		"json_array_insert":  {params: "jaa*", build: editing("json_array_insert")},
		"json_merge_patch":   {params: "jj*", build: (*Env).jsonPatch},
		"json_merge_preserve": {params: "jj*", build: func(_ *Env, a []tree.Expr) tree.Expr {
			for _, doc := range a[1:] {
				a[0] = goCall("json_merge_preserve", jsonType, a[0], doc)
			}
			return a[0]
		}},
		"json_remove": {params: "js*", build: func(_ *Env, a []tree.Expr) tree.Expr {
			for _, path := range a[1:] {
				a[0] = goCall("json_remove", jsonType, a[0], path)
			}
			return a[0]
		}},
		"json_valid": {params: "a", build: func(e *Env, a []tree.Expr) tree.Expr {
			if kind := a[0].Type().Kind; kind != tree.Text && kind != tree.JSON {
				return when(e.allPresent(a[0]), Constant(false))
			}
			return goCall("json_valid", boolType, a[0])
		}},
	}
}

// Document returns JSON as it is, and parses text.
func (e *Env) Document(x tree.Expr) tree.Expr {
	switch x.Type().Kind {
	case tree.JSON:
		return x
	case tree.Text, tree.Null:
	default:
		WrongArguments.Fail("Invalid data type for JSON data: a JSON string or JSON type is required")
	}
	return goCall("json_parse", jsonType, e.Text(x))
}

// jsonValue returns the JSON value that stands for x. Text becomes a string.
func (e *Env) jsonValue(x tree.Expr) tree.Expr {
	_, isColumn := x.(*tree.Column)
	switch t := x.Type(); {
	case t.Kind == tree.JSON:
		return x
	case t.Kind == tree.Bool && !isColumn: // a BOOLEAN column is a TINYINT
		return retype(e.Case(x, Constant("true"), e.Not(x), Constant("false"), Constant(nil)), jsonType)
	case t.Kind.IsExact():
		return retype(e.Text(unguarded(x)), documentOf(x))
	case t.Kind.IsNumber():
		return goCall("json_double", jsonType, e.double(x))
	case t.Kind == tree.Binary:
		Refuse("a binary string in JSON")
	case t.Kind.IsTemporal():
		x = retype(x, tree.TemporalOf(t.Kind, tree.MaxFraction))
	}
	return goCall("json_quote", documentOf(x), e.Text(x))
}

// jsonItem returns the text of x as part of a document, where NULL is null.
func (e *Env) jsonItem(x tree.Expr) tree.Expr {
	return e.Function("ifnull", retype(e.jsonValue(x), textType), Constant("null"))
}

// jsonMember returns the text of one member of an object.
func (e *Env) jsonMember(key, value tree.Expr) tree.Expr {
	name := e.Function("json_quote", key)
	if !isLiteral(name) || isNull(name) {
		name = e.Function("ifnull", name, Failure(textType, "JSON documents may not contain NULL member names"))
	}
	return e.Function("concat", name, Constant(":"), e.jsonItem(value))
}

// enclose puts the items, separated by commas, between a pair of brackets.
func (e *Env) enclose(brackets string, items ...tree.Expr) tree.Expr {
	parts := []tree.Expr{Constant(brackets[:1])}
	for i, item := range items {
		if i > 0 {
			parts = append(parts, Constant(","))
		}
		parts = append(parts, item)
	}
	return retype(e.concat(append(parts, Constant(brackets[1:]))), jsonType)
}

func (e *Env) jsonArray(a []tree.Expr) tree.Expr { return e.enclose("[]", mapped(a, e.jsonItem)...) }

func pairs(function string, args []tree.Expr) [][]tree.Expr {
	if len(args)%2 != 0 {
		ArgumentCount.Fail("Incorrect parameter count in the call to native function '%s'", function)
	}
	return slices.Collect(slices.Chunk(args, 2))
}

func (e *Env) jsonObject(a []tree.Expr) tree.Expr {
	var members []tree.Expr
	for _, pair := range pairs("json_object", a) {
		members = append(members, e.jsonMember(pair[0], pair[1]))
	}
	return e.enclose("{}", members...)
}

// editing builds a function of a document and of pairs of a path and a value.
func editing(name string, options ...tree.Expr) func(*Env, []tree.Expr) tree.Expr {
	return func(e *Env, a []tree.Expr) tree.Expr {
		doc := a[0]
		for _, pair := range pairs("json_set", a[1:]) {
			doc = goCall(name, jsonType, append([]tree.Expr{doc, e.Text(pair[0]), e.jsonItem(pair[1])}, options...)...)
		}
		return doc
	}
}

// atPath builds a function of so many arguments, and then of an optional path into the first.
func atPath(name string, result tree.Type, count int) func(*Env, []tree.Expr) tree.Expr {
	return func(_ *Env, a []tree.Expr) tree.Expr {
		if count > 1 {
			refuseTemporalJSON(a[:count]...)
		}
		if len(a) > count {
			if text, ok := ValueOf[string](a[count]); ok && name != "json_length" {
				if path, err := jsondoc.ParsePath(text); err == nil && !path.IsSingle() {
					WrongArguments.Fail("%s", jsondoc.ErrWildcard)
				}
			}
			a[0] = goCall("json_extract", jsonType, a[0], a[count])
		}
		return goCall(name, result, a[:count]...)
	}
}

// MatchTexts is matches with each value's text as a string, which keeps DuckDB from respelling its numbers.
func MatchTexts(doc, path tree.Expr) tree.Expr {
	return goCall("json_match_texts", jsonType, doc, path)
}

// matches returns the array of all the values that a path matches.
func matches(doc, path tree.Expr) tree.Expr { return goCall("json_matches", jsonType, doc, path) }

func (e *Env) jsonExtract(a []tree.Expr) tree.Expr {
	if len(a) == 2 {
		return goCall("json_extract", jsonType, a...)
	}
	perPath := e.enclose("[]", mapped(a[1:], func(path tree.Expr) tree.Expr { return retype(matches(a[0], path), textType) })...)
	return goCall("json_extract", jsonType, perPath, Constant("$[*][*]"))
}

func (e *Env) jsonUnquote(a []tree.Expr) tree.Expr {
	if a[0].Type().Kind == tree.JSON {
		return goCall("json_unquote", textType, a[0])
	}
	text := e.Text(a[0])
	return e.Case(e.Like(text, Constant(`"%"`), Constant("")), goCall("json_unquote", textType, text), text)
}

// jsonPatch is JSON_MERGE_PATCH. A patch that is no object replaces even NULL.
func (e *Env) jsonPatch(a []tree.Expr) tree.Expr {
	doc := a[0]
	for _, patch := range a[1:] {
		replacement := when(e.Compare("<>", jsonKind(patch), Constant("OBJECT")), patch)
		doc = e.Function("ifnull", goCall("json_merge_patch", jsonType, doc, patch), replacement)
	}
	return doc
}

func (e *Env) jsonSearch(a []tree.Expr) tree.Expr {
	if isNull(a[3]) {
		a[3] = Constant(`\`)
	}
	refuseOpaque("JSON_SEARCH", a[0], tree.OpaqueTemporal)
	paths := e.enclose("[]", mapped(a[4:], e.jsonValue)...)
	return goCall("json_search", jsonType, a[0], goCall("like_pattern", textType, a[2], e.Text(a[3])), paths, Constant(wantsOne(a[1])))
}

// wantsOne reads an argument that is 'one' or 'all'.
func wantsOne(x tree.Expr) bool {
	mode, _ := ValueOf[string](x)
	if mode = strings.ToLower(mode); mode != "one" && mode != "all" {
		WrongArguments.Fail("The oneOrAll argument must be the constant 'one' or 'all'")
	}
	return mode == "one"
}

func (e *Env) jsonContainsPath(a []tree.Expr) tree.Expr {
	operator := "and"
	if wantsOne(a[1]) {
		operator = "or"
	}
	return e.Logic(operator, mapped(a[2:], func(path tree.Expr) tree.Expr { return e.Function("json_length", matches(a[0], path)) })...)
}

// MemberOf is x MEMBER OF (array).
func (e *Env) MemberOf(x, array tree.Expr) tree.Expr {
	item, array := e.jsonValue(x), e.Document(array)
	refuseTemporalJSON(item, array)
	return goCall("json_member", boolType, item, array)
}

// JSONAs returns the value at a path as a type, or NULL if it is none or does not fit. The size, unless negative,
// is the most characters of text or the bits of an integer. Text may be that of an object or array if containers.
func (e *Env) JSONAs(doc, path tree.Expr, to tree.Type, size int, containers bool) tree.Expr {
	found := e.Function("json_extract", doc, path)
	text := goCall("json_value", textType, e.Document(doc), e.Text(path), Constant(containers))
	switch {
	case to.Kind == tree.JSON && !containers:
		return when(e.Not(e.IsJSONNull(found)), found)
	case to.Kind == tree.JSON:
		return found
	case to.Kind == tree.Text && size >= 0:
		return when(e.Compare("<=", e.Function("char_length", text), Constant(size)), text)
	case to.Kind == tree.Decimal && !to.Unsigned:
		return cast(rescale(goCall("json_decimal", wideType, found, Constant(to.Digits()), Constant(to.Scale)), to), to)
	case to.Kind.IsExact():
		refuseOpaque("an integer", found, tree.OpaqueDecimal)
		if size < 0 {
			size = 64
		}
		result := goCall("json_integer", wideType, found, Constant(size), Constant(to.Unsigned))
		if to.Unsigned {
			return cast(result, to)
		}
		return cast(result, intType)
	case to.Kind.IsNumber():
		return e.Convert(goCall("json_float", doubleType, found), to)
	}
	return e.Convert(text, to)
}
