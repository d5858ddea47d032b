package delta

import (
	"slices"
	"strconv"
	"strings"

	"tarn/storage/batch"
)

const mappedPrefix = "col-"

// PhysicalName returns a column's name in data files, which never changes.
func PhysicalName(f batch.Field) string {
	if f.Physical != "" {
		return f.Physical
	}
	return usualName(f.ID, f.Name)
}

// usualName is a column's own, unless Delta forbids that in files or it could be taken for another column's stand-in.
func usualName(id int32, name string) string {
	digits, prefixed := strings.CutPrefix(strings.ToLower(name), mappedPrefix)
	if strings.ContainsAny(name, " ,;{}()=\n\t") || (prefixed && strings.Trim(digits, "0123456789") == "") {
		return standIn(id)
	}
	return name
}

func standIn(id int32) string { return mappedPrefix + strconv.Itoa(int(id)) }

// WithPhysicalName returns a field that has the given name in data files.
func WithPhysicalName(f batch.Field, physical string) batch.Field {
	if f.Physical = physical; physical == usualName(f.ID, f.Name) {
		f.Physical = ""
	}
	return f
}

// WithUnusedPhysicalName returns a new field with a name that no file of a table can hold already.
// Outside readers match columns by that name, and would show a dropped or renamed one's values in it.
func WithUnusedPhysicalName(f batch.Field, table *batch.Schema) batch.Field {
	renamedFrom := func(other batch.Field) bool { return strings.EqualFold(other.Physical, f.Name) }
	if table.DroppedID > 0 || slices.ContainsFunc(table.Fields, renamedFrom) {
		return WithPhysicalName(f, standIn(f.ID))
	}
	f.Physical = ""
	return f
}

func needsMapping(schema *batch.Schema) bool {
	return schema.DroppedID > 0 || slices.ContainsFunc(schema.Fields, func(f batch.Field) bool { return PhysicalName(f) != f.Name })
}
