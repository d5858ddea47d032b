package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"tarn/ingest/spec"
)

const others = "pg.public.others"

func (w *world) begin(client *kgo.Client, lines ...string) {
	require.NoError(w.t, client.BeginTransaction())
	require.NoError(w.t, client.ProduceSync(w.t.Context(), at(0, lines...)()...).FirstErr())
}

func (w *world) end(client *kgo.Client, how kgo.TransactionEndTry) {
	require.NoError(w.t, client.EndTransaction(w.t.Context(), how))
}

func TestAbortedTransactionsAreNeverSeen(t *testing.T) {
	for _, pace := range []string{"live", "backlog"} {
		t.Run(pace, func(t *testing.T) {
			w := newWorld(t)
			w.topic(items, 1)
			if pace == "live" {
				w.put(mirror(nil))
			}
			one, two := w.client(kgo.TransactionalID("one")), w.client(kgo.TransactionalID("two"))
			w.begin(one, upsert(1, "aborted", 10))
			w.begin(two, upsert(2, "kept", 20))
			w.end(one, kgo.TryAbort)
			w.begin(one, upsert(3, "kept", 30))
			w.end(two, kgo.TryCommit)
			w.end(one, kgo.TryCommit)
			w.begin(one, upsert(3, "aborted", 40), remove(2, 50))
			w.end(one, kgo.TryAbort)
			w.put(mirror(nil))
			w.sync()
			w.holds("items", "2 kept", "3 kept")
			require.Contains(t, string(w.table("items").Committed().Checkpoint), `"offset":9`)

			w.begin(two, upsert(4, "open", 60))
			w.sync()
			w.holds("items", "2 kept", "3 kept")
			w.end(two, kgo.TryCommit)
			w.sync()
			w.holds("items", "2 kept", "3 kept", "4 open")
		})
	}
}

func TestOffsetsThatMoveOverMarkersAreCommittedLazily(t *testing.T) {
	w := mirrored(t, options{"commit_interval": "10ms"})
	w.produce(items, upsert(1, "a", 10))
	version := w.sync()[0].Version
	client := w.client(kgo.TransactionalID("one"))
	w.begin(client, upsert(1, "aborted", 20))
	w.end(client, kgo.TryAbort)
	w.eventually("the markers are passed", func() bool { return strings.Contains(string(w.table("items").Live().Checkpoint), `"offset":3`) })
	time.Sleep(200 * time.Millisecond)
	require.Equal(t, version, w.table("items").Committed().Version)
	w.restart()
	require.Equal(t, version+1, w.table("items").Committed().Version)
}

func TestEveryCompressionIsRead(t *testing.T) {
	w := mirrored(t, nil)
	var want []string
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		w.producer = w.client(kgo.ProducerBatchCompression(codec))
		var lines []string
		for range 3000 {
			id := len(want)
			lines, want = append(lines, upsert(id, fmt.Sprint("v", id), id+1)), append(want, fmt.Sprint(id, " v", id))
		}
		w.produce(items, lines...)
	}
	w.sync()
	w.holds("items", want...)
}

func TestBrokerWithNoTopicIDsIsRead(t *testing.T) {
	w := newWorld(t, kfake.MaxVersions(kversion.V2_4_0()))
	w.topic(items, 1)
	w.put(mirror(nil))
	for lsn, v := range []string{"a", "b"} {
		w.produce(items, upsert(1, v, lsn+1))
		w.sync()
		w.holds("items", "1 "+v)
	}
}

func TestLeadersMayMove(t *testing.T) {
	w := newWorld(t, kfake.NumBrokers(3))
	w.topic(items, 4)
	w.put(mirror(nil))
	var want []string
	for id := range 8 {
		w.send(record(items, home(id, 4), upsert(id, "a", id+1)))
		want = append(want, fmt.Sprint(id, " a"))
		if id%2 == 0 {
			w.shows("items", want...)
		}
		w.cluster.ShufflePartitionLeaders()
	}
	w.sync()
	w.holds("items", want...)
	require.Zero(t, w.status().Restarts)
}

