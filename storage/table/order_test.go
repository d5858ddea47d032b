package table_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// event is a change as one lane carries it.
type event struct {
	op       batch.Op
	cells    []string
	position uint64
	lane     uint16
	millis   int64
}

func (l *lake) send(rank table.Rank, events ...event) {
	rows := batch.New(l.table.Schema())
	for _, e := range events {
		addRow(rows, e.op, e.cells...)
		var position []byte
		if e.position > 0 {
			position = binary.BigEndian.AppendUint64(nil, e.position)
		}
		rows.Orders.AppendBytes(batch.AppendOrder(nil, position, e.millis, e.lane))
	}
	l.apply(table.Change{Rows: rows, Rank: rank, Refused: describeRefusal})
	l.writer.Publish()
}

func put(lane uint16, position uint64, cells ...string) event {
	return event{op: batch.Upsert, cells: cells, position: position, lane: lane}
}

func del(lane uint16, position uint64, cells ...string) event {
	return event{op: batch.Delete, cells: cells, position: position, lane: lane}
}

func keyedLake(t *testing.T) *lake {
	return newLake(t).create(schemaOf(1, "id int64", "v string"), nil)
}

// deliver sends lanes in a random interleaving, with commits, compactions and restarts between.
func (l *lake) deliver(random *rand.Rand, rank table.Rank, lanes [][]event) {
	for slices.ContainsFunc(lanes, func(lane []event) bool { return len(lane) > 0 }) {
		lane := &lanes[random.IntN(len(lanes))]
		count := min(len(*lane), 1+random.IntN(60))
		l.send(rank, (*lane)[:count]...)
		*lane = (*lane)[count:]
		if random.IntN(3) == 0 {
			l.commit()
			_, err := l.table.Compact(l.t.Context(), random.IntN(2) == 0)
			require.NoError(l.t, err)
			if random.IntN(2) == 0 {
				l.reopen()
			}
		}
	}
	l.commit()
}

func TestLanesConvergeInAnyInterleaving(t *testing.T) {
	for seed := range uint64(sized(40, 3000)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, want, lanes := rand.New(rand.NewPCG(seed, 1)), map[int][]string{}, make([][]event, 4)
			repartitions, laneCount, rank := seed%2 == 0, 4, table.Lanes
			if repartitions {
				rank = table.CrossLanes
			}
			for position := uint64(1); position <= 400; position++ {
				if repartitions {
					laneCount = 2 + int(position/134)
				}
				id := random.IntN(40)
				e := put(uint16(id%laneCount), position, strconv.Itoa(id), fmt.Sprint("at ", position))
				switch roll := random.IntN(200); {
				case roll == 0:
					e.op = batch.Truncate
					clear(want)
				case roll < 60:
					e.op = batch.Delete
					delete(want, id)
				default:
					want[id] = e.cells
				}
				lanes[e.lane] = append(lanes[e.lane], e)
			}
			l := keyedLake(t)
			l.deliver(random, rank, lanes)
			require.Equal(t, sorted(slices.AppendSeq([][]string{}, maps.Values(want))), l.live())
		})
	}
}

func TestUnchangedCellsConvergeWhenKeysChangeLane(t *testing.T) {
	for seed := range uint64(sized(40, 3000)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, want, lanes := rand.New(rand.NewPCG(seed, 3)), make([][]string, 30), make([][]event, 3)
			l := newLake(t).create(schemaOf(1, "id int64", "a string", "b string"), nil)
			for id := range want {
				want[id] = []string{strconv.Itoa(10 + id), "first", "first"}
				l.send(table.Lanes, put(uint16(id%2), uint64(1+id), want[id]...))
			}
			for position := uint64(100); position < 400; position++ {
				id := random.IntN(len(want))
				e := put(uint16(id%int(2+position/250)), position, want[id][0], unchanged, unchanged)
				want[id] = slices.Clone(want[id])
				for at := 1; at <= 2; at++ {
					if random.IntN(4) == 0 {
						e.cells[at], want[id][at] = fmt.Sprint("at ", position), fmt.Sprint("at ", position)
					}
				}
				lanes[e.lane] = append(lanes[e.lane], e)
			}
			l.deliver(random, table.CrossLanes, lanes)
			require.Equal(t, want, l.live())
		})
	}
}

