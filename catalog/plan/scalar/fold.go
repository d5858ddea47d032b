package scalar

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// folder picks one character to stand for all that differ from it only in case and accents.
type folder struct {
	collator *collate.Collator
	known    map[rune]rune
}

// fold prepares text for a LIKE that ignores case and accents, which MySQL matches character by character.
func fold(r *row) {
	f, _ := compile(r, nil, func(string) (*folder, error) {
		return &folder{collate.New(language.Und, collate.Loose), map[rune]rune{}}, nil
	})
	out := r.Data
	for _, c := range r.text(0) {
		out = utf8.AppendRune(out, f.fold(c))
	}
	r.appendText(out)
}

func (f *folder) fold(c rune) rune {
	if c <= unicode.MaxASCII {
		return unicode.ToLower(c)
	}
	if folded, ok := f.known[c]; ok {
		return folded
	}
	base, _ := utf8.DecodeRuneInString(norm.NFD.String(string(c)))
	f.known[c] = c
	// Some letters, such as ø, have no decomposition and yet sort with a plain one.
	for _, candidate := range "abcdefghijklmnopqrstuvwxyz" + string(unicode.ToLower(unicode.ToUpper(base))) {
		if f.collator.CompareString(string(c), string(candidate)) == 0 {
			f.known[c] = candidate
			break
		}
	}
	return f.known[c]
}
