package query

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/access"
	"tarn/catalog/coerce"
	"tarn/catalog/query/delimited"
	"tarn/storage/batch"
)

// loader inserts the rows of a client's file. The file's variables are the extra columns of its editor.
type loader struct {
	*inserter
	editor *editor
	// listed has, for each field of a line, its place among the table's columns and the extra ones.
	listed []int
	stores []*coerce.Column
}

func (r *statement) load(load *ast.Load) (*Result, error) {
	format, err := formatOf(load)
	if err != nil {
		return nil, err
	}
	needs, replaces := access.Insert, load.IgnoreOrReplace == ast.ReplaceStr
	if replaces {
		needs |= access.Delete
	}
	w, err := r.beginWrite(load.Table, needs, load.IgnoreOrReplace == ast.IgnoreStr)
	if err != nil {
		return nil, err
	}
	defer w.hold.Release()
	l, err := w.newInserter(replaces).newLoader(load)
	if err != nil {
		return nil, err
	}
	file, err := r.localFile(load.Infile)
	if err != nil {
		return nil, err
	}
	lines := delimited.NewReader(file, format)
	if load.IgnoreNum != nil {
		skip, _ := strconv.ParseUint(string(load.IgnoreNum.Val), 10, 64) // an overflow gives the most
		for skip > 0 && lines.SkipLine() {
			skip--
		}
	}
	for ended := false; !ended; {
		if ended, err = l.loadRun(lines); err != nil {
			return nil, err
		}
	}
	deleted, skipped := int64(0), l.duplicates
	if replaces {
		deleted, skipped = skipped, deleted
	}
	info := fmt.Sprintf("Records: %d  Deleted: %d  Skipped: %d  Warnings: %d", l.records, deleted, skipped, l.warnings)
	return &Result{Affected: uint64(l.affected), Info: info}, w.commit("LOAD DATA")
}

// formatOf returns the format of a statement's file, and refuses the forms that tarn does not read.
func formatOf(load *ast.Load) (delimited.Format, error) {
	format := delimited.Format{FieldEnd: "\t", Escape: `\`, LineEnd: "\n"}
	set := func(mark *string, written *ast.SQLVal) {
		if written != nil {
			*mark = string(written.Val)
		}
	}
	if fields := load.Fields; fields != nil {
		set(&format.FieldEnd, fields.TerminatedBy)
		set(&format.Escape, fields.EscapedBy)
		if fields.EnclosedBy != nil {
			set(&format.Quote, fields.EnclosedBy.Delim)
		}
	}
	if lines := load.Lines; lines != nil {
		set(&format.LineStart, lines.StartingBy)
		set(&format.LineEnd, lines.TerminatedBy)
	}
	switch charset := strings.ToLower(load.Charset); {
	case !bool(load.Local):
		return format, unsupported("LOAD DATA without LOCAL", "the server reads none of its own files")
	case len(load.Partition) > 0:
		return format, unsupported("PARTITION", "")
	case !slices.Contains([]string{"", "utf8mb4", "utf8mb3", "utf8", "ascii", "binary"}, charset):
		return format, unsupported("CHARACTER SET "+charset, "convert the file to UTF-8")
	case format.FieldEnd == "" || format.LineEnd == "" || format.FieldEnd == format.LineEnd:
		return format, unsupported("LOAD DATA whose terminators are empty or equal", "")
	case len(format.Quote) > 1 || len(format.Escape) > 1:
		return format, newError(codeBadSeparator, "ENCLOSED BY and ESCAPED BY take one character")
	}
	return format, nil
}

func (in *inserter) newLoader(load *ast.Load) (*loader, error) {
	isVariable := func(name ast.ColIdent) bool { return strings.HasPrefix(name.String(), "@") }
	columns, err := in.listedColumns(slices.DeleteFunc(slices.Clone(load.Columns), isVariable))
	if err != nil {
		return nil, err
	}
	l := &loader{inserter: in, stores: slices.Clone(in.columns)}
	if len(load.Columns) == 0 {
		l.listed = columns
	}
	var variables []batch.Field
	last := map[string]int{}
	for _, name := range load.Columns {
		if !isVariable(name) {
			l.listed, columns = append(l.listed, columns[0]), columns[1:]
			continue
		}
		field := batch.Field{Name: name.String(), Type: batch.Of(batch.String)}
		last[name.Lowered()], l.listed = len(variables), append(l.listed, len(l.stores))
		variables, l.stores = append(variables, field), append(l.stores, in.rules.Column(field))
	}
	eachName(load.SetExprs, func(name *ast.ColName, _ bool) {
		if at, ok := last[name.Name.Lowered()]; ok && name.Qualifier.IsEmpty() {
			*name = *extraName(at)
		}
	})
	assignments, err := in.assignmentsOf(load.SetExprs, in.name.Table)
	if err != nil {
		return nil, err
	}
	l.editor = in.newEditor(in.name.Table, nil, stagesOf(assignments, in.schema))
	l.editor.addExtras(variables...)
	return l, l.editor.check()
}

// loadRun inserts the next run of lines, and reports whether the file ended.
func (l *loader) loadRun(lines *delimited.Reader) (ended bool, err error) {
	columns, count := batch.New(&batch.Schema{Fields: l.editor.fields()}).Columns, 0
	for size, most := 0, l.runLength(); count < most && size < runBytes; count++ {
		row := l.records + int64(count) + 1
		fields, err := lines.Next()
		if ended = errors.Is(err, io.EOF); ended {
			break
		}
		if err != nil {
			return false, fmt.Errorf("row %d of the file: %w", row, err)
		}
		if err := l.appendLine(columns, fields, row); err != nil {
			return false, err
		}
		for _, field := range fields {
			size += len(field.Text)
		}
	}
	if count == 0 {
		return ended, nil
	}
	for _, at := range l.editor.assigned {
		if l.schema.Fields[at].Default == "" { // then it needs none
			columns[at].AppendNulls(count - columns[at].Len())
		}
	}
	if err := l.fillDefaults(columns, count); err != nil {
		return false, err
	}
	if columns, err = l.editor.edit(columns, l.records+1); err != nil {
		return false, err
	}
	return ended, l.add(columns)
}

func (l *loader) appendLine(columns []batch.Column, fields []delimited.Field, row int64) (err error) {
	// MySQL takes a terminator after the last field.
	if extra := len(fields) - len(l.listed); extra > 1 || extra == 1 && fields[len(l.listed)] != (delimited.Field{}) {
		err = l.unlessIgnored(newError(codeTooManyFields, "Row %d was truncated; it contained more data than there were input columns", row))
	} else if extra < 0 {
		err = l.unlessIgnored(newError(codeTooFewFields, "Row %d doesn't contain data for all columns", row))
	}
	for i := 0; i < len(l.listed) && err == nil; i++ {
		var value coerce.Value
		if i < len(fields) && !fields[i].Null {
			value = coerce.Value{Kind: coerce.Text, Text: fields[i].Text}
		}
		err = l.stores[l.listed[i]].Append(&columns[l.listed[i]], value, row)
	}
	return err
}
