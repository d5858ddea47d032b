package scalar

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func encodingFunctions() []Function {
	return []Function{
		define("slice_bytes", "bii>b", func(r *row) {
			data, start := r.bytes(0), r.int(1)-1
			size := int64(len(data))
			if r.int(1) < 0 {
				start = r.int(1) + size
			}
			if start < 0 || start > size {
				start = size
			}
			r.AppendBytes(data[start:][:max(0, min(r.int(2), size-start))])
		}),
		define("reverse_bytes", "b>b", func(r *row) {
			data := slices.Clone(r.bytes(0))
			slices.Reverse(data)
			r.AppendBytes(data)
		}),
		define("pad_bytes", "bi>b", func(r *row) {
			if size := r.int(1); size >= 0 && size <= maxResultBytes {
				data := make([]byte, size)
				copy(data, r.bytes(0))
				r.AppendBytes(data)
			}
		}),
		define("char", "i>b", func(r *row) {
			data := binary.BigEndian.AppendUint32(nil, uint32(r.int(0)))
			r.AppendBytes(append(bytes.TrimLeft(data[:3], "\x00"), data[3]))
		}),
		define("ord", "s>i", func(r *row) {
			var code int64
			for _, c := range r.bytes(0)[:runeOffset(r.bytes(0), 1)] {
				code = code<<8 | int64(c)
			}
			r.AppendWord(code)
		}),
		define("export_set", "isssi>s", func(r *row) {
			names := make([]string, min(uint64(r.int(4)), 64))
			choices, size := [2]string{r.text(2), r.text(1)}, (len(names)-1)*len(r.bytes(3))
			for i := range names {
				names[i] = choices[r.int(0)>>i&1]
				size += len(names[i])
			}
			if size <= maxResultBytes {
				r.AppendString(strings.Join(names, r.text(3)))
			}
		}),
		define("soundex", "s>s", func(r *row) { r.AppendBytes(soundex(r.text(0))) }),
		define("inet_aton", "s>i", inetAton),
		define("inet_ntoa", "i>s", func(r *row) {
			if n := r.int(0); n>>32 == 0 {
				r.AppendString(fmt.Sprintf("%d.%d.%d.%d", n>>24, byte(n>>16), byte(n>>8), byte(n)))
			}
		}),
		define("inet6_aton", "s>b", func(r *row) {
			if address, err := netip.ParseAddr(r.text(0)); err == nil && address.Zone() == "" {
				r.AppendBytes(address.AsSlice())
			}
		}),
		define("inet6_ntoa", "b>s", func(r *row) {
			data := r.bytes(0)
			if address, ok := netip.AddrFromSlice(data); address.Is6() && len(bytes.TrimLeft(data, "\x00")) > 2 && len(bytes.TrimLeft(data, "\x00")) <= 4 {
				r.AppendString("::" + netip.AddrFrom4([4]byte(data[12:])).String())
			} else if ok {
				r.AppendString(address.String())
			}
		}),
		define("is_uuid", "s>l", func(r *row) { r.appendBool(parseUUID(r.text(0)) != nil) }),
		defineFallible("uuid_to_bin", "sl>b", func(r *row) error {
			id := parseUUID(r.text(0))
			if id == nil {
				return fmt.Errorf("incorrect string value: %.100q for function uuid_to_bin", r.text(0))
			}
			if r.int(1) != 0 {
				id = slices.Concat(id[6:8], id[4:6], id[:4], id[8:])
			}
			r.AppendBytes(id)
			return nil
		}),
		defineFallible("bin_to_uuid", "bl>s", func(r *row) error {
			id := r.bytes(0)
			if len(id) != uuidBytes {
				return fmt.Errorf("incorrect string value: %.100q for function bin_to_uuid", id)
			}
			if r.int(1) != 0 {
				id = slices.Concat(id[4:8], id[2:4], id[:2], id[8:])
			}
			r.AppendString(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
			return nil
		}),
	}
}

const uuidBytes = 16

// parseUUID reads 32 hexadecimal digits, or the form with dashes, or that in braces. It returns nil for anything else.
func parseUUID(text string) []byte {
	if len(text) == 38 && text[0] == '{' && text[37] == '}' {
		text = text[1:37]
	}
	if len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' {
		text = strings.ReplaceAll(text, "-", "")
	}
	if id, err := hex.DecodeString(text); err == nil && len(id) == uuidBytes {
		return id
	}
	return nil
}

// inetAton also takes the short forms, in which the last number is the last byte.
func inetAton(r *row) {
	parts := strings.SplitN(r.text(0), ".", 5)
	last := len(parts) - 1
	if last > 3 || parts[last] == "" {
		return
	}
	var address [4]byte
	for i, part := range parts {
		value, err := strconv.ParseUint("0"+part, 10, 8)
		if err != nil {
			return
		}
		if i == last {
			i = 3
		}
		address[i] = byte(value)
	}
	r.AppendWord(int64(binary.BigEndian.Uint32(address[:])))
}

// soundex is the original algorithm, which drops vowels before it drops repeats, and has no greatest length.
func soundex(text string) (out []byte) {
	const codes, shortest = "01230120022455012623010202", 4
	var last byte
	for _, c := range text {
		code := byte('0')
		if c <= unicode.MaxASCII && unicode.IsLetter(c) {
			c = unicode.ToUpper(c)
			code = codes[c-'A']
		} else if c < 'À' {
			continue
		}
		if out == nil {
			out, last = utf8.AppendRune(out, c), code
		} else if code != '0' && code != last {
			out, last = append(out, code), code
		}
	}
	for out != nil && utf8.RuneCount(out) < shortest {
		out = append(out, '0')
	}
	return out
}
