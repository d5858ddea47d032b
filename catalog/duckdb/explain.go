package duckdb

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tarn/storage/batch"
	"tarn/storage/delta"
)

// Reading is what one of a query's relations reads.
type Reading struct {
	// FilesPruned counts the files that their statistics ruled out.
	FilesRead, FilesPruned int
	// FilesInCopy counts those of FilesRead whose rows came from the table's copy.
	FilesInCopy int
	MemoryRows  int64

	scan Scan
	// copy is DuckDB's name for the copy that it reads, if any.
	copy   string
	schema *batch.Schema
	// rows estimates how many rows are within the scan's bounds.
	rows int64
}

// Readings describes the query's relations so far.
func (q *Query) Readings() []Reading { return q.readings }

// operator is a node of DuckDB's plan. A plan that has run has Type and the measurements, any other has Name.
type operator struct {
	Name, Type string
	Details    map[string]any `json:"extra_info"`
	Rows       int64          `json:"intermediate_rows"`
	Seconds    float64        `json:"timing"`
	Children   []operator
}

// Explain is Start for a query whose plan is wanted instead of its rows. To analyze it, it runs to the end.
// The text is built from chosen details, since DuckDB's own shows the server's paths.
func (q *Query) Explain(statement string, analyze bool) (string, error) {
	var profile struct{ Operator []operator }
	prefix, target := "EXPLAIN (FORMAT JSON) ", any(&profile.Operator)
	if analyze {
		prefix, target = "EXPLAIN (ANALYZE, FORMAT JSON) ", &profile
	}
	if err := q.Start(prefix + statement); err != nil {
		return "", err
	}
	rows, err := q.Next()
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(rows.Columns[1].Bytes(0), target); err != nil {
		return "", fmt.Errorf("read the plan: %w", err)
	}
	var text strings.Builder
	q.printOperators(&text, profile.Operator, "")
	for _, r := range q.readings {
		fmt.Fprintf(&text, "Table %s: files read=%d pruned=%d, rows in memory=%d", r.scan.Table, r.FilesRead, r.FilesPruned, r.MemoryRows)
		if r.FilesInCopy > 0 {
			fmt.Fprintf(&text, ", files in copy=%d", r.FilesInCopy)
		}
		text.WriteByte('\n')
	}
	return text.String(), nil
}

func (q *Query) printOperators(text *strings.Builder, operators []operator, indent string) {
	for _, op := range operators {
		if slices.Contains([]string{"RESULT_COLLECTOR", "EXECUTE", "EXPLAIN_ANALYZE", "PROJECTION"}, op.kind()) {
			q.printOperators(text, op.Children, indent)
			continue
		}
		fmt.Fprintf(text, "%s-> %s", indent, q.title(op))
		if estimate := op.detail("Estimated Cardinality"); estimate != "" {
			fmt.Fprintf(text, "  (rows=%s)", estimate)
		}
		if op.Type != "" {
			fmt.Fprintf(text, " (actual time=%.2fms rows=%d)", op.Seconds*1000, op.Rows)
		}
		text.WriteByte('\n')
		q.printOperators(text, op.Children, indent+"    ")
	}
}

func (op operator) kind() string { return strings.TrimSpace(cmp.Or(op.Type, op.Name)) }

// details returns the values of a detail, which DuckDB gives as a list only if there are several.
func (op operator) details(name string) (values []string) {
	switch value := op.Details[name].(type) {
	case string:
		return slices.DeleteFunc([]string{value}, func(v string) bool { return v == "" })
	case []any:
		for _, item := range value {
			values = append(values, fmt.Sprint(item))
		}
	}
	return values
}

func (op operator) detail(name string) string { return strings.Join(op.details(name), ", ") }

func (q *Query) title(op operator) string {
	title, isScan := map[string]string{"READ_PARQUET": "Read files", strings.ToUpper(rowsFunction): "Read memory"}[op.detail("Function")]
	copied := op.detail("Table")
	if copied != "" {
		title = "Read copy"
	} else if !isScan {
		words := strings.ToLower(strings.TrimSpace(op.detail("Join Type") + " " + op.kind()))
		return strings.ToUpper(words[:1]) + strings.ReplaceAll(words[1:], "_", " ")
	}
	// The plan does not say which relation a scan is of. Its columns tell, unless two tables have them all.
	read := slices.DeleteFunc(op.details("Projections"), reservedForRows)
	var tables, columns []string
	for _, reading := range q.readings {
		if names := reading.columnsNamed(read); len(names) == len(read) && (copied == "" || copied == reading.copy) && !slices.Contains(tables, reading.scan.Table) {
			tables, columns = append(tables, reading.scan.Table), names
		}
	}
	if len(tables) > 0 {
		title += " of " + strings.Join(tables, " or ")
	}
	if len(columns) > 0 {
		title += " (" + strings.Join(columns, ", ") + ")"
	}
	if op.detail("Filters") != "" {
		title += ", filtered"
	}
	return title
}

func reservedForRows(name string) bool {
	return slices.Contains([]string{"file_index", "file_row_number", innerAddress, blankColumn, placeColumn}, name)
}

// columnsNamed returns the table's names for those of DuckDB's that the reading has.
func (r Reading) columnsNamed(names []string) (columns []string) {
	for _, at := range r.scan.Columns {
		field := r.schema.Fields[at]
		if slices.Contains(names, r.scan.innerName(at)) || slices.Contains(names, delta.PhysicalName(field)) || slices.Contains(names, copyColumn(field)) {
			columns = append(columns, field.Name)
		}
	}
	return columns
}
