package batch

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"unsafe"
)

// State says what a cell holds.
type State uint8

// The states of a cell. Unchanged occurs only in upserts: the cell takes the stored row's value.
// So does Absent, which is for a column that the source has dropped, and is NULL if no row is stored.
const (
	Present State = iota
	Null
	Unchanged
	Absent
)

// Keeps reports whether the cell takes the stored row's value.
func (s State) Keeps() bool { return s >= Unchanged }

// CountPresent returns how many of the states are Present.
func CountPresent(states []State) int {
	return bytes.Count(unsafe.Slice((*byte)(unsafe.SliceData(states)), len(states)), []byte{byte(Present)})
}

// Column is an append-only vector of one type, held in Words or as bytes (see Type.InWords).
// A cell that is not Present holds zero or no bytes. Appending never changes earlier
// cells, so a copy of the struct is a stable view that other goroutines may read.
type Column struct {
	Type   Type
	States []State
	Words  []int64
	// Data holds the cells' bytes back to back, and Ends where each one stops.
	Data []byte
	Ends []uint32
}

// Len returns the number of cells.
func (c *Column) Len() int { return len(c.States) }

// Size returns the bytes that the cells occupy.
func (c *Column) Size() int { return len(c.States) + 8*len(c.Words) + len(c.Data) + 4*len(c.Ends) }

// Bytes returns a cell's bytes without copying them.
func (c *Column) Bytes(row int) []byte {
	end := c.Ends[row]
	return c.Data[c.start(row):end:end]
}

func (c *Column) start(row int) uint32 {
	if row == 0 {
		return 0
	}
	return c.Ends[row-1]
}

// Float returns a floating-point cell.
func (c *Column) Float(row int) float64 { return math.Float64frombits(uint64(c.Words[row])) }

// Int128 returns an integer or an unscaled decimal of either width as its two halves.
func (c *Column) Int128(row int) (high int64, low uint64) {
	if c.Type.InWords() {
		return c.Words[row] >> 63, uint64(c.Words[row])
	}
	cell := c.Bytes(row)
	return int64(binary.BigEndian.Uint64(cell)), binary.BigEndian.Uint64(cell[8:])
}

// BigInt returns an integer or an unscaled decimal of either width.
func (c *Column) BigInt(row int) *big.Int {
	high, low := c.Int128(row)
	value := big.NewInt(high)
	return value.Lsh(value, 64).Add(value, new(big.Int).SetUint64(low))
}

// TwosComplement returns the shortest big-endian form of a number.
func TwosComplement(value *big.Int) []byte {
	if value.Sign() >= 0 {
		return value.FillBytes(make([]byte, value.BitLen()/8+1))
	}
	encoded := TwosComplement(new(big.Int).Not(value))
	for i := range encoded {
		encoded[i] = ^encoded[i]
	}
	return encoded
}

// AppendWord adds a value of a type that is held in words.
func (c *Column) AppendWord(word int64) {
	c.Words = append(c.Words, word)
	c.States = append(c.States, Present)
}

// AppendFloat adds a floating-point value.
func (c *Column) AppendFloat(value float64) { c.AppendWord(int64(math.Float64bits(value))) }

// AppendBytes adds a value of a type that is held as bytes.
func (c *Column) AppendBytes(value []byte) {
	c.Data = append(c.Data, value...)
	c.EndBytes()
}

// AppendString is AppendBytes for a string.
func (c *Column) AppendString(value string) {
	c.Data = append(c.Data, value...)
	c.EndBytes()
}

// EndBytes adds the value that the caller has just appended to Data.
func (c *Column) EndBytes() {
	c.Ends = append(c.Ends, uint32(len(c.Data)))
	c.States = append(c.States, Present)
}

// AppendInt128 adds an unscaled decimal that fits the column's precision.
func (c *Column) AppendInt128(high int64, low uint64) {
	if c.Type.InWords() {
		c.AppendWord(int64(low))
		return
	}
	c.Data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.Data, uint64(high)), low)
	c.EndBytes()
}

// AppendBigInt adds an unscaled decimal that fits the column's precision.
func (c *Column) AppendBigInt(value *big.Int) {
	low := new(big.Int).And(value, new(big.Int).SetUint64(math.MaxUint64))
	c.AppendInt128(new(big.Int).Rsh(value, 64).Int64(), low.Uint64())
}

// AppendNull adds a NULL.
func (c *Column) AppendNull() { c.appendEmpty(Null) }

// AppendUnchanged adds a cell that keeps the stored row's value.
func (c *Column) AppendUnchanged() { c.appendEmpty(Unchanged) }

// AppendAbsent adds a cell that keeps the stored row's value, or is NULL if there is no such row.
func (c *Column) AppendAbsent() { c.appendEmpty(Absent) }

