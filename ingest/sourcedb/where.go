package sourcedb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxConditionBytes = 1 << 20

// mayPrecedeParenthesis lists the keywords, types and functions that a condition may use before "(". A read-only
// transaction alone would let a function read the source's files or end its sessions.
const mayPrecedeParenthesis = `and or not xor in any all some between like ilike to is from for case when then else row array interval zone div
	cast convert char character varchar varying decimal numeric datetime timestamptz binary bit
	coalesce nullif ifnull if greatest least abs ceil ceiling floor round trunc truncate mod sign power sqrt
	lower upper length char_length octet_length trim ltrim rtrim left right substr substring position replace concat md5 starts_with
	date time timestamp now current_timestamp current_date curdate utc_timestamp extract date_part date_trunc date_add date_sub datediff
	year quarter month day hour minute second to_char to_date to_timestamp date_format from_unixtime unix_timestamp
	json_extract json_unquote json_length json_typeof jsonb_typeof cardinality array_length`

// parseCondition makes sure that text, put in parentheses, is one condition on a table's own
// columns. It returns it with each name in backquotes as quote writes that.
func parseCondition(kind, text string, quote func(name string) string) (string, error) {
	switch {
	case len(text) > maxConditionBytes:
		return "", fmt.Errorf("it is longer than %d bytes", maxConditionBytes)
	case strings.ContainsRune(text, 0):
		return "", errors.New("it holds a zero byte")
	case strings.Contains(text, `\'`) || strings.Contains(text, `\"`):
		// Only then could the source disagree on where a string ends.
		return "", errors.New("it has a backslash before a quote; write a quote twice instead")
	}
	refused := `;$\{}`
	if kind == MySQL {
		refused += "#@"
	}
	var parsed strings.Builder
	allowed := strings.Fields(mayPrecedeParenthesis)
	depth, name := 0, "" // name is the last token, if it could be a function's
	for rest := text; rest != ""; {
		c, length, previous := rest[0], 1, name
		name = ""
		switch {
		case c <= ' ':
			name = previous
		case c == '\'' || c == '"' || c == '`':
			if length = strings.IndexByte(rest[1:], c) + 2; length == 1 {
				return "", errors.New("a quote is not closed")
			}
			name = rest[:length]
		case isDigit(c) || c == '.' && len(rest) > 1 && isDigit(rest[1]):
			length = len(rest) - len(strings.TrimLeft(rest, "0123456789."))
			if word := rest[length:]; word != "" && isWordByte(word[0]) && !isExponent(word) {
				return "", errors.New("a number runs into a name")
			}
		case isWordByte(c):
			for length < len(rest) && isWordByte(rest[length]) {
				length++
			}
			if name = strings.ToLower(rest[:length]); name == "select" || name == "table" {
				return "", errors.New("it has a subquery")
			}
		case c == '.':
			return "", errors.New("it has a qualified name; use the column's name alone")
		case strings.HasPrefix(rest, "--") || strings.HasPrefix(rest, "/*"):
			return "", errors.New("it has a comment")
		case strings.IndexByte(refused, c) >= 0:
			return "", fmt.Errorf("it has %q outside quotes", c)
		case c == '(':
			if depth++; previous != "" && !slices.Contains(allowed, previous) {
				return "", fmt.Errorf("it calls %.64s, which is not among the functions that a condition may use", previous)
			}
		case c == ')':
			if depth--; depth < 0 {
				return "", errors.New("it closes a parenthesis that it did not open")
			}
		}
		if c == '`' {
			parsed.WriteString(quote(rest[1 : length-1]))
		} else {
			parsed.WriteString(rest[:length])
		}
		rest = rest[length:]
	}
	if depth > 0 {
		return "", errors.New("a parenthesis is not closed")
	}
	return parsed.String(), nil
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isWordByte(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' || c >= 0x80 }

// isExponent reports whether text starts with a number's exponent that runs into no name.
func isExponent(text string) bool {
	digits := strings.TrimLeft(text[1:], "+-")
	rest := strings.TrimLeft(digits, "0123456789")
	return text[0]|0x20 == 'e' && len(rest) < len(digits) && (rest == "" || !isWordByte(rest[0]))
}
