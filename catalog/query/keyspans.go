package query

import (
	"bytes"
	"slices"

	"tarn/storage/batch"
)

// Beyond these the attempt ends: the keys have no order, or the spans cost too much.
const (
	spansPerBatchMax = 8
	spansMax         = 1 << 15
)

// keySpans proves keys distinct without holding them, while they come in ascending runs that do
// not overlap: those of a dump, or of a table's files in any order.
type keySpans struct {
	// spans are sorted, and current is the one that took the last key.
	spans   []keySpan
	current int
	key     []byte
}

type keySpan struct{ first, last []byte }

// addAll reports whether the rows' keys are certainly new. After false, nothing more can be proved.
func (k *keySpans) addAll(rows *batch.Batch) bool {
	most := min(len(k.spans)+spansPerBatchMax, spansMax)
	for row := range rows.Len() {
		k.key = rows.AppendKey(k.key[:0], rows.Schema.Key, row)
		// Each batch begins a span, since a later one may fill the gap before it.
		if (row == 0 || !k.extend()) && (len(k.spans) == most || !k.begin()) {
			return false
		}
	}
	return true
}

func (k *keySpans) extend() bool {
	span, next := &k.spans[k.current], k.current+1
	if bytes.Compare(k.key, span.last) <= 0 || next < len(k.spans) && bytes.Compare(k.key, k.spans[next].first) >= 0 {
		return false
	}
	span.last, k.key = k.key, span.last
	return true
}

func (k *keySpans) begin() bool {
	at, _ := slices.BinarySearchFunc(k.spans, k.key, func(span keySpan, key []byte) int { return bytes.Compare(span.last, key) })
	if at < len(k.spans) && bytes.Compare(k.spans[at].first, k.key) <= 0 {
		return false
	}
	k.spans, k.current = slices.Insert(k.spans, at, keySpan{slices.Clone(k.key), slices.Clone(k.key)}), at
	return true
}
