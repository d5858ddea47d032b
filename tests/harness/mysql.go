//go:build linux

package harness

import (
	"html"
	"strings"
)

// MySQLClient runs a query through MySQL's own command-line client. A result with no rows has no column names.
func (s *Tarn) MySQLClient(t T, query string) Table {
	t.Helper()
	// Of the client's formats, only XML tells NULL from 'NULL'.
	cmd := s.MySQLProgram(t, "mysql", "--xml", "--binary-as-hex", "--execute="+query)
	return parseClientXML(string(Output(t, cmd)))
}

// parseClientXML does without an XML parser, as the client prints control characters that XML forbids.
func parseClientXML(text string) Table {
	var table Table
	for i, element := range strings.Split(text, "<row>")[1:] {
		var row Row
		for _, field := range strings.Split(element, `<field name="`)[1:] {
			name, rest, _ := strings.Cut(field, `"`)
			if i == 0 {
				table.Columns = append(table.Columns, html.UnescapeString(name))
			}
			var value *string
			if content, _, found := strings.Cut(rest, "</field>"); found {
				value = new(html.UnescapeString(strings.TrimPrefix(content, ">")))
			}
			row = append(row, value)
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
