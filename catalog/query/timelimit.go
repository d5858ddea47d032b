package query

import (
	"math"
	"regexp"
	"strconv"
	"time"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/query/lexer"
)

var timeLimitHint = regexp.MustCompile(`(?i)^\s*/\*\+(?:[^*]|\*[^/])*?\bMAX_EXECUTION_TIME\s*\(\s*(\d+)\s*\)`)

// limitTime ends a SELECT that outlasts its hint, or else the session's max_execution_time.
func (r *statement) limitTime(text string) {
	if _, ok := r.tree.(ast.SelectStatement); !ok {
		return
	}
	millis, _ := r.session.variable("max_execution_time").(int64)
	if hinted := hintedMillis(text); hinted > 0 {
		millis = hinted
	}
	if millis <= 0 {
		return
	}
	timer := time.AfterFunc(time.Duration(min(millis, math.MaxUint32))*time.Millisecond, func() {
		r.abort(newError(codeTimeLimit, "Query execution was interrupted, maximum statement execution time exceeded"))
	})
	r.cleanups = append(r.cleanups, func() { timer.Stop() })
}

// hintedMillis reads the hint that follows the statement's own SELECT, or returns zero.
func hintedMillis(text string) int64 {
	depth, first := 0, true
	for token := range lexer.Tokens(text) {
		switch {
		case token.Is("(") && !first:
			depth++
		case token.Is(")"):
			depth--
		case token.Is("SELECT") && depth == 0:
			match := timeLimitHint.FindStringSubmatch(text[token.End():])
			if match == nil {
				return 0
			}
			millis, _ := strconv.ParseInt(match[1], 10, 64) // too many digits give the largest value
			return millis
		}
		first = first && token.Is("(")
	}
	return 0
}