func TestLostFetchSessionIsMadeAgain(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items, upsert(1, "a", 10))
	w.sync()
	fault := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, TopLevel: true, Err: kerr.FetchSessionIDNotFound, Count: 3})
	w.eventually("the session is refused", func() bool { return fault.Hits() == 3 })
	w.produce(items, upsert(1, "b", 20))
	w.shows("items", "1 b")
}

// withNeighbour returns a world in which items and others each have one committed row.
func withNeighbour(t *testing.T) *world {
	w := mirrored(t, nil)
	w.topic(others, 1)
	w.produce(items, upsert(1, "a", 10), upsert(1, "b", 20))
	w.produce(others, upsert(1, "a", 10))
	w.sync()
	return w
}

// itemsIsStopped requires that items stays as it was, through a restart too, while others goes on.
func (w *world) itemsIsStopped(parts ...string) {
	w.t.Helper()
	w.producer = w.client()
	for lsn, v := range []string{"running", "restarted"} {
		w.produce(others, upsert(1, v, 100+lsn))
		w.syncFails(parts...)
		w.holds("items", "1 b")
		w.holds("others", "1 "+v)
		status := w.reaches(spec.Degraded)
		require.Equal(w.t, []string{spec.Stopped, spec.Running}, []string{status.Tables[0].State, status.Tables[1].State})
		require.Contains(w.t, status.Tables[0].Reason, parts[0])
		w.restart()
	}
}

func TestRecreatedTopicStopsItsTable(t *testing.T) {
	w := withNeighbour(t)
	require.NoError(t, w.cluster.DeleteTopic(items))
	w.itemsIsStopped("topic pg.public.items was deleted", "partition 0 offset 2")
	w.topic(items, 1)
	w.producer = w.client()
	w.produce(items, upsert(7, "x", 30), upsert(8, "x", 40), upsert(9, "x", 50))
	w.itemsIsStopped("topic pg.public.items was deleted and recreated", "partition 0 offset 2")

	require.NoError(t, w.catalog.DropTable(t.Context(), "raw", "items"))
	require.NoError(t, w.manager.Reconcile(t.Context()))
	w.sync()
	w.holds("items", "7 x", "8 x", "9 x")
}

func TestTopicThatWasMissedGoesOnWhenItIsBack(t *testing.T) {
	w := withNeighbour(t)
	port := int32(w.port())
	reveal := w.answer(kmsg.Metadata, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: port}}
		return response
	})
	w.syncFails("topic pg.public.items was deleted, or this user may no longer see it")
	reveal()
	w.produce(items, upsert(1, "c", 30))
	w.shows("items", "1 c")
	w.sync()
}

func TestTopicRecreatedBetweenTwoLooksStopsItsTable(t *testing.T) {
	w := withNeighbour(t)
	require.NoError(t, w.cluster.DeleteTopic(items))
	w.topic(items, 1)
	w.producer = w.client()
	w.produce(items, upsert(7, "x", 30), upsert(8, "x", 40), upsert(9, "x", 50))
	w.itemsIsStopped("topic pg.public.items was deleted and recreated")
}

func TestOffsetsThatExpireWhileRunningStopTheTable(t *testing.T) {
	w := withNeighbour(t)
	fault := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: items, Err: kerr.KafkaStorageError, Count: -1})
	require.Contains(t, w.reaches(spec.Retrying).LastError, "KAFKA_STORAGE_ERROR")
	w.produce(items, upsert(2, "lost", 30), upsert(3, "unread", 40))
	require.NoError(t, w.cluster.DeleteRecords(items, 0, 3))
	fault.Remove()
	w.itemsIsStopped("topic pg.public.items partition 0: offsets 2 to 2 expired")
}

