package web

import (
	"fmt"
	"net/http"

	"tarn/catalog/query"
	"tarn/catalog/query/lexer"
)

const (
	consoleRowsMax       = 10_000
	consoleStatementsMax = 100
)

type script struct {
	SQL, Database string
	// Rows is how many rows each statement may return.
	Rows int
	// Single refuses text that holds several statements.
	Single bool
}

func (s script) statements() (statements []string, err error) {
	if s.Rows < 1 || s.Rows > consoleRowsMax {
		return nil, refusal{http.StatusBadRequest, fmt.Sprintf("the row limit must be from 1 to %d", consoleRowsMax)}
	}
	if s.Single {
		return []string{s.SQL}, nil
	}
	for rest := s.SQL; !lexer.IsBlank(rest); {
		if len(statements) == consoleStatementsMax {
			return nil, refusal{http.StatusBadRequest, fmt.Sprintf("more than %d statements: use `tarn sql` for long scripts", consoleStatementsMax)}
		}
		var statement string
		statement, rest, _ = lexer.Cut(rest)
		statements = append(statements, statement)
	}
	return statements, nil
}

// runSQL runs a script in a session of its own, up to the first failure. It stops when the client goes.
func (s *site) runSQL(w http.ResponseWriter, r *http.Request, v visitor) error {
	var given script
	if err := readJSON(w, r, query.StatementBytesMax, &given); err != nil {
		return err
	}
	statements, err := given.statements()
	if err != nil {
		return err
	}
	in := s.newReader(r.Context(), v, query.Client{})
	defer in.session.Close()
	if given.Database != "" {
		if err := in.session.Use(r.Context(), given.Database); err != nil {
			return refusal{http.StatusBadRequest, err.Error()}
		}
	}
	results := []result{}
	for _, statement := range statements {
		if r.Context().Err() != nil {
			return r.Context().Err()
		}
		if results = append(results, in.read(given.Rows, statement)); results[len(results)-1].Error != "" {
			break
		}
	}
	return reply(w, map[string]any{"results": results, "database": in.session.Database(), "leftOpen": in.session.InTransaction()})
}
