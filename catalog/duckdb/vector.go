package duckdb

import (
	"fmt"
	"slices"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

// vectorRows is how many rows a DuckDB vector holds.
const vectorRows = 2048

// stringCell is duckdb_string_t. Up to inlineBytes lie in the cell itself, from prefix on.
type stringCell struct {
	length uint32
	prefix [4]byte
	// address points into DuckDB's memory. It is not a Go pointer, since inline bytes overlay it.
	address uintptr
}

const inlineBytes = 12

func (s *stringCell) inline() *[inlineBytes]byte {
	return (*[inlineBytes]byte)(unsafe.Add(unsafe.Pointer(s), unsafe.Offsetof(s.prefix)))
}

func (s *stringCell) bytes() []byte {
	if s.length <= inlineBytes {
		return s.inline()[:s.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.address)), s.length)
}

// hugeCell is duckdb_hugeint.
type hugeCell struct {
	low  uint64
	high int64
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32
}

func cells[T any](vector mapping.Vector, count int) []T {
	return unsafe.Slice((*T)(mapping.VectorGetData(vector)), count)
}

// validity returns the bits that are set for cells that are not NULL, or nil if none is NULL.
func validity(vector mapping.Vector, count int) []uint64 {
	if mask := mapping.VectorGetValidity(vector); mask != nil {
		return unsafe.Slice((*uint64)(mask), (count+63)/64)
	}
	return nil
}

func isSet(bitmap []uint64, bit int) bool { return bitmap[bit>>6]>>(bit&63)&1 != 0 }

// naturalType returns the DuckDB type that holds t, and its name in SQL.
func naturalType(t batch.Type) (mapping.Type, string) {
	switch t.Kind {
	case batch.Bool:
		return mapping.TypeBoolean, "BOOLEAN"
	case batch.Int8:
		return mapping.TypeTinyInt, "TINYINT"
	case batch.Int16:
		return mapping.TypeSmallInt, "SMALLINT"
	case batch.Int32:
		return mapping.TypeInteger, "INTEGER"
	case batch.Int64, batch.Time:
		return mapping.TypeBigInt, "BIGINT"
	case batch.Float32:
		return mapping.TypeFloat, "FLOAT"
	case batch.Float64:
		return mapping.TypeDouble, "DOUBLE"
	case batch.Decimal:
		return mapping.TypeDecimal, fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case batch.Date:
		return mapping.TypeDate, "DATE"
	case batch.Timestamp:
		return mapping.TypeTimestamp, "TIMESTAMP"
	case batch.TimestampTZ:
		return mapping.TypeTimestampTZ, "TIMESTAMPTZ"
	case batch.Binary:
		return mapping.TypeBlob, "BLOB"
	}
	return mapping.TypeVarchar, "VARCHAR"
}

// withLogicalType lends use the natural type of t.
func withLogicalType(t batch.Type, use func(mapping.LogicalType)) {
	var logical mapping.LogicalType
	if id, _ := naturalType(t); id == mapping.TypeDecimal {
		logical = mapping.CreateDecimalType(t.Precision, t.Scale)
	} else {
		logical = mapping.CreateLogicalType(id)
	}
	defer mapping.DestroyLogicalType(&logical)
	use(logical)
}

// decimalBytes is the width of the integer in which DuckDB holds a decimal.
func decimalBytes(t batch.Type) int {
	switch {
	case t.Precision <= 4:
		return 2
	case t.Precision <= 9:
		return 4
	case t.InWords():
		return 8
	}
	return 16
}

// vectorReader fills an empty column from the cells of a flat vector from start up to end.
type vectorReader func(vector mapping.Vector, start, end int, out *batch.Column)

