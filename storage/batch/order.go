package batch

import (
	"bytes"
	"encoding/binary"
)

// Order places a change in its source: a position that compares as bytes, then the
// source's time in milliseconds (6 bytes) and the lane that carried it (2 bytes). A lane
// is a stream whose own order is the truth, such as a Kafka partition.
type Order []byte

const orderSuffix = 8

// clockSlackMillis is how far a source's clock may disagree with its positions. A change
// with a lower position but a time later than this comes from a source that started its
// positions again, as after a failover.
const clockSlackMillis = 10_000

// AppendOrder appends an Order to dst. The position is empty and the time zero where unknown.
func AppendOrder(dst, position []byte, millis int64, lane uint16) []byte {
	return binary.BigEndian.AppendUint64(append(dst, position...), uint64(max(millis, 0))<<16|uint64(lane))
}

// Position returns the comparable position, which is empty if unknown.
func (o Order) Position() []byte { return o[:max(len(o)-orderSuffix, 0)] }

// Millis returns the source's time, or zero if unknown.
func (o Order) Millis() int64 { return int64(o.suffix() >> 16) }

// Lane returns the lane that carried the change.
func (o Order) Lane() uint16 { return uint16(o.suffix()) }

func (o Order) suffix() uint64 {
	if len(o) < orderSuffix {
		return 0
	}
	return binary.BigEndian.Uint64(o[len(o)-orderSuffix:])
}

// Precedes reports whether o is known to have happened before other.
func (o Order) Precedes(other Order) bool {
	position := o.Position()
	return len(position) > 0 && bytes.Compare(position, other.Position()) < 0 &&
		o.Millis() <= other.Millis()+clockSlackMillis
}
