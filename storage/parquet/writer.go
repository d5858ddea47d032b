package parquet

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"tarn/storage/batch"
	"tarn/storage/checksum"
)

const (
	// GroupRows is the size of a full row group: DuckDB's own, which is its unit of parallelism.
	GroupRows = 122_880
	// Small pages keep a merge of many files, and a read of one stored row, cheap.
	pageBytes = 64 << 10
	pageRows  = 16_384
	magic     = "PAR1"
)

// Writer writes one file, a row group at a time: V1 pages, dictionary, delta or plain, Snappy.
type Writer struct {
	out     io.Writer
	written int64
	blocks  checksum.Blocks
	err     error
	// plainIntegers keeps to the encodings that every reader knows.
	plainIntegers bool

	columns []fileColumn
	footer  format.FileMetaData
	offsets []format.OffsetIndex // one for each chunk, in file order

	dictionary               dictionary
	page, compressed, packed []byte
	levels                   []int32
	deltas                   deltaEncoder
}

// fileColumn is a column of the file and what is known of it so far.
type fileColumn struct {
	field batch.Field
	name  string
	at    int // position in the schema, or -1 for the order
	nulls int64
	// bounds collects each row group's bounds. It is unbounded once a group has values but none.
	bounds    batch.Column
	unbounded bool
}

// NewWriter starts a file with the schema's columns, each under the name that physicalName gives.
func NewWriter(out io.Writer, schema *batch.Schema, physicalName func(batch.Field) string) *Writer {
	return newWriter(out, schema, physicalName, fileColumn{field: OrderField, name: OrderField.Name, at: -1, unbounded: true})
}

func newWriter(out io.Writer, schema *batch.Schema, physicalName func(batch.Field) string, hidden ...fileColumn) *Writer {
	w := &Writer{out: out}
	for at, field := range schema.Fields {
		if field.Type.Kind != batch.Unknown {
			w.columns = append(w.columns, fileColumn{field: field, name: physicalName(field), at: at, bounds: batch.Column{Type: field.Type}})
		}
	}
	w.columns = append(w.columns, hidden...)
	w.footer = format.FileMetaData{Version: 1, CreatedBy: "tarn version 1 (build 1)"}
	w.footer.Schema = append(w.footer.Schema, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(w.columns)))})
	for _, column := range w.columns {
		w.footer.Schema = append(w.footer.Schema, schemaElement(column.field, column.name))
		w.footer.ColumnOrders = append(w.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	w.write([]byte(magic))
	return w
}

// Size returns the bytes written so far.
func (w *Writer) Size() int64 { return w.written }

// WriteGroup writes the rows, which have the writer's schema and no Unchanged cell, as one row group.
func (w *Writer) WriteGroup(rows *batch.Batch) error {
	orders := rows.Orders
	if orders.Len() == 0 {
		orders = batch.Column{Type: OrderField.Type}
		orders.AppendNulls(rows.Len())
	}
	return w.writeChunks(rows.Len(), func(column *fileColumn) format.ColumnMetaData {
		if column.at < 0 {
			return w.writeChunk(column, &orders)
		}
		return w.writeChunk(column, &rows.Columns[column.at])
	})
}

// writeChunks makes a row group of what write writes for each column.
func (w *Writer) writeChunks(rows int, write func(*fileColumn) format.ColumnMetaData) error {
	group := format.RowGroup{NumRows: int64(rows), FileOffset: w.written, Ordinal: int16(len(w.footer.RowGroups))}
	for i := range w.columns {
		chunk := write(&w.columns[i])
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: chunk})
		group.TotalByteSize += chunk.TotalUncompressedSize
		group.TotalCompressedSize += chunk.TotalCompressedSize
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += group.NumRows
	return w.err
}

