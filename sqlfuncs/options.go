package sqlfuncs

import (
	"maps"
	"slices"
	"strings"

	"tarn/catalog/query/lexer"
	"tarn/ingest/pipeline"
)

// mask is printed in place of a secret.
const mask = "********"

// optionChanges is the list in a WITH or a SET.
type optionChanges struct {
	set   map[string]string
	reset []string
}

func (c optionChanges) applyTo(options map[string]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, options)
	maps.Copy(changed, c.set)
	for _, name := range c.reset {
		delete(changed, name)
	}
	return changed
}

// print lists the options, masking the values of those that hidden picks.
func (c optionChanges) print(hidden func(name string) bool) string {
	var items []string
	for name, value := range c.set {
		if hidden(name) {
			value = mask
		}
		items = append(items, printName(name)+" = "+quoteString(value))
	}
	for _, name := range c.reset {
		items = append(items, printName(name)+" = DEFAULT")
	}
	slices.Sort(items)
	return strings.Join(items, ", ")
}

// hideAll suits options that nothing has checked yet, where a misspelt name may hold a secret.
func hideAll(string) bool { return true }

// printChecked lists options whose names are known to be right.
func printChecked(options map[string]string) string {
	return optionChanges{set: options}.print(pipeline.IsSecret)
}

// withClause prints " WITH (list)", or nothing for an empty list.
func withClause(list string) string {
	if list == "" {
		return ""
	}
	return " WITH (" + list + ")"
}

// printName adds backquotes unless the name reads back the same without them.
func printName(name string) string {
	plain := name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	// The tokenizer joins FOR and NOT to some words that follow.
	if plain && !slices.Contains([]string{"if", "for", "not"}, strings.ToLower(name)) {
		return name
	}
	return lexer.QuoteName(name)
}

func quoteString(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace(value) + "'"
}
