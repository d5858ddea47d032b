package source

// Gauged is a Stream whose records are numbered.
type Gauged interface {
	// Gauge counts, over all lanes, the records advanced over and those that the source is known to hold.
	Gauge() (read, end int64)
}
