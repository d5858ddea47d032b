package parquet

// ColumnNames returns the names of all the file's columns, those that its table has since dropped too.
func (f *File) ColumnNames() []string {
	var names []string
	for _, element := range f.file.Metadata().Schema[1:] {
		names = append(names, element.Name)
	}
	return names
}
