package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFrameIsNotUsedAgainWhileAChunkLiesInIt(t *testing.T) {
	l, data := laneAt(0), encodeBatch(0, 20_000, 0)
	pool := &l.stream.reader.frames
	response := pool.take(len(data))
	require.NotNil(t, response.home, "the response must be large enough to be recycled")
	copy(response.bytes, data)
	l.receive(&kmsg.FetchResponseTopicPartition{RecordBatches: response.bytes}, response)
	response.release()

	clear(pool.take(len(data)).bytes)
	c, err := l.stream.Next()
	require.NoError(t, err)
	records, err := c.Records()
	require.NoError(t, err)
	require.Len(t, records, 20_000)
	c.Release()
	require.Zero(t, response.holders.Load())
}
