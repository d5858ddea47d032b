package query

import (
	"slices"
	"strings"

	"tarn/catalog/query/lexer"
)

// transactionTokensMax is more than any transaction statement has.
const transactionTokensMax = 32

// phrase is the rest of a short statement.
type phrase []lexer.Token

// take consumes the words, which are separated by spaces, if they come next.
func (p *phrase) take(words string) bool {
	expected := strings.Fields(words)
	if !startsWith(*p, expected...) {
		return false
	}
	*p = (*p)[len(expected):]
	return true
}

// name consumes a bare or quoted name. It is empty if none comes next.
func (p *phrase) name() string {
	if len(*p) == 0 || ((*p)[0].Kind != lexer.Word && (*p)[0].Kind != lexer.Name) {
		return ""
	}
	token := (*p)[0]
	if *p = (*p)[1:]; token.Kind == lexer.Word {
		return token.Text
	}
	return strings.ReplaceAll(token.Text[1:len(token.Text)-1], "``", "`")
}

// recognizeTransaction reads the transaction statements, since the parser forgets or lacks most of their clauses.
func recognizeTransaction(text string) (handler, error) {
	words := phrase(leadingTokens(text, transactionTokensMax))
	var run func(*statement) error
	switch {
	case words.take("START TRANSACTION"):
		run = words.start()
	case words.take("BEGIN WORK"), words.take("BEGIN"):
		run = new(phrase).start()
	case words.take("COMMIT WORK"), words.take("COMMIT"):
		run = words.finish(false)
	case words.take("ROLLBACK WORK"), words.take("ROLLBACK"):
		if words.take("TO SAVEPOINT") || words.take("TO") {
			run = words.onSavepoint(func(r *statement, name string) error { return r.leaveSavepoint(name, true) })
		} else {
			run = words.finish(true)
		}
	case words.take("RELEASE SAVEPOINT"):
		run = words.onSavepoint(func(r *statement, name string) error { return r.leaveSavepoint(name, false) })
	case words.take("SAVEPOINT"):
		run = words.onSavepoint((*statement).setSavepoint)
	case words.take("SET TRANSACTION"):
		run = words.setNext()
	case words.take("UNLOCK TABLES"), words.take("UNLOCK TABLE"):
		run = func(r *statement) error {
			r.session.unlockTables()
			return nil
		}
	default:
		return nil, nil
	}
	if run == nil || len(words) > 0 {
		return nil, syntaxErrorf("check the clauses of the transaction statement")
	}
	return withoutResult(run), nil
}

// clauses consumes a list, with commas between, of some of the choices.
func (p *phrase) clauses(choices ...string) (taken []string) {
	for rest := *p; len(taken) == 0 || rest.take(","); *p = rest {
		at := slices.IndexFunc(choices, rest.take)
		if at < 0 {
			break
		}
		taken = append(taken, choices[at])
	}
	return taken
}

// amended returns the characteristics as the clauses change them.
func (c characteristics) amended(clauses []string) characteristics {
	for _, clause := range clauses {
		if level, ok := strings.CutPrefix(clause, "ISOLATION LEVEL "); ok {
			c.repeatable = isRepeatable(level)
		} else if strings.HasPrefix(clause, "READ") {
			c.readOnly = clause == "READ ONLY"
		}
	}
	return c
}

func (p *phrase) start() func(*statement) error {
	const consistent = "WITH CONSISTENT SNAPSHOT"
	clauses := p.clauses("READ ONLY", "READ WRITE", consistent)
	return func(r *statement) error {
		r.startTransaction(r.session.nextCharacteristics().amended(clauses), slices.Contains(clauses, consistent))
		return nil
	}
}

// setNext reads a SET TRANSACTION without SESSION, which speaks of the next transaction alone.
func (p *phrase) setNext() func(*statement) error {
	clauses := p.clauses("READ ONLY", "READ WRITE", "ISOLATION LEVEL READ COMMITTED", "ISOLATION LEVEL READ UNCOMMITTED",
		"ISOLATION LEVEL REPEATABLE READ", "ISOLATION LEVEL SERIALIZABLE")
	if len(clauses) == 0 {
		return nil
	}
	return func(r *statement) error {
		if r.session.InTransaction() {
			return newError(codeInTransaction, "Transaction characteristics can't be changed while a transaction is in progress")
		}
		r.session.next = new(r.session.nextCharacteristics().amended(clauses))
		return nil
	}
}

func (p *phrase) finish(rollback bool) func(*statement) error {
	chain := !p.take("AND NO CHAIN") && p.take("AND CHAIN")
	if !p.take("NO RELEASE") && p.take("RELEASE") {
		return func(*statement) error { return unsupported("COMMIT or ROLLBACK with RELEASE", "close the connection") }
	}
	return func(r *statement) error { return r.finishTransaction(rollback, chain) }
}

func (p *phrase) onSavepoint(run func(*statement, string) error) func(*statement) error {
	name := p.name()
	if name == "" {
		return nil
	}
	return func(r *statement) error { return run(r, name) }
}
