package scalar

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Every function takes the subject, the pattern and the match type first.
func regexpFunctions() []Function {
	return []Function{
		defineFallible("regexp_like", "sss>l", func(r *row) error {
			p, err := r.pattern(true)
			if err == nil {
				r.appendBool(p.Match(r.bytes(0)))
			}
			return err
		}),
		defineFallible("regexp_substr", "sssii>s", func(r *row) error {
			matches, err := r.matches(max(r.int(4), 1))
			if len(matches) > 0 {
				r.AppendBytes(r.bytes(0)[matches[0][0]:matches[0][1]])
			}
			return err
		}),
		defineFallible("regexp_instr", "sssiii>i", func(r *row) error {
			if r.int(5) != 0 && r.int(5) != 1 {
				return errors.New("incorrect arguments to regexp_instr: return_option must be 1 or 0")
			}
			matches, err := r.matches(max(r.int(4), 1))
			position := 0
			if len(matches) > 0 {
				position = utf8.RuneCount(r.bytes(0)[:matches[0][r.int(5)]]) + 1
			}
			r.AppendWord(int64(position))
			return err
		}),
		defineFallible("regexp_replace", "sssiis>s", regexpReplace),
	}
}

// Pattern is one of MySQL's regular expressions, respelled for RE2.
type Pattern struct {
	*regexp.Regexp
	// Boundaries says that it tests for word boundaries, which RE2 finds in ASCII text only.
	Boundaries bool
	// anchoredStart and anchoredEnd say that it has ^ or $.
	anchoredStart, anchoredEnd bool
}

const (
	wordClass  = `\pL\pM\p{Nd}\p{Pc}`
	spaceClass = `\t\n\v\f\r\x{85}\pZ`
	lineEnds   = `\n\v\f\r\x{85}\x{2028}\x{2029}`
)

func posixClass(name string) (string, bool) {
	class, ok := map[string]string{
		"alpha": `\pL\p{Nl}`, "alnum": `\pL\p{Nl}\p{Nd}`, "digit": `\p{Nd}`, "upper": `\p{Lu}`, "lower": `\p{Ll}`,
		"space": spaceClass, "blank": `\t\p{Zs}`, "punct": `\pP`, "cntrl": `\p{Cc}`, "word": wordClass,
		"xdigit": `\p{Nd}a-fA-F`, "graph": `\pL\pM\pN\pP\pS`, "print": `\pL\pM\pN\pP\pS\p{Zs}`,
	}[name]
	return class, ok
}

// CompilePattern compiles a pattern with MySQL's match type. If onlyTest, the extent of a match may be wrong.
func CompilePattern(source, matchType string, onlyTest bool) (*Pattern, error) {
	if strings.Trim(matchType, "cimnu") != "" {
		return nil, errors.New("incorrect arguments to a regular expression function: unknown match type")
	}
	if source == "" {
		return nil, errors.New("illegal argument to a regular expression")
	}
	var out strings.Builder
	if strings.LastIndex(matchType, "i") > strings.LastIndex(matchType, "c") {
		out.WriteString("(?i)")
	}
	multiline := strings.Contains(matchType, "m") || strings.Contains(source, "(?m")
	if strings.Contains(matchType, "m") {
		out.WriteString("(?m)")
	}
	if strings.Contains(matchType, "n") {
		out.WriteString("(?s)")
	}
	plainDot := strings.ContainsAny(matchType, "nu") || strings.Contains(source, "(?s")
	p, inClass := &Pattern{}, false
	for rest := source; rest != ""; {
		piece, size := rest[:1], 1
		switch {
		case rest[0] == '\\' && len(rest) > 1:
			piece, size = p.escape(rest, inClass)
		case inClass && strings.HasPrefix(rest, "[:"):
			name, _, _ := strings.Cut(rest[2:], ":]")
			class, ok := posixClass(name)
			if !ok || len(name)+4 > len(rest) {
				return nil, fmt.Errorf("regular expression %q: character class is not supported", source)
			}
			piece, size = class, len(name)+4
		case inClass && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return nil, fmt.Errorf("regular expression %q: nested sets are not supported", source)
		case inClass:
			inClass = rest[0] != ']'
		case rest[0] == '[':
			size = len(rest) - len(strings.TrimPrefix(strings.TrimPrefix(rest[1:], "^"), "]"))
			piece, inClass = rest[:size], true
		case rest[0] == '.' && !plainDot:
			piece = "[^" + lineEnds + "]"
		case rest[0] == '^':
			p.anchoredStart = true
		case rest[0] == '$' && !multiline && onlyTest: // in MySQL it also matches before a final line end
			piece = `(?:(?:\r\n|[` + lineEnds + `])?$)`
		case rest[0] == '$' && !multiline:
			p.anchoredEnd = true
		}
		out.WriteString(piece)
		rest = rest[size:]
	}
	var err error
	if p.Regexp, err = regexp.Compile(out.String()); err != nil {
		return nil, fmt.Errorf("regular expression %q is malformed or not supported: %w", source, err)
	}
	return p, nil
}

