package landing_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/landing"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// modelRow is a row of the source, or a state that it had.
type modelRow struct {
	n, from, deletedAt int
	body               string
}

// model is a source and what each layer must hold of it.
type model struct {
	random  *rand.Rand
	lanes   [][]event
	lsn     int
	live    map[int]modelRow
	deleted map[int]modelRow
	ended   []string
	// keeps is the transform's WHERE.
	keeps func(modelRow) bool
}

func (m *model) emit(id int, e event) {
	lane := id % len(m.lanes)
	e.place = landing.Place{Lane: uint16(lane), Offset: int64(len(m.lanes[lane]))}
	m.lanes[lane] = append(m.lanes[lane], e)
}

func (m *model) end(id int) {
	if row, there := m.live[id]; there && m.keeps(row) {
		m.ended = append(m.ended, fmt.Sprint(id, " ", row.n, " ", row.body, " ", row.from, " ", m.lsn))
	}
	delete(m.live, id)
}

func (m *model) remove(id int) {
	if row := m.live[id]; m.keeps(row) {
		row.deletedAt = m.lsn
		m.deleted[id] = row
	}
	m.end(id)
}

func (m *model) set(id int, row modelRow) {
	if old, there := m.live[id]; !there || old.n != row.n || old.body != row.body {
		m.end(id)
		row.from, m.live[id] = m.lsn, modelRow{n: row.n, body: row.body, from: m.lsn}
	}
	delete(m.deleted, id)
}

func (m *model) step(replays bool) {
	m.lsn++
	id, other, single := m.random.IntN(12), m.random.IntN(12), len(m.lanes) == 1
	old, there := m.live[id]
	_, taken := m.live[other]
	next := modelRow{n: m.random.IntN(5), body: fmt.Sprint("b", m.random.IntN(3))}
	switch dice := m.random.IntN(40); {
	case dice == 0 && single:
		for id := range maps.Clone(m.live) {
			m.remove(id)
		}
		m.emit(0, truncate(m.lsn))
	case dice == 1 && replays:
		lane := m.lanes[id%len(m.lanes)]
		from := max(0, len(lane)-1-m.random.IntN(10))
		for from > 0 && lane[from].movedFrom != nil {
			from--
		}
		for _, e := range slices.Clone(lane[from:]) {
			m.emit(id, e)
		}
	case there && dice < 10:
		m.remove(id)
		m.emit(id, del(m.lsn, id))
	case there && dice < 13 && !taken && single && !replays && m.keeps(old):
		m.end(id)
		m.set(other, old)
		m.emit(id, moveOut(m.lsn, id))
		m.emit(id, moveIn(m.lsn, id, other, old.n, same{}))
	case there && dice < 25 && !replays && m.keeps(old):
		m.set(id, modelRow{n: next.n, body: old.body})
		m.emit(id, put(m.lsn, id, next.n, same{}))
	default:
		m.set(id, next)
		m.emit(id, put(m.lsn, id, next.n, next.body))
	}
}

// run lands the stream in random runs, with commits of random layers, crashes and rollbacks between them.
func (m *model) run(w *world, atHalf func()) {
	var next []int
	resume := func() {
		w.open("id int64 key", "n int64", "body string")
		at := struct{ Next []int }{make([]int, len(m.lanes))}
		if checkpoint := w.writer.Checkpoint(); checkpoint != nil {
			require.NoError(w.t, json.Unmarshal(checkpoint, &at))
		}
		next = at.Next
	}
	resume()
	for {
		lane, left := m.random.IntN(len(m.lanes)), 0
		for i := range next {
			left += len(m.lanes[i]) - next[i]
		}
		if left == 0 {
			return
		}
		events := m.lanes[lane][next[lane]:]
		events = events[:min(len(events), 1+m.random.IntN(8))]
		next[lane] += len(events)
		change := changeOf(w.writer.Schema(), events)
		if change.Checkpoint, _ = json.Marshal(struct{ Next []int }{next}); len(m.lanes) > 1 {
			change.Rank = table.Lanes
		}
		require.NoError(w.t, w.writer.Apply(w.ctx, change))
		for _, writer := range w.writer.Writers() {
			if m.random.IntN(3) == 0 {
				require.NoError(w.t, writer.Commit(w.ctx, table.StreamingOperation))
			}
		}
		switch dice := m.random.IntN(12); {
		case atHalf != nil && left < 60:
			atHalf()
			atHalf = nil
			fallthrough
		case dice == 0:
			w.crash()
			resume()
		case dice == 1:
			w.writer.Rollback()
			resume()
		}
	}
}

