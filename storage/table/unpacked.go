package table

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sort"

	"tarn/storage/batch"
	"tarn/storage/volume"
)

const (
	// unpackAfter is how many times over a file is read for scattered rows before it is unpacked, which costs about as much.
	unpackAfter        = 2
	unpackedBlockBytes = 1 << 10
	// unpackedReadBytes bounds one read of neighbouring blocks.
	unpackedReadBytes = 256 << 10
	// unpackedShare keeps an unpacked file to a part of the disk's free space.
	unpackedShare = 8
)

// unpacked holds some columns of a data file, and its orders, a row at a time in a nameless file in the state folder.
// A row then costs one small read, where in Parquet it costs a page of each column.
type unpacked struct {
	schema  *batch.Schema
	columns []int // in order
	file    *os.File
	// blocks ends with an empty one.
	blocks []unpackedBlock
}

type unpackedBlock struct {
	offset        int64
	firstRow, sum uint32
}

func (u *unpacked) holds(schema *batch.Schema, columns []int) bool {
	return u != nil && u.schema == schema && !slices.ContainsFunc(columns, func(at int) bool {
		_, found := slices.BinarySearch(u.columns, at)
		return !found
	})
}

func (s *segment) dropUnpacked() {
	if s.unpacked != nil {
		_ = s.unpacked.file.Close() // nothing will read it again
	}
	s.unpacked, s.scatteredBytes = nil, 0
}

// unpackIfDue adds columns to what is unpacked of a file. If that fails, the file is read as before.
func (s *segment) unpackIfDue(ctx context.Context, schema *batch.Schema, columns []int) {
	if s.scatteredBytes < unpackAfter*s.file.Size || s.unpacked.holds(schema, columns) {
		return
	}
	if s.unpacked != nil && s.unpacked.schema == schema {
		columns = slices.Concat(columns, s.unpacked.columns)
	}
	s.dropUnpacked()
	u := &unpacked{schema: schema, columns: slices.Compact(slices.Sorted(slices.Values(columns)))}
	if u.write(ctx, s) == nil {
		s.unpacked = u
		return
	}
	if u.file != nil {
		_ = u.file.Close() // it is given up
	}
	s.scatteredBytes = -10 * unpackAfter * s.file.Size // so that trying again costs little
}

func (u *unpacked) write(ctx context.Context, of *segment) (err error) {
	folder := of.owner.table.env.SpillDir
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	free, _, err := volume.Space(folder)
	if err != nil {
		return err
	}
	if u.file, err = os.CreateTemp(folder, "rows-"); err != nil {
		return err
	}
	if err := os.Remove(u.file.Name()); err != nil {
		return err
	}
	out, room := bufio.NewWriterSize(u.file, unpackedReadBytes), free/unpackedShare
	var block, encoded []byte
	u.blocks = []unpackedBlock{{}}
	err = scan{schema: u.schema, columns: u.columns, withOrder: true}.run(ctx, of, func(chunk *batch.Batch, first uint32) error {
		for row, rows := 0, chunk.Orders.Len(); row < rows; row++ {
			encoded = encoded[:0]
			for _, at := range u.columns {
				encoded = packCell(encoded, &chunk.Columns[at], row)
			}
			encoded = packCell(encoded, &chunk.Orders, row)
			if block = append(binary.AppendUvarint(block, uint64(len(encoded))), encoded...); len(block) < unpackedBlockBytes && row < rows-1 {
				continue
			}
			last := &u.blocks[len(u.blocks)-1]
			if last.sum = crc32.ChecksumIEEE(block); last.offset > room {
				return errors.New("too little disk space is free")
			}
			if _, err := out.Write(block); err != nil {
				return err
			}
			u.blocks = append(u.blocks, unpackedBlock{offset: last.offset + int64(len(block)), firstRow: first + uint32(row) + 1})
			block = block[:0]
		}
		return nil
	})
	return errors.Join(err, out.Flush())
}

// packCell writes zero for NULL, or else one more than the value's length and then the value.
func packCell(dst []byte, column *batch.Column, row int) []byte {
	switch {
	case column.States[row] != batch.Present:
		return append(dst, 0)
	case column.Type.InWords():
		start := len(dst)
		dst = binary.AppendVarint(append(dst, 0), column.Words[row])
		dst[start] = byte(len(dst) - start)
		return dst
	}
	value := column.Bytes(row)
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// unpackCell appends the first cell of packed to a column, unless that is nil, and returns the others.
func unpackCell(packed []byte, to *batch.Column) (rest []byte) {
	size, n := binary.Uvarint(packed)
	end := n + int(max(size, 1)-1)
	switch {
	case to == nil:
	case size == 0:
		to.AppendNull()
	case to.Type.InWords():
		word, _ := binary.Varint(packed[n:end])
		to.AppendWord(word)
	default:
		to.AppendBytes(packed[n:end])
	}
	return packed[end:]
}

// unpackedReader appends rows, in rising order, to some columns of a batch.
type unpackedReader struct {
	*unpacked
	// targets has a column or nil for each cell of a row.
	targets []*batch.Column
	// data holds the blocks from first up to end.
	data       []byte
	first, end int
}

func (u *unpacked) read(dst *batch.Batch, columns []int, withOrder bool) *unpackedReader {
	r := &unpackedReader{unpacked: u, targets: make([]*batch.Column, len(u.columns)+1)}
	for _, at := range columns {
		place, _ := slices.BinarySearch(u.columns, at)
		r.targets[place] = &dst.Columns[at]
	}
	if withOrder {
		r.targets[len(u.columns)] = &dst.Orders
	}
	return r
}

func (u *unpacked) blockOf(row uint32) int {
	return sort.Search(len(u.blocks), func(i int) bool { return u.blocks[i].firstRow > row }) - 1
}

// appendFirst appends the first of some rows, or fails having appended nothing. The others say how far to read ahead.
func (r *unpackedReader) appendFirst(rows []uint32) error {
	at := r.blockOf(rows[0])
	if at >= r.end {
		if err := r.load(at, rows[1:]); err != nil {
			return err
		}
	}
	block, base := r.blocks[at], r.blocks[r.first].offset
	packed := r.data[block.offset-base : r.blocks[at+1].offset-base]
	if crc32.ChecksumIEEE(packed) != block.sum {
		return fmt.Errorf("block %d of %s is damaged", at, r.file.Name())
	}
	for range rows[0] - block.firstRow {
		size, n := binary.Uvarint(packed)
		packed = packed[n+int(size):]
	}
	_, n := binary.Uvarint(packed)
	packed = packed[n:]
	for _, to := range r.targets {
		packed = unpackCell(packed, to)
	}
	return nil
}

// load reads a block, and those after it for as long as wanted rows lie close together.
func (r *unpackedReader) load(first int, wanted []uint32) error {
	const gapBlocks = 4
	end, offset := first+1, r.blocks[first].offset
	for _, row := range wanted {
		reach := min(end+gapBlocks, len(r.blocks)-1)
		if row >= r.blocks[reach].firstRow || r.blocks[reach].offset-offset > unpackedReadBytes {
			break
		}
		for row >= r.blocks[end].firstRow {
			end++
		}
	}
	size := int(r.blocks[end].offset - offset)
	r.data, r.first, r.end = slices.Grow(r.data[:0], size)[:size], first, end
	_, err := r.file.ReadAt(r.data, offset)
	return err
}