// escape respells the escape that rest starts with, and returns its length. MySQL's classes cover all of Unicode.
func (p *Pattern) escape(rest string, inClass bool) (string, int) {
	class := ""
	switch rest[1] {
	case 'd':
		return `\p{Nd}`, 2
	case 'D':
		return `\P{Nd}`, 2
	case 'b', 'B':
		p.Boundaries = true
	case 'A':
		p.anchoredStart = true
	case 'Q':
		quoted, _, closed := strings.Cut(rest[2:], `\E`)
		if !closed {
			return regexp.QuoteMeta(quoted), len(rest)
		}
		return regexp.QuoteMeta(quoted), len(quoted) + 4
	case 'w', 'W':
		class = wordClass
	case 's', 'S':
		class = spaceClass
	}
	negated := rest[1] < 'a'
	switch {
	case class == "" || inClass && negated:
		return rest[:2], 2
	case inClass:
		return class, 2
	case negated:
		return "[^" + class + "]", 2
	}
	return "[" + class + "]", 2
}

// pattern compiles the row's pattern, and refuses a subject on which RE2 would answer otherwise than MySQL.
func (r *row) pattern(onlyTest bool) (*Pattern, error) {
	p, err := compile(r, slices.Concat(r.bytes(2), []byte{0}, r.bytes(1)), func(string) (*Pattern, error) {
		return CompilePattern(r.text(1), r.text(2), onlyTest)
	})
	switch subject := r.bytes(0); {
	case err != nil:
		return nil, err
	case p.Boundaries && utf8.RuneCount(subject) != len(subject):
		return nil, errors.New(`\b in a regular expression is not supported on text beyond ASCII`)
	case p.anchoredEnd && bytes.HasSuffix(subject, []byte("\n")):
		return nil, errors.New(`$ in a regular expression is not supported on text that ends in a newline: use \z`)
	}
	return p, nil
}

// matches returns one occurrence from the row's starting position on, or all of them for 0.
func (r *row) matches(occurrence int64) ([][]int, error) {
	p, err := r.pattern(false)
	if err != nil {
		return nil, err
	}
	subject, position := r.bytes(0), r.int(3)
	if position < 1 || position > int64(utf8.RuneCount(subject))+1 {
		return nil, errors.New("index out of bounds in regular expression search")
	}
	if position > 1 && (p.anchoredStart || p.Boundaries) {
		return nil, errors.New(`^ and \b in a regular expression are not supported with a starting position`)
	}
	start, limit := runeOffset(subject, position-1), int(occurrence)
	if occurrence == 0 {
		limit = -1
	}
	matches := p.FindAllSubmatchIndex(subject[start:], limit)
	matches = matches[min(max(limit-1, 0), len(matches)):]
	for _, match := range matches {
		for i := range match {
			if match[i] >= 0 {
				match[i] += start
			}
		}
	}
	return matches, nil
}

func regexpReplace(r *row) error {
	matches, err := r.matches(max(r.int(4), 0))
	subject, template, out, done := r.bytes(0), r.bytes(5), r.Data, 0
	for _, match := range matches {
		out = append(out, subject[done:match[0]]...)
		for i := 0; i < len(template); i++ {
			switch {
			case template[i] == '\\':
				i++
				out = append(out, template[min(i, len(template)):min(i+1, len(template))]...)
			case template[i] != '$':
				out = append(out, template[i])
			default:
				group, start := 0, i
				for i+1 < len(template) && isDigit(template[i+1]) && group*10+int(template[i+1]-'0') < len(match)/2 {
					i++
					group = group*10 + int(template[i]-'0')
				}
				if i == start {
					return errors.New("$ in the replacement of a regular expression must name a group by its number")
				}
				if match[2*group] >= 0 {
					out = append(out, subject[match[2*group]:match[2*group+1]]...)
				}
				if len(out)-len(r.Data) > maxResultBytes {
					return nil
				}
			}
		}
		if done = match[1]; len(out)-len(r.Data) > maxResultBytes {
			return nil
		}
	}
	r.appendText(append(out, subject[done:]...))
	return err
}
