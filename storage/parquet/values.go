package parquet

import (
	"slices"

	pq "github.com/parquet-go/parquet-go"

	"tarn/storage/batch"
)

// appendValues adds the first count values of a plain page, which are the ones not NULL.
func appendValues(c *batch.Column, page pq.Page, count int) {
	if count == 0 {
		return
	}
	values := page.Data()
	switch page.Type().Kind() {
	case pq.Int64:
		c.Words = append(c.Words, values.Int64()[:count]...)
	case pq.Int32:
		c.Words = slices.Grow(c.Words, count)
		for _, value := range values.Int32()[:count] {
			c.Words = append(c.Words, int64(value))
		}
	case pq.ByteArray:
		data, offsets := values.ByteArray()
		shift := uint32(len(c.Data)) - offsets[0]
		c.Data = append(c.Data, data[offsets[0]:offsets[count]]...)
		c.Ends = slices.Grow(c.Ends, count)
		for _, end := range offsets[1 : count+1] {
			c.Ends = append(c.Ends, end+shift)
		}
	case pq.Boolean:
		bits := values.Boolean()
		for i := range count {
			c.Words = append(c.Words, int64(bits[i/8]>>(i%8)&1))
		}
	case pq.Float:
		for _, value := range values.Float()[:count] {
			c.AppendFloat(float64(value))
		}
		return
	case pq.Double:
		for _, value := range values.Double()[:count] {
			c.AppendFloat(value)
		}
		return
	default:
		data, size := values.FixedLenByteArray()
		for i := range count {
			appendWideDecimal(c, data[i*size:(i+1)*size])
		}
		return
	}
	c.States = append(c.States, make([]batch.State, count)...)
}

// appendValue adds one value of a footer's statistics.
func appendValue(c *batch.Column, value pq.Value) {
	switch value.Kind() {
	case pq.Boolean:
		c.AppendWord(int64(value.Byte()))
	case pq.Int32:
		c.AppendWord(int64(value.Int32()))
	case pq.Int64:
		c.AppendWord(value.Int64())
	case pq.Float:
		c.AppendFloat(float64(value.Float()))
	case pq.Double:
		c.AppendFloat(value.Double())
	case pq.ByteArray:
		c.AppendBytes(value.ByteArray())
	default:
		appendWideDecimal(c, value.ByteArray())
	}
}

func appendWideDecimal(c *batch.Column, stored []byte) {
	for range 16 - len(stored) {
		c.Data = append(c.Data, byte(int8(stored[0])>>7))
	}
	c.AppendBytes(stored)
}