// readerOf returns the batch type that holds every value of a DuckDB type, and its reader.
func readerOf(logical mapping.LogicalType) (batch.Type, vectorReader, error) {
	switch id := mapping.GetTypeId(logical); id {
	case mapping.TypeBoolean:
		return batch.Of(batch.Bool), readWords[uint8], nil
	case mapping.TypeTinyInt:
		return batch.Of(batch.Int8), readWords[int8], nil
	case mapping.TypeUTinyInt:
		return batch.Of(batch.Int16), readWords[uint8], nil
	case mapping.TypeSmallInt:
		return batch.Of(batch.Int16), readWords[int16], nil
	case mapping.TypeUSmallInt:
		return batch.Of(batch.Int32), readWords[uint16], nil
	case mapping.TypeInteger:
		return batch.Of(batch.Int32), readWords[int32], nil
	case mapping.TypeUInteger:
		return batch.Of(batch.Int64), readWords[uint32], nil
	case mapping.TypeBigInt:
		return batch.Of(batch.Int64), readWords[int64], nil
	case mapping.TypeUBigInt:
		return batch.DecimalOf(20, 0), eachCell(func(out *batch.Column, v *uint64) { out.AppendInt128(0, *v) }), nil
	case mapping.TypeHugeInt:
		return batch.DecimalOf(batch.MaxDigits, 0), eachCell(appendHuge), nil
	case mapping.TypeFloat:
		return batch.Of(batch.Float32), eachCell(func(out *batch.Column, v *float32) { out.AppendFloat(float64(*v)) }), nil
	case mapping.TypeDouble:
		return batch.Of(batch.Float64), readWords[int64], nil
	case mapping.TypeDecimal:
		decimal := batch.DecimalOf(int(mapping.DecimalWidth(logical)), int(mapping.DecimalScale(logical)))
		return decimal, decimalReader(decimal), nil
	case mapping.TypeDate:
		return batch.Of(batch.Date), readWords[int32], nil
	case mapping.TypeTime:
		return batch.Of(batch.Time), readWords[int64], nil
	case mapping.TypeTimestamp:
		return batch.Of(batch.Timestamp), readWords[int64], nil
	case mapping.TypeTimestampTZ:
		return batch.Of(batch.TimestampTZ), readWords[int64], nil
	case mapping.TypeVarchar:
		return batch.Of(batch.String), eachCell(appendString), nil
	case mapping.TypeBlob:
		return batch.Of(batch.Binary), eachCell(appendString), nil
	case mapping.TypeSQLNull:
		return batch.Of(batch.Unknown), func(_ mapping.Vector, start, end int, out *batch.Column) { out.AppendNulls(end - start) }, nil
	default:
		return batch.Type{}, nil, fmt.Errorf("a result has DuckDB type number %d, which tarn has no type for", id)
	}
}

func decimalReader(t batch.Type) vectorReader {
	switch decimalBytes(t) {
	case 2:
		return readWords[int16]
	case 4:
		return readWords[int32]
	case 8:
		return readWords[int64]
	}
	return eachCell(appendHuge)
}

func appendHuge(out *batch.Column, cell *hugeCell) { out.AppendInt128(cell.high, cell.low) }

func appendString(out *batch.Column, cell *stringCell) { out.AppendBytes(cell.bytes()) }

// sliceBytes is how much text is copied out of a chunk at a time. A join can
// repeat one long value in every row, which costs DuckDB nothing.
const sliceBytes = 8 << 20

// readChunk replaces the columns' cells with a chunk's rows from start on, or some of them, and returns where it stopped.
func readChunk(chunk mapping.DataChunk, start int, readers []vectorReader, columns []batch.Column) (end int) {
	end = int(mapping.DataChunkGetSize(chunk))
	for i := range columns {
		if kind := columns[i].Type.Kind; kind.IsText() || kind == batch.Binary {
			end = sliceEnd(mapping.DataChunkGetVector(chunk, mapping.IdxT(i)), start, end)
		}
	}
	for i, read := range readers {
		columns[i].Truncate(0)
		read(mapping.DataChunkGetVector(chunk, mapping.IdxT(i)), start, end, &columns[i])
	}
	return end
}

