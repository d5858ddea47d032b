package poll

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

// Rejects keep records in this form, so it must stay readable.
const storedLayout = `{"keyWidth":1,"columns":[{"name":"id","type":"int32","place":1,"form":{"class":4,"size":32}},
	{"name":"price","type":"decimal(5,2)","place":0,"form":{"class":6,"size":5,"scale":2}}]}`

func recordsOf(values ...string) (records []format.Record) {
	for _, value := range values {
		records = append(records, format.Record{Key: []byte(storedLayout), Value: []byte(value)})
	}
	return records
}

func TestDecoderAsksForTheTableAndRejectsMisfits(t *testing.T) {
	decoder, records := NewDecoder(), recordsOf("", `{"id":"1","price":"NaN"}`, `{"id":"2","price":"1.50"}`, `{"id":"3","price":null}`, `{"id"`)
	need := decoder.Decode(records, nil).Evolve
	require.Equal(t, &format.Evolution{
		Key:    []string{"id"},
		Fields: []batch.Field{{Name: "price", Type: batch.DecimalOf(5, 2)}, {Name: "id", Type: batch.Of(batch.Int32), NotNull: true}},
	}, need)

	decoded := decoder.Decode(records, &batch.Schema{Key: []int{1}, Fields: append(need.Fields, batch.Field{Name: "dropped", Type: batch.Of(batch.String)})})
	assert.Equal(t, len(records), decoded.Consumed)
	assert.Equal(t, []int32{2, 3}, decoded.Origins)
	assert.Equal(t, []int64{150, 0}, decoded.Rows.Columns[0].Words)
	assert.Equal(t, []batch.State{batch.Absent, batch.Absent}, decoded.Rows.Columns[2].States)
	require.Len(t, decoded.Failures, 2)
	assert.Equal(t, format.Failure{
		Record: 1, Key: []byte{0x80, 0, 0, 0, 0, 0, 0, 1}, Cause: `column price (decimal(5,2)) cannot hold "NaN": it is out of range`,
	}, decoded.Failures[0])
}

func TestDecoderWidensOrStops(t *testing.T) {
	decode := func(id string, price batch.Type) *format.Decoded {
		return NewDecoder().Decode(recordsOf(""), &batch.Schema{Key: []int{0}, Fields: []batch.Field{{Name: id, Type: batch.Of(batch.Int64)}, {Name: "price", Type: price}}})
	}
	assert.Equal(t, []batch.Field{{Name: "price", Type: batch.DecimalOf(6, 2)}}, decode("id", batch.DecimalOf(4, 0)).Evolve.Fields)
	assert.ErrorContains(t, decode("id", batch.Of(batch.Date)).Stop, "column price changed from date to decimal(5,2)")
	assert.ErrorContains(t, decode("code", batch.DecimalOf(5, 2)).Stop, "no longer has the key's column code")
}
