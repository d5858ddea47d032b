package query

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/dolthub/vitess/go/vt/vterrors"

	"tarn/catalog/query/lexer"
)

// Go cannot recover from a full stack, so what the parser and the binder recurse over is bounded first.
const (
	operatorsMax = 200_000
	nestingMax   = 1000
)

// tokensMax bounds the memory of a tree, which is hundreds of times its text. The literals of INSERT ... VALUES are in none.
const tokensMax = 1_000_000

func hasTooManyTokens(text string) bool {
	if len(text) <= tokensMax {
		return false
	}
	count := 0
	for range lexer.Tokens(text) {
		if count++; count > tokensMax {
			return true
		}
	}
	return false
}

// versionNumber is Version as version comments spell it.
const versionNumber = 80040

// parsed is a statement before its names are resolved. It is tarn's own or MySQL's.
type parsed struct {
	own     Statement
	tree    ast.Statement
	handler handler
	text    string
	// shown is the text without secrets. It is empty until the statement is known to be what it seems.
	shown      string
	properties map[string]string // of CREATE TABLE ... WITH
	syntax     writeSyntax
	parameters int
	arguments  map[string]ast.Expr
}

func (r *statement) parse(text string) error {
	defer func() { r.shown = withoutLogins(r.shown) }()
	if len(text) > StatementBytesMax {
		return TooLarge()
	}
	text, rest, _ := lexer.Cut(text)
	if !lexer.IsBlank(rest) {
		return syntaxErrorf("the text holds more than one statement")
	}
	if text = lexer.Unversioned(text, versionNumber); text == "" {
		return nil
	}
	for _, parse := range r.engine.parsers {
		own, rest, err := parse(text)
		if known, ok := errors.AsType[*Error](err); ok {
			return known
		}
		switch {
		case err != nil:
			return newError(codeSyntax, "%s", err)
		case own != nil && !lexer.IsBlank(rest):
			return syntaxErrorf("text follows the end of the statement")
		case own != nil:
			r.own, r.shown = own, own.Redacted()
			return nil
		}
	}
	return r.parseMySQL(text)
}

func (r *statement) parseMySQL(original string) error {
	text, err := r.prescan(r.rewriteWrite(original))
	if err != nil {
		return err
	}
	if r.handler, err = recognize(text); r.handler != nil || err != nil {
		r.text, r.shown = text, withoutPasswords(original)
		return err
	}
	if text, r.properties, err = cutProperties(text); err != nil {
		return err
	}
	r.tree, r.text, err = r.parseText(r.rewrite(text), sql.LoadSqlMode(r.ctx).ParserOptions())
	if errors.Is(err, ast.ErrEmpty) {
		return nil
	}
	if err != nil {
		return syntaxError(r.text, err)
	}
	if nestsDeeper(r.tree, nestingMax) {
		return newError(codeTooComplex, "The statement nests more than %d levels deep", nestingMax)
	}
	if r.handler, err = handlerOf(r.tree, original); err != nil {
		return err
	}
	r.shown = withoutPasswords(original)
	if prepare, ok := r.tree.(*ast.Prepare); ok {
		r.shown = "PREPARE " + lexer.QuoteName(prepare.Name) + " FROM ..." // which may hold a password
	}
	return nil
}

// prescan counts parameters and operators, and makes the parser see comments as MySQL does.
// Left alone it would answer 1--1 with 1, skip what follows //, and run what /*M! encloses.
func (r *statement) prescan(text string) (string, error) {
	if hasTooManyTokens(text) {
		return "", newError(codeTooComplex, "The statement has more than %d values, names, operators and punctuation marks", tokensMax)
	}
	var fixed strings.Builder
	operators, copied := 0, 0
	for token := range lexer.Tokens(text) {
		switch first := token.Text[0]; {
		case token.Is("?"):
			r.parameters++
		case token.Kind == lexer.Symbol && !strings.ContainsRune("(),.", rune(first)), token.Kind == lexer.Word && first > '9':
			operators++
		}
		fixed.WriteString(strings.ReplaceAll(text[copied:token.Start], "/*M!", "/* M!"))
		fixed.WriteString(token.Text)
		if copied = token.End(); (token.Is("-") || token.Is("/")) && strings.HasPrefix(text[copied:], token.Text) {
			fixed.WriteString(map[string]string{"-": "/*~~0~0*/", "/": " "}[token.Text]) // plan takes the comment out of labels
		}
	}
	if operators > operatorsMax {
		return "", newError(codeTooComplex, "The statement has more than %d names and operators", operatorsMax)
	}
	return fixed.String(), nil
}

func nestsDeeper(root ast.SQLNode, levels int) bool {
	deeper, atRoot := levels == 0, true
	_ = ast.Walk(func(node ast.SQLNode) (bool, error) { // the visitor returns no error
		descend := atRoot && !deeper
		deeper = deeper || (!atRoot && nestsDeeper(node, levels-1))
		atRoot = false
		return descend, nil
	}, root)
	return deeper
}

func syntaxErrorf(format string, args ...any) *Error {
	return newError(codeSyntax, "You have an error in your SQL syntax: "+format, args...)
}

// syntaxError says where parsing stopped. Unlike the parser's own message it quotes no value,
// because a mistyped statement may hold a secret.
func syntaxError(text string, err error) *Error {
	failure, ok := vterrors.AsSyntaxError(err)
	if !ok {
		return syntaxErrorf("it cannot be parsed")
	}
	reason, _, _ := strings.Cut(failure.Message, " at position ")
	var near, before lexer.Token
	for token := range lexer.Tokens(text) {
		if token.Start >= failure.Position-1 {
			break
		}
		before, near = near, token
	}
	place := fmt.Sprintf("near '%s'", near.Text)
	if near.Kind == lexer.String || near.Kind == lexer.Unclosed || before.Is("=") || before.Is("BY") {
		place = "near a value"
	}
	if reason == "syntax error" || strings.ContainsAny(reason, `'"`) {
		reason = "check the text"
	}
	if strings.HasPrefix(reason, "Every derived table") {
		return newError(codeDerivedAlias, "%s", reason)
	}
	return syntaxErrorf("%s %s at line %d", reason, place, 1+strings.Count(text[:near.Start], "\n"))
}
