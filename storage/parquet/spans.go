package parquet

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"tarn/storage/blob"
	"tarn/storage/checksum"
	"tarn/storage/guard"
)

const (
	// tailBytes is read in the hope that it holds the footer. A file of up to smallBytes is read whole instead.
	tailBytes      = 64 << 10
	smallBytes     = 256 << 10
	trailerBytes   = 4 + len(magic)
	footerBytesMax = 256 << 20
)

// Spans returns all that a reader of some top-level columns may need of anyone's file, besides the footer, which it reads.
// If it cannot understand the footer, that is the whole file, and the reader can say what is wrong.
func Spans(file io.ReaderAt, size int64, wanted func(name string, id int32) bool) ([]blob.Span, error) {
	spans := []blob.Span{{Length: size}}
	if size <= smallBytes {
		return spans, nil
	}
	tail := make([]byte, tailBytes)
	if _, err := file.ReadAt(tail, size-tailBytes); err != nil {
		return nil, err
	}
	trailer := tail[tailBytes-trailerBytes:]
	length := int64(binary.LittleEndian.Uint32(trailer))
	start := size - int64(trailerBytes) - length
	if string(trailer[4:]) != magic || start < 0 || length > footerBytesMax {
		return spans, nil
	}
	encoded := make([]byte, length)
	if _, err := file.ReadAt(encoded, start); err != nil {
		return nil, err
	}
	_ = guard.Contain(func() (err error) { // spans stays the whole file
		var footer format.FileMetaData
		if err = thrift.Unmarshal(new(thrift.CompactProtocol), encoded, &footer); err == nil {
			spans = columnSpans(&footer, start, wanted)
		}
		return err
	})
	return spans, nil
}

// OwnSpans is Spans for a file that tarn wrote. It also reads the checksums, unless the whole file is needed.
func OwnSpans(file io.ReaderAt, size int64, wanted func(name string, id int32) bool) ([]blob.Span, error) {
	spans, err := Spans(file, size, wanted)
	if err == nil && (len(spans) != 1 || spans[0].Length < size) {
		_, err = checksum.Open(file, size)
	}
	return spans, err
}

// Verify checks the footer and some columns of a file that tarn wrote, for a reader that does not.
func Verify(file io.ReaderAt, size int64, wanted func(name string, id int32) bool) error {
	verified, err := checksum.Open(file, size)
	if err != nil {
		return err
	}
	spans, err := Spans(verified, size, wanted)
	for i := 0; i < len(spans) && err == nil; i++ {
		err = verified.Verify(spans[i].Offset, spans[i].Length)
	}
	return err
}

// columnSpans takes each chunk, index and filter to reach up to the next one, as some writers understate their lengths.
func columnSpans(footer *format.FileMetaData, footerStart int64, wanted func(name string, id int32) bool) (spans []blob.Span) {
	leaves := wantedLeaves(footer.Schema, wanted)
	starts := []int64{footerStart}
	for _, group := range footer.RowGroups {
		for leaf, chunk := range group.Columns {
			meta := chunk.MetaData
			pages := slices.DeleteFunc([]int64{meta.DataPageOffset, meta.DictionaryPageOffset, meta.IndexPageOffset},
				func(offset int64) bool { return offset < int64(len(magic)) })
			pieces := []blob.Span{{Offset: meta.BloomFilterOffset}, {Offset: chunk.ColumnIndexOffset}, {Offset: chunk.OffsetIndexOffset}}
			if len(pages) > 0 {
				pieces = append(pieces, blob.Span{Offset: slices.Min(pages), Length: meta.TotalCompressedSize})
			}
			for _, piece := range pieces {
				if piece.Offset <= 0 || piece.Offset >= footerStart {
					continue
				}
				if starts = append(starts, piece.Offset); leaves[leaf] {
					spans = append(spans, piece)
				}
			}
		}
	}
	slices.Sort(starts)
	for i, span := range spans {
		next, _ := slices.BinarySearch(starts, span.Offset+1)
		spans[i].Length = min(max(span.Length, starts[next]-span.Offset), footerStart-span.Offset)
	}
	return spans
}

// wantedLeaves says, for each chunk of a row group, whether its top-level column is wanted.
func wantedLeaves(schema []format.SchemaElement, wanted func(name string, id int32) bool) (leaves []bool) {
	isWanted, left := false, 0 // left counts the elements that the column still has
	for _, element := range schema[1:] {
		if left == 0 {
			isWanted, left = wanted(element.Name, element.FieldID), 1
		}
		if left += int(element.NumChildren.V) - 1; element.NumChildren.V == 0 {
			leaves = append(leaves, isWanted)
		}
	}
	return leaves
}
