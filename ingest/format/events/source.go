package events

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"tarn/ingest/format"
	"tarn/ingest/format/jsonscan"
)

// source is where a change came from.
type source struct {
	// high and low are the halves of its position, if that is known.
	high, low uint64
	known     bool
	millis    int64
	// binlog says that the source is MySQL, whose old rows are always whole.
	binlog bool

	// progress is a position that never falls in one history of the source, or zero.
	progress uint64
	server   uint32
	// snapshot marks a row of a snapshot that is not incremental, and last its table's last.
	snapshot, last bool
}

// The members of `source` that place a change.
const (
	sourceMillis = iota
	sourceSnapshot
	sourceSequence
	sourceLSN
	sourceFile
	sourcePos
	sourceRow
	sourceServer
	sourceGTID
	sourceSlots
)

func sourceSlot(name string) int {
	switch name {
	case "ts_ms":
		return sourceMillis
	case "snapshot":
		return sourceSnapshot
	case "sequence":
		return sourceSequence
	case "lsn":
		return sourceLSN
	case "file":
		return sourceFile
	case "pos":
		return sourcePos
	case "row":
		return sourceRow
	case "server_id":
		return sourceServer
	case "gtid":
		return sourceGTID
	}
	return jsonscan.Skip
}

func (d *decoder) readSource(list []jsonscan.Member) {
	var none jsonscan.Member
	members := [sourceSlots]*jsonscan.Member{&none, &none, &none, &none, &none, &none, &none, &none, &none}
	for i := range list {
		if slot := list[i].Slot; slot >= 0 {
			members[slot] = &list[i]
		}
	}
	src := &d.event.source
	if millis, ok := members[sourceMillis].Int(); ok && millis <= lastMillis {
		src.millis = millis
	}
	src.binlog = members[sourceFile].IsString()
	switch snapshot := members[sourceSnapshot]; string(snapshot.Text) {
	case "false":
	case "incremental":
		// The connector has already placed these rows among the changes around them.
		return
	case "last", "last_in_data_collection":
		src.snapshot, src.last = true, true
	case "true", "first", "first_in_data_collection":
		src.snapshot = true
	}
	if src.binlog {
		src.placeInBinlog(&members)
		return
	}
	sequence, committed := members[sourceSequence], false
	if src.high, src.low, committed, src.known = parseSequence(sequence.Text); !src.known && sequence.Kind == jsonscan.Escaped {
		src.high, src.low, committed, src.known = parseSequence(sequence.Unescaped(&d.values.text))
	}
	if !src.known {
		lsn, ok := members[sourceLSN].Int()
		src.high, src.low, src.known = uint64(lsn), uint64(lsn), ok
	}
	// Only commits are in order: a change's own position can be below that of one before it.
	switch {
	case src.snapshot:
		src.progress = src.low
	case committed:
		src.progress = src.high
	}
}

func (src *source) placeInBinlog(members *[sourceSlots]*jsonscan.Member) {
	file := members[sourceFile].Text
	number, digits := jsonscan.Digits(file[bytes.LastIndexByte(file, '.')+1:])
	pos, ok := members[sourcePos].Int()
	row, _ := members[sourceRow].Int()
	if src.high, src.low, src.known = number<<32|uint64(pos)>>32, uint64(pos)<<32|uint64(uint32(row)), ok && digits > 0; src.known {
		src.progress = number<<40 + uint64(pos)
	}
	// A restored server keeps its id, but not the UUID in its GTIDs.
	id, _ := members[sourceServer].Int()
	src.server = uint32(id)
	if uuid, _, ok := bytes.Cut(members[sourceGTID].Text, []byte(":")); ok {
		src.server = uint32(xxh3.Hash(uuid)) | 1
	}
}

// parseSequence reads ["last commit","this change"], with its quotes escaped or not.
// The first is null until the connector has seen a commit.
func parseSequence(text []byte) (commit, change uint64, committed, ok bool) {
	text = skipPunctuation(text)
	commit, digits := jsonscan.Digits(text)
	if digits == 0 && bytes.HasPrefix(text, []byte("null")) {
		change, digits = jsonscan.Digits(skipPunctuation(text[len("null"):]))
		return change, change, false, digits > 0
	}
	change, more := jsonscan.Digits(skipPunctuation(text[digits:]))
	ok = digits > 0 && more > 0
	return commit, change, ok, ok
}

func skipPunctuation(text []byte) []byte {
	for len(text) > 0 && (text[0] == '\\' || text[0] == '"' || text[0] == '[' || text[0] == ',' || text[0] == ' ') {
		text = text[1:]
	}
	return text
}

// noteStretch adds an event that gave rows to the run's stretches.
func (d *decoder) noteStretch() {
	e, lane := &d.event, d.records[d.at].Lane
	src := &e.source
	if e.op == opTombstone {
		return
	}
	if n := len(d.out.Stretches); n > 0 {
		s := &d.out.Stretches[n-1]
		inOrder := src.progress == s.To || (src.progress > s.To && s.To != 0 && !src.snapshot)
		if inOrder && s.Lane == lane && s.Snapshot == src.snapshot && s.Server == src.server && !s.Last && d.stretchLayout == e.layout {
			s.To, s.Millis, s.Last = src.progress, max(s.Millis, src.millis), src.last
			return
		}
	}
	s := format.Stretch{
		Record: d.at, Lane: lane, Snapshot: src.snapshot, Last: src.last, Server: src.server,
		From: src.progress, To: src.progress, FromMillis: src.millis, Millis: src.millis,
	}
	if d.stretchLayout = e.layout; e.layout != nil {
		s.Lacks = e.layout.lacks
	}
	d.out.Stretches = append(d.out.Stretches, s)
}