func newModel(seed uint64, keeps func(modelRow) bool) *model {
	m := &model{random: rand.New(rand.NewPCG(seed, 1)), live: map[int]modelRow{}, deleted: map[int]modelRow{}, keeps: keeps}
	m.lanes = make([][]event, 1+2*m.random.IntN(2))
	for replays := m.random.IntN(3) == 0; m.lsn < 150; {
		m.step(replays)
	}
	return m
}

func (m *model) current(format func(id int, row modelRow) string) (lines []string) {
	for id, row := range m.live {
		if m.keeps(row) {
			lines = append(lines, format(id, row))
		}
	}
	return lines
}

func plainly(id int, row modelRow) string { return fmt.Sprint(id, " ", row.n, " ", row.body) }

// changes returns what bronze must hold from some offsets on.
func (m *model) changes(from []int) (lines []string) {
	for lane, events := range m.lanes {
		for _, e := range events[from[lane]:] {
			op := [...]string{batch.Upsert: "upsert", batch.Delete: "delete", batch.MoveOut: "delete", batch.Truncate: "truncate"}[e.op]
			lines = append(lines, fmt.Sprint(e.place.Lane, " ", e.place.Offset, " ", op, " ", e.lsn))
		}
	}
	return lines
}

func eachSeed(t *testing.T, count uint64, test func(t *testing.T, seed uint64)) {
	if os.Getenv("TARN_SOAK") == "1" {
		count *= 25
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestEveryLayerIsExactThroughCrashes(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		with, keeps := options{"bronze": "raw", "history": "{table}_history"}, func(modelRow) bool { return true }
		if seed%2 == 0 {
			with["deletes"] = "soft"
		}
		if seed%5 == 0 {
			with["transform"] = "SELECT id, n + 0 AS n, LOWER(body) AS body FROM batch WHERE n < 4"
			keeps = func(row modelRow) bool { return row.n < 4 }
		}
		m, w := newModel(seed, keeps), newWorld(t, with)
		m.run(w, nil)

		w.expect("raw.items", "_partition _offset _op _changed_at", m.changes(make([]int, len(m.lanes)))...)
		w.expect("db.items_history", "id n body valid_from valid_to", append(m.ended, m.current(func(id int, row modelRow) string {
			return fmt.Sprint(plainly(id, row), " ", row.from, " NULL")
		})...)...)
		if seed%2 == 0 {
			lines := m.current(func(id int, row modelRow) string { return plainly(id, row) + " 0 NULL" })
			for id, row := range m.deleted {
				lines = append(lines, fmt.Sprint(plainly(id, row), " 1 ", row.deletedAt))
			}
			w.expect("db.items", "id n body _deleted _deleted_at", lines...)
		} else {
			w.expect("db.items", "id n body", m.current(plainly)...)
		}
		require.Empty(t, w.rejects())
	})
}

func TestLayersThatAreSwitchedOnLaterStartWhereTheTableIs(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		m, w := newModel(seed, func(modelRow) bool { return true }), newWorld(t, options{})
		from := struct{ Next []int }{make([]int, len(m.lanes))}
		m.run(w, func() {
			require.NoError(t, json.Unmarshal(w.writer.Table().Committed().Checkpoint, &from))
			w.options = options{"bronze": "raw", "history": "past.{table}"}
		})
		w.expect("db.items", "id n body", m.current(plainly)...)
		w.expect("raw.items", "_partition _offset _op _changed_at", m.changes(from.Next)...)
		current := slices.DeleteFunc(w.rows("past.items", "valid_to id n body"), func(line string) bool { return line[0] != 'N' })
		require.ElementsMatch(t, m.current(func(id int, row modelRow) string { return "NULL " + plainly(id, row) }), current)
	})
}