// AppendNulls adds count NULLs.
func (c *Column) AppendNulls(count int) {
	fill(extend(&c.States, count), Null)
	if c.Type.InWords() {
		clear(extend(&c.Words, count))
	} else {
		fill(extend(&c.Ends, count), uint32(len(c.Data)))
	}
}

func fill[T any](cells []T, value T) {
	for i := range cells {
		cells[i] = value
	}
}

func (c *Column) appendEmpty(state State) {
	c.States = append(c.States, state)
	if c.Type.InWords() {
		c.Words = append(c.Words, 0)
	} else {
		c.Ends = append(c.Ends, uint32(len(c.Data)))
	}
}

// AppendCell copies one cell of a column of the same type.
func (c *Column) AppendCell(from *Column, row int) {
	c.States = append(c.States, from.States[row])
	if c.Type.InWords() {
		c.Words = append(c.Words, from.Words[row])
		return
	}
	c.Data = append(c.Data, from.Bytes(row)...)
	c.Ends = append(c.Ends, uint32(len(c.Data)))
}

// AppendRange copies the cells from start up to end of a column of the same type.
func (c *Column) AppendRange(from *Column, start, end int) {
	if start == end {
		return
	}
	copy(extend(&c.States, end-start), from.States[start:end])
	if c.Type.InWords() {
		copy(extend(&c.Words, end-start), from.Words[start:end])
		return
	}
	first, last := from.start(start), from.Ends[end-1]
	shift := uint32(len(c.Data)) - first
	copy(extend(&c.Data, int(last-first)), from.Data[first:last])
	ends := extend(&c.Ends, end-start)
	for i, cellEnd := range from.Ends[start:end] {
		ends[i] = cellEnd + shift
	}
}

// AppendRows copies the given cells of a column of the same type.
func (c *Column) AppendRows(from *Column, rows []uint32) {
	gather(extend(&c.States, len(rows)), from.States, rows)
	if c.Type.InWords() {
		gather(extend(&c.Words, len(rows)), from.Words, rows)
		return
	}
	source := *from // a copy, so that the loops need not reload it after each store
	ends, at := extend(&c.Ends, len(rows)), len(c.Data)
	end := uint32(at)
	for i, row := range rows {
		end += source.Ends[row] - source.start(int(row))
		ends[i] = end
	}
	// A short cell is copied as one fixed block, which the next cell partly overwrites. With
	// no branch on the length, the cache misses of scattered rows overlap.
	const block = 32
	extend(&c.Data, int(end)-at+block)
	data := c.Data
	for i, row := range rows {
		if cell := source.Data[source.start(int(row)):]; int(ends[i])-at <= block && len(cell) >= block {
			to, value := (*[block]byte)(data[at:]), *(*[block]byte)(cell)
			*to = value
		} else {
			copy(data[at:ends[i]], cell)
		}
		at = int(ends[i])
	}
	c.Data = data[:end]
}

func gather[T any](to, from []T, rows []uint32) {
	to = to[:len(rows)]
	for i, row := range rows {
		to[i] = from[row]
	}
}

// Reserve makes room for that many more cells, and bytes in them.
func (c *Column) Reserve(cells, bytes int) {
	c.States = slices.Grow(c.States, cells)
	if c.Type.InWords() {
		c.Words = slices.Grow(c.Words, cells)
	} else {
		c.Data, c.Ends = slices.Grow(c.Data, bytes), slices.Grow(c.Ends, cells)
	}
}

// extend lengthens a slice by count elements and returns them. It doubles a full
// slice, where append would copy a large one again after every quarter.
func extend[T any](slice *[]T, count int) []T {
	at := len(*slice)
	if at+count > cap(*slice) {
		*slice = slices.Grow(*slice, max(count, at))
	}
	*slice = (*slice)[:at+count]
	return (*slice)[at:]
}

// Truncate keeps the first rows cells, and the buffers for reuse. It also
// discards bytes appended to Data for a cell that was never ended.
func (c *Column) Truncate(rows int) {
	c.States = c.States[:rows]
	if c.Type.InWords() {
		c.Words = c.Words[:rows]
		return
	}
	c.Data, c.Ends = c.Data[:c.start(rows)], c.Ends[:rows]
}

// Widen returns the column as a type that its own WidensTo. The result may share its buffers.
func (c *Column) Widen(to Type) Column {
	from := c.Type
	sameCells := from.InWords() == to.InWords() && from.Scale == to.Scale && from.Kind.IsFloat() == to.Kind.IsFloat()
	if sameCells {
		widened := *c
		widened.Type = to
		return widened
	}
	widened := Column{Type: to}
	factor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(to.Scale-from.Scale)), nil)
	for row, state := range c.States {
		switch {
		case state != Present:
			widened.appendEmpty(state)
		case to.Kind.IsFloat():
			widened.AppendFloat(float64(c.Words[row]))
		default:
			value := c.BigInt(row)
			widened.AppendBigInt(value.Mul(value, factor))
		}
	}
	return widened
}
