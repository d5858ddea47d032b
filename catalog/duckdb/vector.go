package duckdb

import (
	"fmt"
	"slices"
	"unsafe"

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

// cellBytes returns the size of a cell of t's natural type.
func cellBytes(t batch.Type) int {
	switch t.Kind {
	case batch.Bool, batch.Int8:
		return 1
	case batch.Int16:
		return 2
	case batch.Int32, batch.Float32, batch.Date:
		return 4
	case batch.Decimal:
		return decimalBytes(t)
	}
	if t.InWords() {
		return 8
	}
	return int(unsafe.Sizeof(stringCell{}))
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

const (
	// sliceBytes is how much text is copied out of a chunk at a time. A join can
	// repeat one long value in every row, which costs DuckDB nothing.
	sliceBytes = 4 << 20
	// rowBytesMax is the most text in one row of a result, or in one call's arguments: twice the longest computed value.
	rowBytesMax = 128 << 20
)

// readChunk replaces the columns' cells with a chunk's rows from start on, or some of them, and returns where it stopped.
func readChunk(chunk mapping.DataChunk, start int, readers []vectorReader, columns []batch.Column) (end int, err error) {
	if end, err = sliceEnd(chunk, start, columns); err != nil {
		return 0, err
	}
	for i, read := range readers {
		columns[i].Truncate(0)
		read(mapping.DataChunkGetVector(chunk, mapping.IdxT(i)), start, end, &columns[i])
	}
	return end, nil
}

func sliceEnd(chunk mapping.DataChunk, start int, columns []batch.Column) (int, error) {
	end := int(mapping.DataChunkGetSize(chunk))
	if !slices.ContainsFunc(columns, func(c batch.Column) bool { return holdsBytes(&c) }) {
		return end, nil
	}
	var sizes [vectorRows]int
	for i := range columns {
		if !holdsBytes(&columns[i]) {
			continue
		}
		vector := mapping.DataChunkGetVector(chunk, mapping.IdxT(i))
		values, valid := cells[stringCell](vector, end), validity(vector, end)
		for row := start; row < end; row++ {
			if valid == nil || isSet(valid, row) {
				sizes[row] += int(values[row].length)
			}
		}
	}
	for row, total := start, 0; row < end; row++ {
		if sizes[row] > rowBytesMax {
			return 0, fmt.Errorf("a row, or the arguments of a function, cannot hold more than %d MiB", rowBytesMax>>20)
		}
		if total += sizes[row]; total > sliceBytes {
			return row + 1, nil
		}
	}
	return end, nil
}

func holdsBytes(column *batch.Column) bool {
	return column.Type.Kind.IsText() || column.Type.Kind == batch.Binary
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
