package query

import (
	"slices"
	"strings"

	"tarn/catalog/query/lexer"
)

// odbcListingBytesMax is several times what the driver's queries come to, with their variables written out.
const odbcListingBytesMax = 128 << 10

// rewriteODBCListing removes @name := value, which tarn lacks, from the queries with which MariaDB's ODBC driver lists
// columns and parameters. They assign a variable in every branch of one CASE, or as a whole column, and read it in later
// columns of the same row. So the CASE or the column can stand for it.
func rewriteODBCListing(text string) string {
	head := leadingTokens(text, 4)
	isListing := startsWith(head, "SELECT", "TABLE_SCHEMA", "AS", "TABLE_CAT") || startsWith(head, "SELECT", "SPECIFIC_SCHEMA", "AS", "PROCEDURE_CAT") ||
		startsWith(head, "SELECT", "NULL", "AS", "SCOPE")
	if !isListing || len(text) > odbcListingBytesMax || !strings.Contains(text, "@dt:=") {
		return text
	}
	var out strings.Builder
	tokens, copied := slices.Collect(lexer.Tokens(text)), 0
	values := map[string]string{}
	// The outermost CASE or CAST that the walk is in: its last token, where it starts in out, and what it assigns.
	last, start, assigned := -1, 0, ""
	for at := 0; at < len(tokens) && out.Len() < odbcListingBytesMax; at++ {
		token := tokens[at]
		out.WriteString(text[copied:token.Start])
		switch rest := tokens[at:]; {
		case token.Is("@") && len(rest) > 4 && startsWith(rest[2:], ":", "="):
			assigned, at = rest[1].Text, at+3
			if last < at && startsWith(rest[4:], "CAST", "(") {
				last, start = at+2+closing(rest[5:]), out.Len()
			}
		case token.Is("@") && len(rest) > 1 && values[rest[1].Text] != "":
			out.WriteString(values[rest[1].Text])
			at++
		case token.Is("CASE") && last < at:
			last, start = at+matching(rest, "CASE", "END"), out.Len()
			fallthrough
		default:
			out.WriteString(token.Text)
		}
		if copied = tokens[at].End(); at == last && assigned != "" {
			values[assigned], assigned = "("+out.String()[start:]+")", ""
		}
	}
	return out.String() + text[copied:]
}
