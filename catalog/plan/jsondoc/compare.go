package jsondoc

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
)

// AppendKey appends bytes that are equal for equal values, and sort as MySQL compares them.
func (v *Value) AppendKey(dst []byte) []byte {
	dst = append(dst, byte(v.Kind)+1)
	switch v.Kind {
	case Number:
		return appendNumberKey(dst, string(v.raw))
	case String:
		return appendStringKey(dst, v.Unquoted())
	case Object, Array:
		for i, item := range v.Items() {
			if v.Kind == Object {
				dst = appendStringKey(append(dst, 1), v.keys[i])
			}
			dst = item.AppendKey(dst)
		}
		return append(dst, 0)
	}
	return append(dst, v.raw[0])
}

func appendStringKey(dst []byte, text string) []byte {
	return append(append(dst, strings.ReplaceAll(text, "\x00", "\x00\x01")...), 0, 0)
}

// appendNumberKey writes the sign, the position of the point and the digits, so that no precision is lost.
func appendNumberKey(dst []byte, number string) []byte {
	number, negative := strings.CutPrefix(strings.ToLower(number), "-")
	mantissa, power, _ := strings.Cut(number, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return append(dst, 0x80)
	}
	exponent, _ := strconv.ParseInt(power, 10, 32) // absent is 0, and overflow clamps
	start := len(dst)
	dst = binary.BigEndian.AppendUint64(append(dst, 0xff), uint64(exponent+int64(len(digits)-len(fraction)))^1<<63)
	dst = append(append(dst, strings.TrimRight(digits, "0")...), 0)
	for i := start; negative && i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}

// Equal reports whether two values are the same.
func (v *Value) Equal(other *Value) bool {
	return v.Kind == other.Kind && bytes.Equal(v.AppendKey(nil), other.AppendKey(nil))
}

// Contains is JSON_CONTAINS.
func (v *Value) Contains(part *Value) bool {
	switch {
	case v.Kind == Array:
		for _, wanted := range part.Elements() {
			holds := func(item *Value) bool { return item.Contains(wanted) }
			if !slices.ContainsFunc(v.Items(), holds) {
				return false
			}
		}
		return true
	case v.Kind == Object && part.Kind == Object:
		for i, key := range part.Keys() {
			if member := v.Member(key); member == nil || !member.Contains(part.items[i]) {
				return false
			}
		}
		return true
	}
	return v.Equal(part)
}

// Overlaps is JSON_OVERLAPS.
func (v *Value) Overlaps(other *Value) bool {
	if v.Kind == Object && other.Kind == Object {
		return slices.ContainsFunc(v.Keys(), func(key string) bool {
			member := other.Member(key)
			return member != nil && member.Equal(v.Member(key))
		})
	}
	return slices.ContainsFunc(v.Elements(), func(item *Value) bool {
		return slices.ContainsFunc(other.Elements(), item.Equal)
	})
}