func (w *Writer) writeChunk(column *fileColumn, cells *batch.Column) format.ColumnMetaData {
	chunk := format.ColumnMetaData{
		Type: physicalType(cells.Type), PathInSchema: []string{column.name}, Codec: format.Snappy,
		Encoding: []format.Encoding{format.Plain, format.RLE}, NumValues: int64(cells.Len()),
	}
	distinct, encoding := cells, format.Plain
	if w.dictionary.build(cells) {
		distinct, encoding = &w.dictionary.entries, format.RLEDictionary
		chunk.Encoding = append(chunk.Encoding, encoding)
		chunk.DictionaryPageOffset = w.written
		w.page = appendPlain(w.page[:0], distinct, 0, distinct.Len())
		w.writePage(&chunk, format.PageHeader{
			Type:                 format.DictionaryPage,
			DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(distinct.Len()), Encoding: format.Plain}),
		})
	} else if takesDeltas(cells.Type) && !w.plainIntegers {
		encoding = format.DeltaBinaryPacked
		chunk.Encoding = append(chunk.Encoding, encoding)
	}
	chunk.DataPageOffset = w.written
	var pages format.OffsetIndex
	for start, codes := 0, w.dictionary.codes; start < cells.Len(); {
		end := min(cells.Len(), start+pageRows)
		if encoding != format.RLEDictionary {
			end = plainPageEnd(cells, start, end)
		}
		present := w.startPage(column, cells.States[start:end])
		chunk.Statistics.NullCount += int64(end - start - present)
		switch encoding {
		case format.RLEDictionary:
			width := max(1, bits.Len(uint(distinct.Len()-1)))
			w.page, codes = appendHybrid(append(w.page, byte(width)), codes[:present], width), codes[present:]
		case format.DeltaBinaryPacked:
			var err error
			w.packed, err = w.deltas.encode(w.packed, cells, start, end)
			w.fail(err)
			w.page = append(w.page, w.packed...)
		default:
			w.page = appendPlain(w.page, cells, start, end)
		}
		offset := w.written
		w.writePage(&chunk, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(end - start), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
			Statistics: format.Statistics{NullCount: int64(end - start - present)},
		})})
		pages.PageLocations = append(pages.PageLocations,
			format.PageLocation{Offset: offset, CompressedPageSize: int32(w.written - offset), FirstRowIndex: int64(start)})
		start = end
	}
	w.offsets = append(w.offsets, pages)
	column.nulls += chunk.Statistics.NullCount
	if column.at >= 0 && chunk.Statistics.NullCount < chunk.NumValues {
		bounds := boundsOf(distinct)
		encodeBounds(&chunk.Statistics, bounds)
		column.bounds.AppendRange(&bounds, 0, 2)
		column.unbounded = column.unbounded || bounds.States[0] != batch.Present
	}
	return chunk
}

func plainPageEnd(cells *batch.Column, start, limit int) int {
	if cells.Type.InWords() {
		return min(limit, start+pageBytes/8)
	}
	count, _ := slices.BinarySearch(cells.Ends[start:limit], cells.Ends[start]+pageBytes)
	return start + max(count, 1)
}

// startPage begins a data page with its definition levels, and returns how many cells are not NULL.
func (w *Writer) startPage(column *fileColumn, states []batch.State) (present int) {
	present, w.page = batch.CountPresent(states), w.page[:0]
	if column.field.NotNull {
		if present != len(states) {
			w.fail(fmt.Errorf("column %q cannot be NULL", column.field.Name))
		}
		return present
	}
	if present == len(states) {
		w.packed = appendRepeated(w.packed[:0], 1, present, 1)
	} else {
		w.levels = slices.Grow(w.levels[:0], len(states))[:len(states)]
		for i, state := range states {
			w.levels[i] = int32(presence(state))
		}
		w.packed = appendHybrid(w.packed[:0], w.levels, 1)
	}
	w.page = append(binary.LittleEndian.AppendUint32(w.page, uint32(len(w.packed))), w.packed...)
	return present
}

func (w *Writer) writePage(chunk *format.ColumnMetaData, header format.PageHeader) {
	w.compressed = s2.EncodeSnappy(w.compressed[:cap(w.compressed)], w.page)
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(w.page)), int32(len(w.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(w.compressed))
	headerBytes := w.writeThrift(&header)
	w.write(w.compressed)
	chunk.TotalUncompressedSize += int64(headerBytes + len(w.page))
	chunk.TotalCompressedSize += int64(headerBytes + len(w.compressed))
}

// Close writes the footer and returns the file's statistics. It does not close the output.
func (w *Writer) Close() (batch.Stats, error) {
	for i := range w.offsets {
		chunk := &w.footer.RowGroups[i/len(w.columns)].Columns[i%len(w.columns)]
		chunk.OffsetIndexOffset = w.written
		chunk.OffsetIndexLength = int32(w.writeThrift(&w.offsets[i]))
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &w.footer)
	w.fail(err)
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
	w.write(append(w.blocks.Seal(footer), footer...))

	stats := batch.Stats{Rows: w.footer.NumRows, Columns: map[int32]batch.ColumnStats{}}
	for _, column := range w.columns {
		if column.at < 0 {
			continue
		}
		if column.unbounded {
			column.bounds.Truncate(0)
		}
		stats.Columns[column.field.ID] = batch.ColumnStats{Nulls: column.nulls, Bounds: boundsOf(&column.bounds)}
	}
	return stats, w.err
}

func (w *Writer) writeThrift(value any) int {
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), value)
	w.fail(err)
	w.write(encoded)
	return len(encoded)
}

func (w *Writer) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
	w.blocks.Add(data)
	w.written += int64(len(data))
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}
