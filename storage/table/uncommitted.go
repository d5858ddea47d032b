package table

// Uncommitted reports whether the writer holds a change that no finished commit does.
func (w *Writer) Uncommitted() bool {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	return w.err == nil && w.step != w.table.Committed().step
}
