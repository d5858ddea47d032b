package query

import (
	"maps"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	gmsplan "github.com/dolthub/go-mysql-server/sql/plan"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/query/lexer"
)

func leadingTokens(text string, count int) []lexer.Token {
	var tokens []lexer.Token
	for token := range lexer.Tokens(text) {
		if tokens = append(tokens, token); len(tokens) == count {
			break
		}
	}
	return tokens
}

func startsWith(tokens []lexer.Token, words ...string) bool {
	return len(tokens) >= len(words) && slices.EqualFunc(tokens[:len(words)], words, lexer.Token.Is)
}

// cutProperties takes the closing WITH (name = 'value', ...) off a CREATE TABLE, whose grammar lacks it.
func cutProperties(text string) (string, map[string]string, error) {
	if !startsWith(leadingTokens(text, 2), "CREATE", "TABLE") {
		return text, nil, nil
	}
	tokens := slices.Collect(lexer.Tokens(text))
	for i, token := range tokens {
		if startsWith(tokens[i:], "WITH", "(") {
			properties, err := parseProperties(tokens[i+2:])
			return text[:token.Start], properties, err
		}
	}
	return text, nil, nil
}

func parseProperties(tokens []lexer.Token) (map[string]string, error) {
	properties := map[string]string{}
	for ; len(tokens) >= 4 && tokens[0].Kind == lexer.Word && tokens[1].Is("=") && tokens[2].Kind == lexer.String; tokens = tokens[4:] {
		name := strings.ToLower(tokens[0].Text)
		if _, repeated := properties[name]; repeated {
			return nil, syntaxErrorf("property %s is given twice", name)
		}
		_, value := ast.NewStringTokenizer(tokens[2].Text).Scan()
		properties[name] = string(value)
		if len(tokens) == 4 && tokens[3].Is(")") {
			return properties, nil
		}
		if !tokens[3].Is(",") {
			break
		}
	}
	return nil, syntaxErrorf("table properties come last, as WITH (name = 'value', ...)")
}

// propertiesClause returns what SHOW CREATE TABLE adds for its table's properties, and nothing for another statement.
func propertiesClause(bound sql.Node) string {
	show, ok := bound.(*gmsplan.ShowCreateTable)
	if !ok {
		return ""
	}
	resolved, ok := show.Child.(*gmsplan.ResolvedTable)
	if !ok {
		return ""
	}
	lake, ok := resolved.Table.(*lakeTable)
	if !ok || len(lake.summary.Properties) == 0 {
		return ""
	}
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(lake.summary.Properties)) {
		settings = append(settings, name+" = "+ast.String(ast.NewStrVal([]byte(lake.summary.Properties[name]))))
	}
	return " WITH (" + strings.Join(settings, ", ") + ")"
}