func sliceEnd(vector mapping.Vector, start, end int) int {
	values, valid, size := cells[stringCell](vector, end), validity(vector, end), 0
	for i := start; i < end; i++ {
		if valid == nil || isSet(valid, i) {
			if size += int(values[i].length); size > sliceBytes {
				return i + 1
			}
		}
	}
	return end
}

func readWords[T integer](vector mapping.Vector, start, end int, out *batch.Column) {
	count := end - start
	out.Words = slices.Grow(out.Words, count)[:count]
	out.States = slices.Grow(out.States, count)[:count]
	clear(out.States)
	for i, value := range cells[T](vector, end)[start:] {
		out.Words[i] = int64(value)
	}
	if valid := validity(vector, end); valid != nil {
		for i := range count {
			if !isSet(valid, start+i) {
				out.Words[i], out.States[i] = 0, batch.Null
			}
		}
	}
}

func eachCell[T any](add func(out *batch.Column, cell *T)) vectorReader {
	return func(vector mapping.Vector, start, end int, out *batch.Column) {
		values, valid := cells[T](vector, end), validity(vector, end)
		for i := start; i < end; i++ {
			if valid == nil || isSet(valid, i) {
				add(out, &values[i])
			} else {
				out.AppendNull()
			}
		}
	}
}

// writeVector copies a whole column, of at most vectorRows cells, into a vector of its natural type.
func writeVector(vector mapping.Vector, column *batch.Column) {
	count, kind := column.Len(), column.Type.Kind
	switch isDecimal := kind == batch.Decimal; {
	case count == 0:
	case kind == batch.Bool, kind == batch.Int8:
		writeWords[int8](vector, column.Words)
	case kind == batch.Int16, isDecimal && decimalBytes(column.Type) == 2:
		writeWords[int16](vector, column.Words)
	case kind == batch.Int32, kind == batch.Date, isDecimal && decimalBytes(column.Type) == 4:
		writeWords[int32](vector, column.Words)
	case kind == batch.Float32:
		values := cells[float32](vector, count)
		for i := range values {
			values[i] = float32(column.Float(i))
		}
	case column.Type.InWords():
		copy(cells[int64](vector, count), column.Words)
	case isDecimal:
		values := cells[hugeCell](vector, count)
		for i, state := range column.States {
			if state == batch.Present {
				values[i].high, values[i].low = column.Int128(i)
			}
		}
	default:
		writeStrings(vector, column)
	}
	writeNulls(vector, column.States)
}

func writeWords[T integer](vector mapping.Vector, words []int64) {
	values := cells[T](vector, len(words))
	for i, word := range words {
		values[i] = T(word)
	}
}

// writeStrings hands DuckDB all the bytes as one string and points each cell into that copy,
// which takes one call into C for the vector instead of one for each cell.
func writeStrings(vector mapping.Vector, column *batch.Column) {
	bindings.UnsafeVectorAssignStringElementLen(vector, 0, column.Data)
	values := cells[stringCell](vector, column.Len())
	base, start := values[0].address, uint32(0)
	for i, end := range column.Ends {
		cell := stringCell{length: end - start}
		if cell.length <= inlineBytes {
			copy(cell.inline()[:], column.Data[start:end])
		} else {
			cell.prefix, cell.address = [4]byte(column.Data[start:]), base+uintptr(start)
		}
		values[i], start = cell, end
	}
}

func writeNulls(vector mapping.Vector, states []batch.State) {
	first := slices.Index(states, batch.Null)
	if first < 0 {
		return
	}
	mapping.VectorEnsureValidityWritable(vector)
	valid := validity(vector, len(states))
	for i := first; i < len(states); i++ {
		if states[i] == batch.Null {
			valid[i>>6] &^= 1 << (i & 63)
		}
	}
}
