package scalar

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/dolthub/go-mysql-server/sql/encodings"
	"golang.org/x/text/unicode/norm"
)

// weight is a character's rank under utf8mb4_0900_ai_ci. That of an accent or a control character is 0.
func weight(c rune) int32 { return encodings.Utf8mb4_0900_ai_ci_RuneWeight(c) }

// ligatures are the characters that compare as several others, though Unicode does not decompose them so.
// Each is followed by those others.
const ligatures = "Æae|ßss|Œoe|ƍzw|ƾts|ȸdb|ȹqp|ʣdz|ʤdƷ|ʥdʑ|ʧtƩ|ʨtɕ|ʩfŊ|ʪls|ʫlz|ϏΚΆͺ|װוו|ױוי|ײיי|ৎত্|ൎര്|ൔമ്|ൕയ്|" +
	"ൖഴ്|ൺണ്|ൻന്|ൽല്|ൾള്|ൿക്|ༀཨོ|ဿသ္သ|ᛮᛅᛚ|ᛯᛗᛗ|ᛰᚦᚦ|ᤝᤈᤩ|ᤞᤋᤪ|᧞ᦜᦶ|᧟ᦜᦶᧁ|ᩔᩆ᩠ᩆ|ᵺth|ᷕao|ᷖav|Ỻll|⅍a/s|⓫11|" +
	"⓬12|⓭13|⓮14|⓯15|⓰16|⓱17|⓲18|⓳19|⓴20|⓾10|ⳤⲔⲀⲒ|ⷵСТ|〆しめ|〼ます|㉊30|㉋40|㉌50|㉍60|㉎70|㉏80|ꘓꔌꘋ|ꘔꔞꘋ|ꘕꔳꘋ|" +
	"ꘖꕇꘌ|ꘗꕒꘋ|ꘘꕘꘌ|ꘙꕚꘌ|ꘚꕠꘋ|ꘛꖅꘋ|ꘜꖴꘋ|ꘝꗋꘋ|ꘞꗑꘌ|ꘟꗘꘋ|Ꜩtz|Ꜳaa|Ꜷau|Ꜽay|Ꝏoo|Ꝡvy|ﷺصلى الله|🆋ic|🆌pa|🆍sa|🆎ab|🆏wc|" +
	"🆑cl|🆒cool|🆓free|🆔id|🆕new|🆖ng|🆗ok|🆘sos|🆙up!|🆚vs|🆛3d|🆜2nd scr|🆝2k|🆞4k|🆟8k|🆠5.1|🆡7.1|🆢22.2|🆣60p|" +
	"🆤120p|🆦hc|🆧hdr|🆨hi res|🆩lossless|🆪shv|🆫uhd|🆬vod"

// undivided are the characters that Unicode decomposes, and the collation does not.
const undivided = "\u013f\u0140\u0f73\u0f75\u0f76\u0f77\u0f78\u0f79\u0f81\u32ff\U0001f16c"

// spellings has the ligatures by weight, which stands for their other cases and accents too.
var spellings = sync.OnceValue(func() map[int32]string {
	all := map[int32]string{}
	for entry := range strings.SplitSeq(ligatures, "|") {
		c, size := utf8.DecodeRuneInString(entry)
		all[weight(c)] = entry[size:]
	}
	return all
})

var asciiWeights = sync.OnceValue(func() (all [utf8.RuneSelf]int32) {
	for c := range all {
		all[c] = weight(rune(c))
	}
	return all
})

// foldedKey returns bytes that compare as the text does without regard to case and accents.
func foldedKey(r *row) { r.appendText(appendFoldedKey(r.Data, r.text(0), asciiWeights())) }

func appendFoldedKey(key []byte, text string, ascii [utf8.RuneSelf]int32) []byte {
	for _, c := range text {
		var own int32
		if c < utf8.RuneSelf {
			own = ascii[c]
		} else if parts := spelling(c); parts != "" {
			key = appendFoldedKey(key, parts, ascii)
		} else {
			own = weight(c)
		}
		if own != 0 {
			key = append(key, byte(own>>16), byte(own>>8), byte(own))
		}
	}
	return key
}

// spelling returns the several characters that c compares as, or "" if it stands for itself.
func spelling(c rune) string {
	isSyllable := func(c rune) bool { return c >= '\uac00' && c <= '\ud7a3' } // of Hangul
	if isSyllable(c) {
		return norm.NFD.String(string(c))
	}
	if parts, ok := spellings()[weight(c)]; ok {
		return parts
	}
	parts := slices.DeleteFunc([]rune(norm.NFKC.String(string(c))), func(part rune) bool { return weight(part) == 0 })
	if len(parts) > 1 && !strings.ContainsRune(undivided, c) || len(parts) == 1 && isSyllable(parts[0]) {
		return string(parts)
	}
	return ""
}

// fold prepares text for a LIKE that ignores case and accents, which MySQL matches character by character.
// All but the wildcards and their escape give way to one character for each weight.
func fold(r *row) {
	const pastSurrogates = 0x800
	out := r.Data
	for _, c := range r.text(0) {
		if c != '%' && c != '_' && c != '\\' {
			if c = weight(c) + unicode.MaxASCII; c >= 0xd800 {
				c += pastSurrogates
			}
		}
		out = utf8.AppendRune(out, c)
	}
	r.appendText(out)
}
