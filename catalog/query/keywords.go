package query

import (
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/dolthub/vitess/go/vt/vterrors"

	"tarn/catalog/query/lexer"
)

// reservedWords are those that MySQL takes as names only in quotes.
const reservedWords = `
	accessible add all alter analyze and as asc asensitive before between bigint binary blob both by call cascade case change char character
	check collate column condition constraint continue convert create cross cube cume_dist current_date current_time current_timestamp
	current_user cursor database databases day_hour day_microsecond day_minute day_second dec decimal declare default delayed delete dense_rank
	desc describe deterministic distinct distinctrow div double drop dual each else elseif empty enclosed escaped except exists exit explain
	false fetch first_value float float4 float8 for force foreign from fulltext function generated get grant group grouping groups having
	high_priority hour_microsecond hour_minute hour_second if ignore in index infile inner inout insensitive insert int int1 int2 int3 int4 int8
	integer intersect interval into io_after_gtids io_before_gtids is iterate join json_table key keys kill lag last_value lateral lead leading
	leave left like limit linear lines load localtime localtimestamp lock long longblob longtext loop low_priority match maxvalue mediumblob
	mediumint mediumtext middleint minute_microsecond minute_second mod modifies natural not no_write_to_binlog nth_value ntile null numeric of
	on optimize optimizer_costs option optionally or order out outer outfile over partition percent_rank precision primary procedure purge range
	rank read reads read_write real recursive references regexp release rename repeat replace require resignal restrict return revoke right
	rlike row rows row_number schema schemas second_microsecond select sensitive separator set show signal smallint spatial specific sql
	sqlexception sqlstate sqlwarning sql_big_result sql_calc_found_rows sql_small_result ssl starting stored straight_join system table
	terminated then tinyblob tinyint tinytext to trailing trigger true undo union unique unlock unsigned update usage use using utc_date
	utc_time utc_timestamp values varbinary varchar varcharacter varying virtual when where while window with write xor year_month zerofill`

// quotedKeywordsMax bounds how often one statement is parsed.
const quotedKeywordsMax = 16

// parseText parses a statement, and returns the text that the tree's positions are in. The parser refuses hundreds
// of its keywords as names in one place or another, as in CREATE DATABASE data, so one that it stops at is quoted.
func (r *statement) parseText(text string, options ast.ParserOptions) (ast.Statement, string, error) {
	tree, err := ast.ParseWithOptions(r.ctx, text, options)
	for range quotedKeywordsMax {
		failure, isSyntax := vterrors.AsSyntaxError(err)
		if !isSyntax {
			break
		}
		advanced := slices.ContainsFunc(suspectKeywords(text, failure.Position), func(word lexer.Token) bool {
			quoted := text[:word.Start] + lexer.QuoteName(word.Text) + text[word.End():]
			retried, again := ast.ParseWithOptions(r.ctx, quoted, options)
			if next, isSyntax := vterrors.AsSyntaxError(again); again != nil && (!isSyntax || next.Position <= failure.Position+len("``")) {
				return false
			}
			tree, text, err = retried, quoted, again
			return true
		})
		if !advanced {
			break
		}
	}
	return tree, text, err
}

// suspectKeywords returns, of the token at a syntax error and the one before, the keywords that MySQL would take as names.
func suspectKeywords(text string, position int) (suspects []lexer.Token) {
	var third, before, near lexer.Token
	for token := range lexer.Tokens(text) {
		if token.Start >= position-1 {
			break
		}
		third, before, near = before, near, token
	}
	for _, pair := range [][2]lexer.Token{{before, near}, {third, before}} {
		previous, word := pair[0], pair[1]
		if word.Kind != lexer.Word || slices.ContainsFunc(strings.Fields(reservedWords), word.Is) {
			continue
		}
		called := strings.HasPrefix(strings.TrimSpace(text[word.End():]), "(") && !isAnyOf(previous, "table", "view", "exists", "into", ".")
		if kind, _ := ast.NewStringTokenizer(word.Text).Scan(); kind != ast.ID && !called {
			suspects = append(suspects, word)
		}
	}
	return suspects
}
