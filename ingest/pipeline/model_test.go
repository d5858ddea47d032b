package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// eachSeed runs a random test a few times, or many under TARN_SOAK.
func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	seeds := uint64(3)
	if os.Getenv("TARN_SOAK") != "" {
		seeds = 60
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

// database is a source table, and the records that it has yet to deliver, by partition.
type database struct {
	random  *rand.Rand
	rows    map[int]string
	lsn     int
	pending [][]*kgo.Record
}

func (d *database) emit(records ...*kgo.Record) {
	for _, r := range records {
		d.pending[r.Partition] = append(d.pending[r.Partition], r)
	}
}

func (d *database) change() {
	const ids = 40
	partitions := len(d.pending)
	id, other, dice := d.random.IntN(ids), d.random.IntN(ids), d.random.IntN(100)
	value, exists := d.rows[id]
	_, taken := d.rows[other]
	atHome := func(line string) *kgo.Record { return record(items, home(id, partitions), line) }
	switch d.lsn += 10; {
	case dice == 0:
		clear(d.rows)
		d.emit(record(items, int32(d.random.IntN(partitions)), truncate(d.lsn)))
	case !exists || dice < 25:
		d.rows[id] = fmt.Sprint("v", d.lsn)
		d.emit(atHome(upsert(id, d.rows[id], d.lsn)))
	case dice < 45:
		delete(d.rows, id)
		d.emit(atHome(remove(id, d.lsn)), atHome(fmt.Sprintf(`{"id":%d} | null`, id)))
	case dice < 80 && !taken:
		delete(d.rows, id)
		d.rows[other] = value
		d.emit(append(moveOut(id, other, d.lsn, partitions), moveIn(id, other, d.lsn, partitions))...)
	default:
		d.emit(atHome(upsert(id, unavailable, d.lsn)))
	}
}

func TestMirrorEqualsItsSourceHoweverPartitionsInterleave(t *testing.T) {
	const partitions, rounds, changes = 4, 4, 200
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t)
		w.topic(items, partitions)
		w.put(mirror(options{"commit_interval": "10ms"}))
		d := &database{random: rand.New(rand.NewPCG(seed, 0)), rows: map[int]string{}, pending: make([][]*kgo.Record, partitions)}
		for range rounds {
			for range changes {
				d.change()
			}
			// The server is down for the first deliveries and up for the rest, which all come within a hold's grace.
			w.crash()
			for _, partition := range d.random.Perm(partitions) {
				early := d.random.IntN(len(d.pending[partition]) + 1)
				w.send(d.pending[partition][:early]...)
				d.pending[partition] = d.pending[partition][early:]
			}
			w.start()
			for _, partition := range d.random.Perm(partitions) {
				w.send(d.pending[partition]...)
				d.pending[partition] = nil
			}
			if d.random.IntN(2) == 0 {
				w.crash()
				w.start()
			}
			w.sync()
			var want []string
			for id, value := range d.rows {
				want = append(want, fmt.Sprint(id, " ", value))
			}
			w.holds("items", want...)
			require.Empty(t, w.rejects("items"))
		}
	})
}
