package apply

import (
	"regexp"
	"slices"
	"strings"

	"tarn/catalog/query/lexer"
)

const reference = `\$\{[^{}]*\}`

var (
	inName = regexp.MustCompile(reference)
	// inString passes over escapes, so that no backslash can swallow the first character of a value.
	inString = regexp.MustCompile(`(?s)\\.|` + reference)
	bare     = regexp.MustCompile(`^(?:\w*` + reference + `)+\w*`)
	variable = regexp.MustCompile(`(?s)^\$\{([A-Za-z_]\w*)(:-(.*))?\}$`)
	number   = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
)

// expansion replaces the variables of one statement.
type expansion struct {
	lookup func(name string) (string, bool)
	faults []string
}

// expand replaces ${NAME} and ${NAME:-default} outside comments. A value never becomes SQL: in quotes it is
// part of that string or name, and elsewhere it is one name, or a number. The fault quotes no value.
func expand(statement string, lookup func(name string) (string, bool)) (expanded, fault string) {
	e := &expansion{lookup: lookup}
	var out strings.Builder
	copied := 0
	for token := range lexer.Tokens(statement) {
		text, replaced := token.Text, ""
		switch {
		case token.Start < copied:
			continue
		case token.Kind == lexer.Unclosed:
			e.fail("a quote or a comment is not closed before the end of the file")
			continue
		case token.Kind == lexer.String:
			replaced = e.replace(inString, text, strings.NewReplacer(`\`, `\\`, text[:1], text[:1]+text[:1]))
		case token.Kind == lexer.Name:
			replaced = e.replace(inName, text, strings.NewReplacer("`", "``"))
		case strings.HasSuffix(text, "$") && strings.HasPrefix(statement[token.End():], "{"):
			if text = bare.FindString(statement[token.Start:]); text == "" {
				e.fail("a variable is written ${NAME} or ${NAME:-default}")
				continue
			}
			if replaced = e.replace(inName, text, strings.NewReplacer()); !number.MatchString(replaced) {
				replaced = lexer.QuoteName(replaced)
			}
		default:
			continue
		}
		out.WriteString(statement[copied:token.Start] + replaced)
		copied = token.Start + len(text)
	}
	return out.String() + statement[copied:], strings.Join(e.faults, "; ")
}

func (e *expansion) replace(pattern *regexp.Regexp, text string, escapes *strings.Replacer) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return pattern.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '\\' {
			return found
		}
		parts := variable.FindStringSubmatch(found)
		if parts == nil {
			e.fail(`a variable is written ${NAME} or ${NAME:-default}; in a string, \${ is the text itself`)
			return found
		}
		value, set := e.lookup(parts[1])
		switch {
		case value == "" && parts[2] != "":
			return parts[3] // which is the file's own text, and escaped already
		case !set:
			e.fail("variable " + parts[1] + " is not set")
			return found
		}
		return escapes.Replace(value)
	})
}

func (e *expansion) fail(fault string) {
	if !slices.Contains(e.faults, fault) {
		e.faults = append(e.faults, fault)
	}
}
