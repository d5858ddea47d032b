package sqlfuncs

import (
	"strings"

	"github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/query/lexer"
)

// The verbs of the statements on marts.
const (
	martCreate     = "CREATE"
	martAlter      = "ALTER"
	martDrop       = "DROP"
	martShowCreate = "SHOW CREATE"
	martShowAll    = "SHOW"
	martExplain    = "EXPLAIN"
)

// martStatement is a statement on marts, parsed. It is also what EXPLAIN is given.
type martStatement struct {
	text, verb string
	createMode
	ifExists bool
	// name has no database if the statement gives none. For SHOW MARTS it has only that.
	name    catalog.Name
	options optionChanges
	// refresh is empty, paused nil and query empty, where the statement leaves them out.
	refresh  catalog.RefreshPolicy
	schedule string
	paused   *bool
	query    string
}

// isOnMarts looks at the first few words only, because every statement passes through it.
func isOnMarts(text string) bool {
	opening := ""
	for token := range lexer.Tokens(text) {
		switch word := strings.ToUpper(token.Text); {
		case token.Kind != lexer.Word || len(opening) > len("EXPLAIN CREATE OR REPLACE "):
			return false
		case word == "MARTS" || word == "MATERIALIZED" && opening == "SHOW ":
			return opening == "SHOW "
		case word == "MART" || word == "MATERIALIZED":
			switch strings.TrimPrefix(opening, "EXPLAIN ") {
			case "CREATE ", "CREATE OR REPLACE ", "ALTER ", "DROP ", "SHOW CREATE ":
				return true
			}
			rest := text[token.End():] // EXPLAIN mart describes a table of that name
			return opening == "EXPLAIN " && !lexer.IsBlank(rest) && !strings.HasPrefix(strings.TrimSpace(rest), ".")
		default:
			opening += word + " "
		}
	}
	return false
}

// cutQuery splits a statement at its first AS.
func cutQuery(text string) (head, query string, found bool) {
	var previous lexer.Token
	for token := range lexer.Tokens(text) {
		if token.Is("AS") && !previous.Is(".") {
			return text[:token.Start], strings.TrimSpace(text[token.End():]), true
		}
		previous = token
	}
	return text, "", false
}

// parseMart reads one statement, and returns nil if it is not on marts.
func parseMart(text string) (*martStatement, error) {
	if !isOnMarts(text) {
		return nil, nil
	}
	head, query, hasQuery := cutQuery(text)
	s, p := &martStatement{text: text, query: query}, newParser(head)
	explains := p.accept(martExplain)
	switch {
	case p.accept(martCreate):
		p.createMart(s)
	case explains:
		p.martName(s, "")
	case p.accept(martAlter):
		p.alterMart(s)
	case p.accept(martDrop):
		s.verb, s.ifExists = martDrop, p.martName(s, "IF EXISTS")
	default:
		p.showMarts(s)
	}
	switch {
	case p.kind != 0:
		p.expected("the end of the statement, or a clause of a mart")
	case s.verb == martCreate && !hasQuery, hasQuery && query == "":
		p.expected("AS and a SELECT")
	case hasQuery && s.verb != martCreate && s.verb != martAlter:
		p.fail("syntax error: this statement takes no AS")
	}
	if explains {
		s.verb = martExplain
	}
	return s, p.err
}

// martName reads the kind of object, then a phrase that may be there, then a name. It reports whether the phrase was.
func (p *parser) martName(s *martStatement, phrase string) (present bool) {
	if !p.accept("MART") {
		p.expect("MATERIALIZED VIEW")
	}
	present = phrase != "" && p.accept(phrase)
	if s.name.Table = p.name("the mart's name"); p.accept(".") {
		s.name = catalog.Name{Database: s.name.Table, Table: p.name("the mart's name")}
	}
	return present
}

func (p *parser) createMart(s *martStatement) {
	s.verb, s.orReplace = martCreate, p.accept("OR REPLACE")
	if s.ifNotExists = p.martName(s, "IF NOT EXISTS"); s.orReplace && s.ifNotExists {
		p.fail("OR REPLACE and IF NOT EXISTS cannot be used together")
	}
	p.refreshClause(s)
	if p.accept("WITH") {
		s.options = p.options(false)
	}
	p.refreshClause(s)
}

func (p *parser) alterMart(s *martStatement) {
	s.verb, s.ifExists = martAlter, p.martName(s, "IF EXISTS")
	switch {
	case p.accept("SET"):
		s.options = p.options(true)
	case p.at("PAUSE"), p.at("RESUME"):
		s.paused = new(strings.EqualFold(p.next(), "PAUSE"))
	case !p.at("REFRESH") && s.query == "":
		p.expected("SET, REFRESH, PAUSE, RESUME or AS")
	}
	p.refreshClause(s)
}

func (p *parser) refreshClause(s *martStatement) {
	if s.refresh != "" || !p.accept("REFRESH") {
		return
	}
	for _, policy := range []catalog.RefreshPolicy{catalog.OnChange, catalog.Manual, catalog.Every, catalog.Cron} {
		if !p.accept(string(policy)) {
			continue
		}
		if s.refresh = policy; policy == catalog.Every || policy == catalog.Cron {
			if p.kind != sqlparser.STRING {
				p.expected("a schedule in quotes")
			}
			s.schedule = p.next()
		}
		return
	}
	p.expected("ON CHANGE, EVERY, CRON or MANUAL")
}

func (p *parser) showMarts(s *martStatement) {
	if p.expect("SHOW"); p.accept("CREATE") {
		s.verb = martShowCreate
		p.martName(s, "")
		return
	}
	if s.verb = martShowAll; !p.accept("MARTS") {
		p.expect("MATERIALIZED VIEWS")
	}
	if p.accept("FROM") || p.accept("IN") {
		s.name.Database = p.name("a database's name")
	}
}

// printPolicy returns what follows REFRESH.
func printPolicy(mart *catalog.Mart) string {
	if mart.Schedule == "" {
		return string(mart.Refresh)
	}
	return string(mart.Refresh) + " " + quoteString(mart.Schedule)
}

// printMart returns the statement that creates a mart.
func printMart(def catalog.Table) string {
	options := optionChanges{set: def.Mart.Options}.print(func(string) bool { return false })
	return "CREATE MART " + printName(def.Database) + "." + printName(def.Name) + withClause(options) +
		" REFRESH " + printPolicy(def.Mart) + " AS " + def.Mart.Select
}
