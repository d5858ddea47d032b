package scalar

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"
)

func textFunctions() []Function {
	quoter := strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\0`, "\x1a", `\Z`)
	return []Function{
		define("upper", "s>s", func(r *row) { r.AppendBytes(bytes.ToUpper(r.bytes(0))) }),
		define("substring", "sii>s", func(r *row) { r.AppendBytes(substring(r.bytes(0), r.int(1), r.int(2))) }),
		define("substring_index", "ssi>s", func(r *row) { r.AppendBytes(substringIndex(r.bytes(0), r.bytes(1), r.int(2))) }),
		define("trim", "ssll>s", trim),
		define("locate", "ssi>i", locate),
		define("insert", "siis>s", insert),
		define("pad", "sisl>s", pad),
		define("repeat", "si>s", func(r *row) {
			if count := max(0, min(r.int(1), maxResultBytes+1)); count*int64(len(r.bytes(0))) <= maxResultBytes {
				r.AppendBytes(bytes.Repeat(r.bytes(0), int(count)))
			}
		}),
		define("reverse", "s>s", func(r *row) {
			runes := bytes.Runes(r.bytes(0))
			slices.Reverse(runes)
			r.AppendString(string(runes))
		}),
		define("quote", "s>s", func(r *row) { r.AppendString("'" + quoter.Replace(r.text(0)) + "'") }),
		define("like_pattern", "ss>s", func(r *row) { r.AppendString(likePattern(r.text(0), r.text(1))) }),
		define("fold", "s>s", fold),
		define("folded_key", "s>b", foldedKey),
		define("first_byte", "b>i", func(r *row) {
			first, _ := bytes.NewReader(r.bytes(0)).ReadByte() // 0 for the empty string
			r.AppendWord(int64(first))
		}),
		define("crc32", "b>i", func(r *row) { r.AppendWord(int64(crc32.ChecksumIEEE(r.bytes(0)))) }),
		define("sha2", "bi>s", sha2),
		define("unhex", "s>b", func(r *row) {
			if data, err := hex.DecodeString(strings.Repeat("0", len(r.bytes(0))%2) + r.text(0)); err == nil {
				r.AppendBytes(data)
			}
		}),
		define("to_base64", "b>s", func(r *row) {
			const lineLength = 76
			lines := slices.Chunk(base64.StdEncoding.AppendEncode(nil, r.bytes(0)), lineLength)
			r.AppendBytes(bytes.Join(slices.Collect(lines), []byte("\n")))
		}),
		define("from_base64", "s>b", func(r *row) {
			if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(r.text(0)), "")); err == nil {
				r.AppendBytes(data)
			}
		}),
		define("utf8", "b>s", func(r *row) {
			if utf8.Valid(r.bytes(0)) {
				r.AppendBytes(r.bytes(0))
			}
		}),
		defineFallible("join_distinct", "ss>s", joinDistinct),
	}
}

// runeOffset returns where the character after the first count starts, or the length of text.
func runeOffset(text []byte, count int64) int {
	at := 0
	for ; count > 0 && at < len(text); count-- {
		_, size := utf8.DecodeRune(text[at:])
		at += size
	}
	return at
}

func substring(text []byte, position, length int64) []byte {
	if position < 0 {
		position += int64(utf8.RuneCount(text)) + 1
	}
	if position <= 0 {
		return nil
	}
	text = text[runeOffset(text, position-1):]
	return text[:runeOffset(text, length)]
}

func substringIndex(text, separator []byte, count int64) []byte {
	if count == 0 || len(separator) == 0 {
		return nil
	}
	before := count // the separators to pass, counted from the left as MySQL does
	if count < 0 {
		before = int64(bytes.Count(text, separator)) + count + 1
		if before <= 0 {
			return text
		}
	}
	end := 0
	for ; before > 0; before-- {
		at := bytes.Index(text[end:], separator)
		if at < 0 {
			return text
		}
		end += at + len(separator)
	}
	if count < 0 {
		return text[end:]
	}
	return text[:end-len(separator)]
}

func trim(r *row) {
	text, cut := r.bytes(0), r.bytes(1)
	for r.int(2) != 0 && len(cut) > 0 && bytes.HasPrefix(text, cut) {
		text = text[len(cut):]
	}
	for r.int(3) != 0 && len(cut) > 0 && bytes.HasSuffix(text, cut) {
		text = text[:len(text)-len(cut)]
	}
	r.AppendBytes(text)
}

func locate(r *row) {
	needle, text, start := r.bytes(0), r.bytes(1), r.int(2)
	rest := text[runeOffset(text, start-1):]
	at := bytes.Index(rest, needle)
	switch {
	case start < 1 || at < 0 || start > int64(utf8.RuneCount(text))+1:
		r.AppendWord(0)
	case len(needle) == 0: // MySQL counts bytes here
		r.AppendWord(int64(len(text)-len(rest)) + 1)
	default:
		r.AppendWord(start + int64(utf8.RuneCount(rest[:at])))
	}
}

func insert(r *row) {
	text, position, length := r.bytes(0), r.int(1), r.int(2)
	start := runeOffset(text, position-1)
	if position < 1 || position > int64(len(text)) { // MySQL counts bytes here
		r.AppendBytes(text)
		return
	}
	end := len(text)
	if length >= 0 {
		end = start + runeOffset(text[start:], length)
	}
	r.AppendBytes(slices.Concat(text[:start], r.bytes(3), text[end:]))
}

func pad(r *row) {
	text, length, filler := r.bytes(0), r.int(1), r.bytes(2)
	missing := length - int64(utf8.RuneCount(text))
	switch {
	case length < 0 || length > maxResultBytes/utf8.UTFMax:
	case missing <= 0:
		r.AppendBytes(text[:runeOffset(text, length)])
	case len(filler) == 0:
		r.AppendBytes(nil)
	default:
		padding := bytes.Repeat(filler, int(missing)/utf8.RuneCount(filler)+1)
		padding = padding[:runeOffset(padding, missing)]
		if r.int(3) != 0 {
			text, padding = padding, text
		}
		r.appendText(append(append(r.Data, text...), padding...))
	}
}

// likePattern respells a LIKE pattern so that a backslash escapes %, _ and itself, and nothing else.
func likePattern(pattern, escape string) string {
	var out strings.Builder
	runes := []rune(pattern)
	for i := 0; i < len(runes); i++ {
		escaped := string(runes[i]) == escape && i+1 < len(runes)
		if escaped {
			i++
		}
		if runes[i] == '\\' || escaped && (runes[i] == '%' || runes[i] == '_') {
			out.WriteByte('\\')
		}
		out.WriteRune(runes[i])
	}
	return out.String()
}

func sha2(r *row) {
	switch r.int(1) {
	case 224:
		sum := sha256.Sum224(r.bytes(0))
		r.appendText(hex.AppendEncode(r.Data, sum[:]))
	case 0, 256:
		sum := sha256.Sum256(r.bytes(0))
		r.appendText(hex.AppendEncode(r.Data, sum[:]))
	case 384:
		sum := sha512.Sum384(r.bytes(0))
		r.appendText(hex.AppendEncode(r.Data, sum[:]))
	case 512:
		sum := sha512.Sum512(r.bytes(0))
		r.appendText(hex.AppendEncode(r.Data, sum[:]))
	}
}

// joinDistinct joins the first occurrences of the strings in a JSON array.
func joinDistinct(r *row) error {
	var items []string
	if err := json.Unmarshal(r.bytes(0), &items); err != nil {
		return err
	}
	seen := make(map[string]bool, len(items))
	items = slices.DeleteFunc(items, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
	r.AppendString(strings.Join(items, r.text(1)))
	return nil
}