func TestKeylessRowsConvergeInAnyInterleaving(t *testing.T) {
	for seed := range uint64(sized(20, 1000)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, want, lanes := rand.New(rand.NewPCG(seed, 2)), [][]string{}, make([][]event, 1+seed%3)
			for position := uint64(1); position <= 300; position++ {
				e := put(uint16(random.IntN(len(lanes))), position, []string{"1", "2", "3", "NULL"}[random.IntN(4)], []string{"a", "NULL"}[random.IntN(2)])
				if seed%4 > 0 && random.IntN(80) == 0 {
					e.op, e.cells, want = batch.Truncate, nil, want[:0]
				} else if at := random.IntN(len(want) + 1); at < len(want) && random.IntN(5) < 2 {
					e.op, e.cells = batch.Delete, want[at]
					want = slices.Delete(want, at, at+1)
				} else {
					want = append(want, e.cells)
				}
				lanes[e.lane] = append(lanes[e.lane], e)
			}
			l := newLake(t).create(schemaOf(0, "n int32", "v string"), nil)
			l.deliver(random, table.Lanes, lanes)
			require.Equal(t, sorted(want), l.live())
			require.Empty(t, l.rejects())
		})
	}
}

func TestTheLaterChangeOfALaneWinsWhateverItsPosition(t *testing.T) {
	l := keyedLake(t)
	l.send(table.CrossLanes, put(0, 900, "1", "first"), del(0, 950, "2"))
	l.commit()
	l.send(table.CrossLanes, put(0, 100, "1", "second"), put(0, 110, "2", "back"))
	require.Equal(t, [][]string{{"1", "second"}, {"2", "back"}}, l.live())
}

func TestPositionsThatStartAgainAreNotTakenForStragglers(t *testing.T) {
	l := keyedLake(t)
	l.send(table.Lanes, event{op: batch.Truncate, position: 5000, millis: 1_000_000})
	straggler, afterFailover := put(1, 4000, "1", "old"), put(1, 10, "2", "new")
	straggler.millis, afterFailover.millis = 999_000, 2_000_000
	l.send(table.Lanes, straggler, afterFailover)
	require.Equal(t, [][]string{{"2", "new"}}, l.live())
}

func TestATombstoneTakesItsLanesPosition(t *testing.T) {
	l := keyedLake(t)
	l.send(table.CrossLanes, put(1, 30, "1", "again"), del(0, 20, "1"))
	l.commit()
	l.reopen()
	l.send(table.CrossLanes, del(0, 0, "1"))
	require.Equal(t, [][]string{{"1", "again"}}, l.live())
}

func TestADeleteOutranksOtherLanesUntilItIsForgotten(t *testing.T) {
	l := keyedLake(t)
	l.send(table.CrossLanes, put(0, 5, "1", "newest"), put(1, 4, "1", "late"), del(0, 9, "2"))
	l.commit()
	l.reopen()
	l.send(table.CrossLanes, put(1, 3, "1", "later still"), put(1, 8, "2", "deleted since"))
	require.Equal(t, [][]string{{"1", "newest"}}, l.live())

	l.pass(25 * time.Hour)
	l.commit()
	l.send(table.CrossLanes, put(1, 8, "2", "past the horizon"))
	require.Equal(t, [][]string{{"1", "newest"}, {"2", "past the horizon"}}, l.live())
}

func TestAnOlderWholeRowDoesNotRetireANewerReject(t *testing.T) {
	l := keyedLake(t)
	l.send(table.CrossLanes, put(1, 20, "1", unchanged), put(0, 10, "1", "older"))
	l.commit()
	require.Equal(t, []string{`column "v" is marked unchanged, but the table has no earlier row to take it from`}, l.rejects())
	l.send(table.CrossLanes, put(1, 30, "1", "newer"))
	l.commit()
	require.False(t, l.table.Committed().OpenRejects())
}
