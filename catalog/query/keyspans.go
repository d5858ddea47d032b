package query

import (
	"bytes"
	"slices"

	"tarn/storage/batch"
)

// spansMax ends the attempt on keys that have no order.
const spansMax = 1024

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
	for row := range rows.Len() {
		if k.key = rows.AppendKey(k.key[:0], rows.Schema.Key, row); !k.extend() && !k.begin() {
			return false
		}
	}
	return true
}

func (k *keySpans) extend() bool {
	if len(k.spans) == 0 {
		return false
	}
	span, next := &k.spans[k.current], k.current+1
	if bytes.Compare(k.key, span.last) <= 0 || next < len(k.spans) && bytes.Compare(k.key, k.spans[next].first) >= 0 {
		return false
	}
	span.last, k.key = k.key, span.last
	return true
}

func (k *keySpans) begin() bool {
	at, _ := slices.BinarySearchFunc(k.spans, k.key, func(span keySpan, key []byte) int { return bytes.Compare(span.last, key) })
	if len(k.spans) == spansMax || at < len(k.spans) && bytes.Compare(k.spans[at].first, k.key) <= 0 {
		return false
	}
	k.spans, k.current = slices.Insert(k.spans, at, keySpan{slices.Clone(k.key), slices.Clone(k.key)}), at
	return true
}
