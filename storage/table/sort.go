package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"tarn/storage/batch"
)

// sortedTag is the Delta tag that says by which field ids a file is sorted.
const sortedTag = "tarn.sorted"

// sortOrder is how a table's files are sorted: by cluster_by, or else by key, or not at all.
type sortOrder struct {
	columns  []int
	nullable bool
	tag      string
}

func (s *Snapshot) sortOrder() sortOrder {
	order := sortOrder{columns: s.Schema.Key}
	if names := clusterNames(s.Properties); len(names) > 0 {
		order = sortOrder{nullable: true}
		for _, name := range names {
			order.columns = append(order.columns, s.Schema.Index(name))
		}
	}
	for _, at := range order.columns {
		order.tag += fmt.Sprintf("%d,", s.Schema.Fields[at].ID)
	}
	return order
}

func (o sortOrder) holdsFor(part Part) bool {
	return len(o.columns) == 0 || (part.Tail == nil && part.segment.file.Tags[sortedTag] == o.tag)
}

func (o sortOrder) appendKey(dst []byte, rows *batch.Batch, row uint32) []byte {
	if o.nullable {
		return rows.AppendNullableKey(dst, o.columns, int(row))
	}
	return rows.AppendKey(dst, o.columns, int(row))
}

// sorter orders rows by a radix sort on the first bytes of their keys, reusing its buffers.
type sorter struct {
	order        sortOrder
	items, spare []sortItem
	left, right  []byte
}

type sortItem struct {
	prefix uint64
	row    uint32
}

// sort reorders positions, which are rows of a batch.
func (s *sorter) sort(rows *batch.Batch, positions []uint32) {
	if len(s.order.columns) == 0 {
		return
	}
	s.items = slices.Grow(s.items[:0], len(positions))
	for _, row := range positions {
		s.items = append(s.items, sortItem{row: row})
	}
	s.sortFrom(rows, s.items, 0)
	for i, item := range s.items {
		positions[i] = item.row
	}
}

// sortFrom sorts items whose keys agree in their first depth bytes.
func (s *sorter) sortFrom(rows *batch.Batch, items []sortItem, depth int) {
	const fewItems, deepest = 32, 64
	if len(items) < fewItems || depth >= deepest {
		slices.SortFunc(items, func(a, b sortItem) int {
			s.left, s.right = s.order.appendKey(s.left[:0], rows, a.row), s.order.appendKey(s.right[:0], rows, b.row)
			return bytes.Compare(s.left, s.right)
		})
		return
	}
	var varying uint64
	longer, sorted := false, true
	for i := range items {
		s.left = s.order.appendKey(s.left[:0], rows, items[i].row)
		longer = longer || len(s.left) > depth+8
		s.left = binary.BigEndian.AppendUint64(s.left, 0)
		items[i].prefix = binary.BigEndian.Uint64(s.left[depth:])
		varying |= items[i].prefix ^ items[0].prefix
		sorted = sorted && (i == 0 || items[i-1].prefix <= items[i].prefix)
	}
	if !sorted {
		s.spare = slices.Grow(s.spare[:0], len(items))
		radixSort(items, s.spare[:len(items)], varying)
	}
	for start, end := 0, 0; longer && start < len(items); start = end {
		for end < len(items) && items[end].prefix == items[start].prefix {
			end++
		}
		// Keys that end here are equal, as none is a prefix of another.
		if end-start > 1 && len(s.order.appendKey(s.left[:0], rows, items[start].row)) > depth+8 {
			s.sortFrom(rows, items[start:end], depth+8)
		}
	}
}

// radixSort sorts by prefix, one pass for each byte that has a bit in varying.
func radixSort(items, spare []sortItem, varying uint64) {
	from, to := items, spare
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var next [256]int
		for _, item := range from {
			next[byte(item.prefix>>shift)]++
		}
		total := 0
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, item := range from {
			digit := byte(item.prefix >> shift)
			to[next[digit]] = item
			next[digit]++
		}
		from, to = to, from
	}
	copy(items, from)
}
