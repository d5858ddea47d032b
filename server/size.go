package server

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes, written like 512MB or 1.5GB. The units are powers of 1,024.
type Size int64

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	shifts := map[string]int{
		"": 0, "B": 0, "K": 10, "KB": 10, "KIB": 10, "M": 20, "MB": 20, "MIB": 20,
		"G": 30, "GB": 30, "GIB": 30, "T": 40, "TB": 40, "TIB": 40,
	}
	unit := strings.TrimLeft(string(text), "0123456789.")
	shift, known := shifts[strings.ToUpper(strings.TrimSpace(unit))]
	count, err := strconv.ParseFloat(strings.TrimSuffix(string(text), unit), 64)
	bytes := math.Ldexp(count, shift)
	if !known || err != nil || bytes < 1 || bytes >= math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 512MB or 4GB", text)
	}
	*s = Size(bytes)
	return nil
}
