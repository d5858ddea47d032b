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
	buffer   collate.Buffer
	known    map[rune]rune
}

func (r *row) folder() *folder {
	f, _ := compile(r, nil, func(string) (*folder, error) {
		return &folder{collator: collate.New(language.Und, collate.Loose), known: map[rune]rune{}}, nil
	})
	return f
}

// foldedKey returns bytes that compare as the text does without regard to case and accents.
func foldedKey(r *row) {
	f := r.folder()
	f.buffer.Reset()
	r.AppendBytes(f.collator.Key(&f.buffer, r.bytes(0)))
}

// fold prepares text for a LIKE that ignores case and accents, which MySQL matches character by character.
func fold(r *row) {
	f, out := r.folder(), r.Data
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
