package mart

import "tarn/catalog"

// Needs returns what a definition asks of others: the conditions on its rows, its table's properties, and the connections that it alerts.
func Needs(def catalog.Mart) (checks []string, properties map[string]string, recipients []string, err error) {
	s, err := readSettings(def)
	return s.checks, s.properties, s.expectation.AlertTo, err
}
