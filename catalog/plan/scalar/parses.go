package scalar

import "strings"

// Parses reports whether the function builds a structure of many times its arguments' size.
func (f Function) Parses() bool {
	name := strings.TrimPrefix(f.Name, Prefix)
	return strings.HasPrefix(name, "json_") && name != "json_quote" || strings.HasPrefix(name, "regexp_") ||
		name == "join_distinct" || name == "interval"
}
