package query

import (
	"slices"
	"strings"

	"tarn/catalog/query/lexer"
)

// quoteColumnNames quotes the bare names of columns in CREATE TABLE and ALTER TABLE. The grammar reserves
// many words that MySQL does not, such as "plan", and after CHANGE it takes no keyword at all.
func quoteColumnNames(text string) string {
	var names []lexer.Token
	switch lead := leadingTokens(text, 3); {
	case startsWith(lead, "CREATE", "TABLE"), startsWith(lead, "CREATE", "TEMPORARY", "TABLE"):
		names = createdNames(slices.Collect(lexer.Tokens(text)))
	case startsWith(lead, "ALTER", "TABLE"):
		for _, clause := range alterClauses(text) {
			names = append(names, alteredNames(clause)...)
		}
	}
	var quoted strings.Builder
	copied := 0
	for _, name := range names {
		if name.Kind == lexer.Word && name.Text[0] > '9' && name.Start >= copied {
			quoted.WriteString(text[copied:name.Start] + lexer.QuoteName(name.Text))
			copied = name.End()
		}
	}
	return quoted.String() + text[copied:]
}

func createdNames(tokens []lexer.Token) (names []lexer.Token) {
	tokens = tokens[slices.IndexFunc(tokens, func(t lexer.Token) bool { return t.Is("TABLE") })+1:]
	if startsWith(tokens, "IF", "NOT", "EXISTS") {
		tokens = tokens[3:]
	}
	tokens = afterTableName(tokens)
	if len(tokens) < 2 || !tokens[0].Is("(") || isAnyOf(tokens[1], "SELECT", "WITH", "LIKE", "(") {
		return nil
	}
	for _, item := range listItems(tokens) {
		parts := slices.IndexFunc(item, func(t lexer.Token) bool { return t.Is("(") })
		if namesColumn(item) {
			names = append(names, item[0])
		} else if parts > 0 && isAnyOf(item[0], "PRIMARY", "KEY", "INDEX") {
			for _, part := range listItems(item[parts:]) {
				names = append(names, part[0])
			}
		}
	}
	return names
}

// listItems returns the items, none empty, of the parenthesised list that tokens start with.
func listItems(tokens []lexer.Token) (items [][]lexer.Token) {
	start, end := 1, closing(tokens)
	for at := 1; at <= end; at++ {
		switch {
		case at == end || tokens[at].Is(","):
			if at > start {
				items = append(items, tokens[start:at])
			}
			start = at + 1
		case tokens[at].Is("("):
			at += closing(tokens[at:])
		}
	}
	return items
}

// namesColumn reports whether a definition starts with a column, and not with a key or a constraint.
func namesColumn(definition []lexer.Token) bool {
	return len(definition) > 0 && !startsWith(definition, "VECTOR", "KEY") && !startsWith(definition, "VECTOR", "INDEX") &&
		!isAnyOf(definition[0], "PRIMARY", "KEY", "INDEX", "UNIQUE", "CONSTRAINT", "FOREIGN", "CHECK", "FULLTEXT", "SPATIAL", "PARTITION")
}

func alteredNames(clause []lexer.Token) (names []lexer.Token) {
	if startsWith(clause, "RENAME", "COLUMN") && len(clause) == 5 {
		return []lexer.Token{clause[2], clause[4]}
	}
	if len(clause) < 2 || !isAnyOf(clause[0], "ADD", "DROP", "MODIFY", "CHANGE", "ALTER") {
		return nil
	}
	rest := clause[1:]
	if rest[0].Is("COLUMN") {
		rest = rest[1:]
	}
	if !namesColumn(rest) {
		return nil
	}
	if names = append(names, rest[0]); clause[0].Is("CHANGE") && len(rest) > 1 {
		names = append(names, rest[1])
	}
	if len(rest) > 3 && rest[len(rest)-2].Is("AFTER") {
		names = append(names, rest[len(rest)-1])
	}
	return names
}
