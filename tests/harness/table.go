//go:build linux

package harness

// Table is a result as text, whoever read it. Booleans are 0 or 1, bytes are 0x and upper-case hex, and
// timestamps are UTC.
type Table struct {
	Columns []string
	Rows    []Row
}

// Row holds one value per column; nil is NULL.
type Row []*string

func textRow(values [][]byte) Row {
	row := make(Row, len(values))
	for i, value := range values {
		if value != nil {
			row[i] = new(string(value))
		}
	}
	return row
}

// Strings returns the rows with NULL spelt out, for comparing with literals.
func (t Table) Strings() [][]string {
	var rows [][]string
	for _, row := range t.Rows {
		values := make([]string, len(row))
		for i, value := range row {
			values[i] = "NULL"
			if value != nil {
				values[i] = *value
			}
		}
		rows = append(rows, values)
	}
	return rows
}
