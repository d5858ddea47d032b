package format

import "strings"

// DecodedHeaders returns a copy of the headers that decoding the record can need, to be stored with its
// reject. Connectors and serializers begin those with two underscores. Others may hold a producer's secrets.
func (r Record) DecodedHeaders() (kept map[string][]byte) {
	for _, header := range r.Headers {
		if _, repeated := kept[header.Key]; repeated || !strings.HasPrefix(header.Key, "__") {
			continue
		}
		if kept == nil {
			kept = map[string][]byte{}
		}
		kept[header.Key] = append([]byte(nil), header.Value...)
	}
	return kept
}
