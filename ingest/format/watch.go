package format

import "slices"

// maxRemembered bounds the snapshots and the servers that a Watch knows.
const maxRemembered = 16

// Stretch is a run of one lane's events, from one server, that are all of one snapshot or all streamed in order.
type Stretch struct {
	// Record is the index of its first record.
	Record int
	Lane   uint16
	// Snapshot marks the rows of a snapshot that is not incremental, and Last its table's last row.
	Snapshot, Last bool
	// Server identifies where the changes were first written, or is zero.
	Server uint32
	// From and To are the first and last position in the source's log, or zero. They never
	// fall in one history of a source, except where the connector sends changes again.
	From, To uint64
	// FromMillis is the source's time of the first event, and Millis the latest of them.
	FromMillis, Millis int64
	// Lacks holds the places of the table's columns that its events' schema does not have.
	Lacks []int
}

// Signals are what a Watch noticed. After any but SnapshotEnded the table may hold rows that its source lacks.
type Signals struct {
	// SnapshotBegan reports a snapshot after the table's first events. It says nothing of rows deleted before it.
	SnapshotBegan bool
	// SnapshotEnded reports that snapshot's last row, or the first change after it.
	SnapshotEnded bool
	// WentBack reports new changes at positions that had been passed: the source was restored, or failed over.
	WentBack bool
	// NewServer reports changes from a server that had sent none.
	NewServer bool
}

// Watch follows a table's events for signs that they no longer add up to the source. It is kept, as
// JSON, with the table's checkpoint. The zero Watch has seen nothing, and a copy shares nothing that changes.
type Watch struct {
	Lanes     []LaneMark `json:"lanes,omitempty"`
	Snapshots []uint64   `json:"snapshots,omitempty"`
	Servers   []uint32   `json:"servers,omitempty"`
	// Again says that a snapshot after the first has begun and not ended.
	Again bool `json:"again,omitempty"`
	// Added holds the columns last added with a default.
	Added []Addition `json:"added,omitempty"`
}

// LaneMark is how far a lane has got.
type LaneMark struct {
	Lane uint16 `json:"lane"`
	// Position and Millis are the highest of the changes streamed since the lane's last snapshot row.
	Position uint64 `json:"position,omitempty"`
	Millis   int64  `json:"millis,omitempty"`
	Streams  bool   `json:"streams,omitempty"`
}

// Observe takes in the consumed records. Call it once for each Decoded, in order, before the rows are
// applied: it gives a column's default to rows that are older than the column and come from a slower lane.
func (w *Watch) Observe(d *Decoded) (signals Signals) {
	for i := range w.Added {
		w.supply(i, d)
	}
	if len(d.Stretches) > 0 {
		w.Lanes = slices.Clone(w.Lanes)
	}
	for _, s := range d.Stretches {
		if s.Record >= d.Consumed {
			break
		}
		at := slices.IndexFunc(w.Lanes, func(mark LaneMark) bool { return mark.Lane == s.Lane })
		known := at >= 0
		if !known {
			at, w.Lanes = len(w.Lanes), append(w.Lanes, LaneMark{Lane: s.Lane})
		}
		mark := &w.Lanes[at]
		ends := s.Last || (known && !s.Snapshot && !mark.Streams)
		if s.Snapshot {
			w.snapshot(mark, s, &signals)
		} else {
			w.stream(mark, s, &signals)
		}
		if ends && w.Again {
			w.Again, signals.SnapshotEnded = false, true
		}
	}
	return signals
}

// snapshot knows a snapshot by its position, so that one is reported once however many lanes carry it.
func (w *Watch) snapshot(mark *LaneMark, s Stretch, signals *Signals) {
	began := mark.Streams && s.From == 0
	if s.From != 0 && !slices.Contains(w.Snapshots, s.From) {
		began = mark.Streams || len(w.Snapshots) > 0
		w.Snapshots = remember(w.Snapshots, s.From)
	}
	if began {
		w.Again, signals.SnapshotBegan = true, true
	}
	*mark = LaneMark{Lane: s.Lane}
}

func (w *Watch) stream(mark *LaneMark, s Stretch, signals *Signals) {
	if s.Server != 0 && !slices.Contains(w.Servers, s.Server) {
		signals.NewServer = signals.NewServer || len(w.Servers) > 0
		w.Servers = remember(w.Servers, s.Server)
	}
	// A change that is sent again is no later than the latest seen. A stretch may
	// begin with such changes and go on to new ones, but then passes the mark.
	if s.From != 0 && ((s.From < mark.Position && s.FromMillis > mark.Millis) || (s.To < mark.Position && s.Millis > mark.Millis)) {
		signals.WentBack, mark.Position = true, 0
	}
	mark.Position, mark.Millis, mark.Streams = max(mark.Position, s.To), max(mark.Millis, s.Millis), true
}

func remember[T any](known []T, item T) []T {
	return append(slices.Clone(known[max(len(known)+1-maxRemembered, 0):]), item)
}
