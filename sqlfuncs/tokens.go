package sqlfuncs

import (
	"fmt"
	"strings"

	"github.com/dolthub/vitess/go/vt/sqlparser"
)

// parser reads a statement's tokens. After the first error it reads nothing more, so
// the grammar need not check at every step.
type parser struct {
	tokenizer *sqlparser.Tokenizer
	kind      int // zero at the end
	text      string
	// secretive stops errors from quoting the statement, once it may hold a password.
	secretive bool
	err       error
}

func newParser(text string) *parser {
	p := &parser{tokenizer: sqlparser.NewStringTokenizer(text)}
	p.tokenizer.SkipSpecialComments = true
	p.next()
	return p
}

// next returns the current token's text and moves on.
func (p *parser) next() string {
	text := p.text
	for p.err == nil {
		kind, value := p.tokenizer.Scan()
		if p.kind, p.text = kind, string(value); kind != sqlparser.COMMENT {
			break
		}
	}
	return text
}

// atWord reports whether the token is a name or a keyword: tarn's grammar reserves none.
func (p *parser) atWord() bool {
	return p.kind == sqlparser.ID || p.kind == sqlparser.UNUSED || p.text != "" && sqlparser.KeywordString(p.kind) != ""
}

// at reports whether the token is the given keyword or punctuation.
func (p *parser) at(want string) bool {
	if len(want) == 1 {
		return p.kind == int(want[0])
	}
	// The kind tells the keyword IF from the name `if`.
	kind, _ := sqlparser.NewStringTokenizer(want).Scan()
	return p.kind == kind && strings.EqualFold(p.text, want)
}

// accept consumes a phrase if the token is its first word.
func (p *parser) accept(phrase string) bool {
	first, _, _ := strings.Cut(phrase, " ")
	if p.err != nil || !p.at(first) {
		return false
	}
	p.expect(phrase)
	return true
}

func (p *parser) expect(phrase string) {
	for word := range strings.FieldsSeq(phrase) {
		if !p.at(word) {
			p.expected(word)
		}
		p.next()
	}
}

func (p *parser) name(what string) string {
	if !p.atWord() || p.text == "" {
		p.expected(what)
	}
	return p.next()
}

// nameOrString also takes a name in single quotes.
func (p *parser) nameOrString(what string) string {
	if p.kind == sqlparser.STRING {
		return p.next()
	}
	return p.name(what)
}

func (p *parser) expected(what string) {
	if len(what) == 1 {
		what = "'" + what + "'"
	}
	found := ""
	switch {
	case p.kind == 0:
		found = ", found the end of the statement"
	case p.kind == sqlparser.STRING:
		found = ", found a string"
	case p.kind == sqlparser.LEX_ERROR:
		found = ", found an unclosed quote or a stray character"
	case p.secretive:
	case p.atWord():
		found = fmt.Sprintf(", found %.64q", p.text)
	case p.kind < 128:
		found = fmt.Sprintf(", found '%c'", p.kind)
	}
	p.fail("syntax error: expected %s%s", what, found)
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}