// answer has the broker give a made-up answer to requests of a kind, until the result is called.
func (w *world) answer(key kmsg.Key, respond func(kmsg.Request) kmsg.Response) (stop func()) {
	stopped := make(chan struct{})
	w.cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case <-stopped:
			w.cluster.DropControl()
			return nil, nil, false
		default:
			w.cluster.KeepControl()
			response := respond(request)
			return response, nil, response != nil
		}
	})
	return func() { close(stopped) }
}

func TestOffsetPastTheEndStopsTheTableEvenOnceTheLogHasGrown(t *testing.T) {
	w := withNeighbour(t)
	w.stop()
	regrow := w.answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		for _, topic := range request.(*kmsg.ListOffsetsRequest).Topics {
			p := kmsg.NewListOffsetsResponseTopicPartition()
			if p.Offset = 0; topic.Partitions[0].Timestamp == -1 {
				p.Offset = 1 // where others ends, and one short for items
			}
			response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{p}})
		}
		return response
	})
	w.start()
	w.syncFails("offset 2 is past the end of the log, which is 1")
	regrow()
	w.produce(items, upsert(2, "x", 30))
	w.itemsIsStopped("topic pg.public.items partition 0: the broker lost records")
}

func TestNewLeaderThatLostItsTailStopsTheTable(t *testing.T) {
	w := withNeighbour(t)
	w.stop()
	w.cluster.ShufflePartitionLeaders()
	w.produce(items, upsert(2, "x", 30))
	forget := w.answer(kmsg.OffsetForLeaderEpoch, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		for _, topic := range request.(*kmsg.OffsetForLeaderEpochRequest).Topics {
			response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{
				Topic: topic.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}},
			})
		}
		return response
	})
	w.start()
	w.syncFails("offsets 1 to 1 were replaced")
	forget()
	w.itemsIsStopped("topic pg.public.items partition 0: the broker lost records")
}

func TestMissingHeadIsNoted(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 1)
	w.produce(items, upsert(1, "gone", 10), upsert(2, "kept", 20))
	require.NoError(t, w.cluster.DeleteRecords(items, 0, 1))
	w.put(mirror(nil))
	for range 2 {
		w.sync()
		w.holds("items", "2 kept")
		w.eventually("the note", func() bool { return strings.Contains(w.status().Note, "partition 0 began at offset 1") })
		w.restart()
	}
}

func TestBrokerOutageIsRetriedAndFailsSync(t *testing.T) {
	data := kfake.DataDir(t.TempDir())
	w := newWorld(t, data)
	w.topic(items, 1)
	w.put(mirror(nil))
	w.produce(items, upsert(1, "a", 10))
	w.sync()
	port := w.port()

	w.cluster.Close()
	require.NotEmpty(t, w.reaches(spec.Retrying).LastError)
	w.syncFails("cannot reach its source", "connection refused")

	w.startBroker(data, kfake.Ports(port))
	w.produce(items, upsert(2, "b", 20))
	w.shows("items", "1 a", "2 b")
	require.Empty(t, w.reaches(spec.Running).LastError)
}

func TestBrokerThatNeverAnswersFailsSync(t *testing.T) {
	w := withNeighbour(t)
	w.cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		w.cluster.KeepControl()
		return nil, nil, true
	})
	_, err := w.trySync("p")
	require.ErrorContains(t, err, "cannot reach its source")
	require.NotErrorIs(t, err, context.DeadlineExceeded, "it would show as an interrupted statement")
	w.reaches(spec.Retrying)
}

func TestRefusedTopicFailsSyncAndSparesItsNeighbours(t *testing.T) {
	w := withNeighbour(t)
	fault := w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: items, Err: kerr.TopicAuthorizationFailed, Count: -1})
	w.reaches(spec.Retrying)
	w.produce(items, upsert(1, "c", 30))
	w.produce(others, upsert(1, "c", 30))
	w.syncFails("raw.items", "TOPIC_AUTHORIZATION_FAILED")
	w.holds("others", "1 c")
	fault.Remove()
	w.sync()
	w.holds("items", "1 c")
}
