package table_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

// keyShapes are the keys that the histories use, each as its columns and the cells of key n.
var keyShapes = []struct {
	fields []string
	cells  func(n int) []string
}{
	{[]string{"id int64"}, func(n int) []string { return []string{strconv.Itoa(n - 20)} }},
	{[]string{"id string"}, func(n int) []string { return []string{strings.Repeat("k\x00", n%20) + strconv.Itoa(n/20)} }},
	{[]string{"id uuid"}, func(n int) []string { return []string{fmt.Sprintf("%08x-0000-4000-8000-%012x", n%5, n)} }},
	{[]string{"id float64"}, func(n int) []string { return []string{fmt.Sprint(float64(n-20) / 4)} }},
	{[]string{"id decimal(30,2)"}, func(n int) []string { return []string{strconv.Itoa(2*n-41) + strings.Repeat("0", 22)} }},
	{[]string{"a string", "b binary", "c date"}, func(n int) []string {
		return []string{strings.Repeat("x", n%3), strings.Repeat("x", n/3%3), strconv.Itoa(n / 9)}
	}},
}

// model is what a table should hold: a plain map, and how many open rejects each key has.
type model struct {
	rows    map[int][]string // cells by field id, from 1
	rejects map[int]int
}

func (m model) clone() model { return model{maps.Clone(m.rows), maps.Clone(m.rejects)} }

// history drives a table and its model with one seeded stream of operations.
// The checkpoint is the number of the model that the table should equal.
type history struct {
	*lake
	random *rand.Rand
	keyOf  func(n int) []string
	keys   int

	// schema is read once a step, as a crash beside it can take the table back to an earlier one.
	schema    *batch.Schema
	model     model
	models    []model
	committed int // the last checkpoint whose commit was acknowledged
	pins      []pinned
	beside    sync.WaitGroup
	// initial holds, by field id, what an added column has in the rows from before it.
	initial map[int32]string
	alters  atomic.Int64

	savepoints   []string
	restorations []restoration

	crashAt, writes atomic.Int64
	crashed         atomic.Bool
}

type pinned struct {
	snapshot *table.Snapshot
	release  func()
}

func newHistory(t *testing.T, seed uint64, crashAt int64) *history {
	shape := keyShapes[seed%uint64(len(keyShapes))]
	h := &history{lake: newLake(t), random: rand.New(rand.NewPCG(seed, 0)), keyOf: shape.cells, keys: len(shape.fields)}
	h.model = model{map[int][]string{}, map[int]int{}}
	h.models, h.initial = []model{h.model.clone()}, map[int32]string{}
	properties := []map[string]string{nil, nil, nil, {"storage": "copy_on_write"}, {"cluster_by": "count"}}[seed%5]
	h.create(schemaOf(h.keys, append(slices.Clone(shape.fields), "count int16", "body string")...), properties)
	h.crashAt.Store(crashAt)
	h.start()
	return h
}

// start opens the table in a new process, whose every operation fails once it has crashed.
// A small budget makes buffers stage often, and a small cache makes reads reach the store.
func (h *history) start() {
	h.crashed.Store(false)
	h.env = h.newEnv(blobtest.Faulty(h.store, func(op, _ string) blobtest.Fault {
		if h.crashed.Load() {
			return blobtest.FailBefore
		}
		if op == "put" || op == "create" || op == "delete" {
			// Each write has two crash points: before it lands, and after.
			if point := h.writes.Add(2) - h.crashAt.Load(); point == 0 || point == 1 {
				h.crashed.Store(true)
				return []blobtest.Fault{blobtest.FailAfter, blobtest.FailBefore}[point]
			}
		}
		return blobtest.None
	}), 30_000, 1)
	h.reopen()
}

func (h *history) stop() {
	h.beside.Wait()
	h.writer.Rollback()
	for _, pin := range h.pins {
		pin.release()
	}
	h.pins = nil
	require.Zero(h.t, h.env.Budget.Used(), "the budget is returned")
}

func (h *history) restart() {
	h.stop()
	h.crashAt.Store(-1)
	h.start()
	maps.DeleteFunc(h.initial, func(id int32, _ string) bool { return id > h.table.Schema().HighestID() })
	at := checkpointOf(h.table.Committed())
	require.GreaterOrEqual(h.t, at, h.committed, "an acknowledged commit was lost")
	h.restorations = slices.DeleteFunc(h.restorations, func(r restoration) bool { return r.version > h.table.Committed().Version })
	h.models, h.model, h.committed = h.models[:at+1], h.modelOf(h.table.Committed()).clone(), at
	require.NoError(h.t, h.check(h.table.Committed()))
	require.NoError(h.t, h.checkRejects())
}

func checkpointOf(snapshot *table.Snapshot) int {
	at, _ := strconv.Atoi(string(snapshot.Checkpoint))
	return at
}

// check compares a snapshot with the model that its checkpoint names.
func (h *history) check(snapshot *table.Snapshot) error {
	want, got := [][]string{}, [][]string{}
	for _, cells := range h.modelOf(snapshot).rows {
		want = append(want, h.project(cells, snapshot.Schema))
	}
	for _, part := range snapshot.Parts {
		rows, err := tabletest.Read(h.t.Context(), h.env.Files, snapshot.Schema, part)
		if err != nil {
			return err
		}
		for row := range rows.Len() {
			if !tabletest.IsDeleted(part, row) {
				got = append(got, tabletest.Cells(rows, row))
			}
		}
	}
	require.Equal(h.t, sorted(want), sorted(got))
	require.EqualValues(h.t, len(want), snapshot.Rows())
	return nil
}

// project returns a row of the model as a schema shows it.
func (h *history) project(row []string, schema *batch.Schema) (cells []string) {
	for _, field := range schema.Fields {
		if int(field.ID) <= len(row) {
			cells = append(cells, row[field.ID-1])
		} else {
			cells = append(cells, cmp.Or(h.initial[field.ID], "NULL"))
		}
	}
	return cells
}

func (h *history) checkRejects() error {
	snapshot, want := h.table.Committed(), 0
	rejects, err := snapshot.Rejects(h.t.Context())
	if err != nil {
		return err
	}
	for _, count := range h.models[checkpointOf(snapshot)].rejects {
		want += count
	}
	require.Len(h.t, rejects, want)
	return nil
}

func (h *history) send(change table.Change) error {
	change.Checkpoint, change.Refused = []byte(strconv.Itoa(len(h.models))), describeRefusal
	change.Rank = table.Rank(h.random.IntN(3)) // with one lane they all mean the same
	h.models = append(h.models, h.model.clone())
	return h.writer.Apply(h.t.Context(), change)
}

func (h *history) randomCells(n int, partial bool) []string {
	cells := h.keyOf(n)
	for _, field := range h.schema.Fields[h.keys:] {
		switch {
		case partial && h.random.IntN(2) == 0:
			cells = append(cells, unchanged)
		case h.random.IntN(5) == 0 || field.Type.Kind == batch.Unknown:
			cells = append(cells, "NULL")
		default:
			cells = append(cells, strconv.Itoa(h.random.IntN(1000)))
		}
	}
	return cells
}

// upsert applies cells to the model, taking unchanged ones from earlier.
func (h *history) upsert(n int, cells, earlier []string) {
	if !slices.Contains(cells, unchanged) {
		delete(h.model.rejects, n)
	} else if earlier == nil {
		h.model.rejects[n]++
		return
	}
	row := make([]string, h.schema.HighestID())
	for at, field := range h.schema.Fields {
		if row[field.ID-1] = cells[at]; cells[at] == unchanged {
			row[field.ID-1] = h.project(earlier, h.schema)[at]
		}
	}
	h.model.rows[n] = row
}

func (h *history) remove(n int) {
	delete(h.model.rows, n)
	delete(h.model.rejects, n)
}

const keyCount = 90

// change returns, for each key that it touched, the columns that it left unchanged.
func (h *history) change() (touched map[int][]int, err error) {
	change := table.Change{Rows: batch.New(h.schema), MovedFrom: map[int][]byte{}}
	rows, touched, truncated := change.Rows, map[int][]int{}, false
	for range 1 + h.random.IntN(40) {
		n, roll := h.random.IntN(keyCount), h.random.IntN(300)
		kept, again := touched[n]
		touched[n] = nil
		switch other := h.random.IntN(keyCount); {
		case roll == 0:
			addRow(rows, batch.Truncate)
			clear(h.model.rows)
			truncated = true
		case roll < 50:
			addRow(rows, batch.Delete, h.keyOf(n)...)
			h.remove(n)
		case roll < 65 && h.model.rows[n] != nil && h.model.rows[other] == nil:
			old, cells := h.model.rows[n], h.randomCells(other, true)
			addRow(rows, batch.MoveOut, h.keyOf(n)...)
			change.MovedFrom[rows.Len()] = rows.AppendKey(nil, rows.Schema.Key, rows.Len()-1)
			addRow(rows, batch.Upsert, cells...)
			h.remove(n)
			h.upsert(other, cells, old)
			touched[other] = nil
		default:
			cells := h.randomCells(n, roll < 110)
			addRow(rows, batch.Upsert, cells...)
			h.upsert(n, cells, h.model.rows[n])
			for at, cell := range cells {
				if cell == unchanged && (!again || slices.Contains(kept, at)) {
					touched[n] = append(touched[n], at)
				}
			}
		}
	}
	for n := 0; truncated && n < keyCount; n++ {
		touched[n] = nil
	}
	return touched, h.send(change)
}

// conditional offers a row for every third key, of which only the cells apply that have not been set meanwhile.
func (h *history) conditional() error {
	watch, err := h.writer.Watch()
	if err != nil {
		return err
	}
	defer watch.Close()
	touched, err := h.change()
	if err != nil {
		return err
	}
	rows := batch.New(h.schema)
	for n := 0; n < keyCount; n += 3 {
		cells := h.randomCells(n, false)
		addRow(rows, batch.Upsert, cells...)
		switch kept, changed := touched[n]; {
		case !changed:
			h.upsert(n, cells, nil)
		case len(kept) == 0:
		case h.model.rows[n] == nil: // the newer change was refused, and stays a reject
			rejects := h.model.rejects[n]
			h.upsert(n, cells, nil)
			h.model.rejects[n] = rejects
		default:
			for at := h.keys; at < len(cells); at++ {
				if !slices.Contains(kept, at) {
					cells[at] = unchanged
				}
			}
			h.upsert(n, cells, h.model.rows[n])
		}
	}
	return h.send(table.Change{Rows: rows, Unless: watch})
}

// deleteByAddress finds some rows, lets their files be rewritten, and then deletes them.
func (h *history) deleteByAddress() error {
	h.writer.Publish()
	snapshots, release := table.Pin(h.table)
	defer release()
	var addresses []table.Address
	for _, part := range snapshots[0].Parts {
		rows, err := tabletest.Read(h.t.Context(), h.env.Files, snapshots[0].Schema, part)
		if err != nil {
			return err
		}
		if row := h.random.IntN(rows.Len()); !tabletest.IsDeleted(part, row) {
			addresses = append(addresses, table.Address{Part: part, Rows: []uint32{uint32(row)}})
			maps.DeleteFunc(h.model.rows, func(_ int, cells []string) bool {
				return slices.Equal(cells[:h.keys], tabletest.Cells(rows, row)[:h.keys])
			})
		}
	}
	if _, err := h.table.Compact(h.t.Context(), true); err != nil {
		return err
	}
	return h.send(table.Change{Delete: addresses})
}

func (h *history) evolve() error {
	options := schemaOf(0, "count int32", "count decimal(25,0)", "later unknown", "later int32", "later float64", "note string")
	field := options.Fields[h.random.IntN(len(options.Fields))]
	_, err := h.writer.Evolve(h.t.Context(), []batch.Field{field}, nil)
	return err
}

// alter renames, drops, moves or adds a column that is not in the key. evolve then reuses the names that it frees.
func (h *history) alter() error {
	h.alters.Add(1)
	hold, err := h.table.Hold(h.t.Context())
	if err != nil {
		return err
	}
	h.committed = len(h.models) - 1
	fields, fresh := fieldsOf(hold.Snapshot.Schema), fmt.Sprint("c", h.random.Uint32())
	switch at, roll := h.keys+h.random.IntN(len(fields)-h.keys), h.random.IntN(4); {
	case roll == 0:
		fields[at].Name = fresh
	case roll == 1 && len(fields) > h.keys+1 && fields[at].Name != hold.Snapshot.Properties["cluster_by"]:
		fields = slices.Delete(fields, at, at+1)
	case roll == 2:
		fields[at], fields[h.keys] = fields[h.keys], fields[at]
	default:
		h.initial[h.schema.HighestID()+1] = "7"
		fields = slices.Insert(fields, at, filledWith(fresh, 7))
	}
	err = hold.Alter(h.t.Context(), fields, nil)
	hold.Release()
	if err != nil {
		return err
	}
	writer, err := h.table.Writer(h.t.Context())
	if err != nil {
		return err
	}
	h.writer = writer
	return h.check(h.table.Live())
}

// alongside runs upkeep or a commit while the history goes on.
func (h *history) alongside(run func(*table.Table, *table.Writer) error) {
	t, w, alters := h.table, h.writer, h.alters.Load()
	h.beside.Go(func() {
		err := run(t, w)
		endedByAlter := errors.Is(err, table.ErrRolledBack) && h.alters.Load() != alters
		if err != nil && !endedByAlter && !h.crashed.Load() {
			h.t.Error(err)
		}
	})
}

func (h *history) step() (err error) {
	ctx := h.t.Context()
	h.schema = h.table.Schema()
	switch roll := h.random.IntN(100); {
	case roll < 4:
		err = h.alter()
	case roll < 11:
		err = h.travel()
	case roll < 42:
		_, err = h.change()
	case roll < 45:
		err = h.conditional()
	case roll < 48:
		err = h.deleteByAddress()
	case roll < 52:
		err = h.evolve()
	case roll < 62:
		h.writer.Publish()
		snapshots, release := table.Pin(h.table)
		h.pins = append(h.pins, pinned{snapshots[0], release})
		if !h.crashed.Load() {
			require.Equal(h.t, len(h.models)-1, checkpointOf(snapshots[0]))
		}
		err = h.check(snapshots[0])
	case roll < 74:
		if err = h.writer.Commit(ctx, "WRITE"); err == nil {
			h.committed = len(h.models) - 1
		}
	case roll < 80:
		h.alongside(func(_ *table.Table, w *table.Writer) error { return w.Commit(ctx, "WRITE") })
	case roll < 88:
		h.alongside(func(t *table.Table, _ *table.Writer) error { _, err := t.Compact(ctx, roll%2 == 0); return err })
	case roll < 93:
		h.pass(2 * time.Hour)
		h.alongside(func(t *table.Table, _ *table.Writer) error { _, err := t.Vacuum(ctx, time.Nanosecond); return err })
	case roll < 96 && len(h.pins) > 0:
		err = h.check(h.pins[0].snapshot)
		h.pins[0].release()
		h.pins = h.pins[1:]
	case roll < 98:
		h.table.Rest()
	case h.crashAt.Load() < 0:
		h.restart()
	}
	return err
}

func (h *history) run(steps int) {
	for range steps {
		if err := h.step(); h.crashed.Load() {
			h.restart()
		} else {
			require.NoError(h.t, err)
		}
	}
	h.restart()
	h.stop()
}

func TestWriterMatchesAMap(t *testing.T) {
	for seed := range uint64(sized(50, 1500)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { newHistory(t, seed, -1).run(200) })
	}
}

func TestWriterMatchesAMapAfterACrashAtEveryWrite(t *testing.T) {
	const steps = 40
	points := 0
	for seed := range uint64(sized(3, 90)) {
		// Upkeep runs beside the writer, so the number of writes varies a little: go on until a run ends unharmed.
		for point, reached := int64(1), true; reached && !t.Failed(); point++ {
			t.Run(fmt.Sprint("seed ", seed, " point ", point), func(t *testing.T) {
				h := newHistory(t, seed, point)
				h.run(steps)
				reached = h.writes.Load() >= point
			})
			points++
		}
	}
	t.Logf("%d crash points", points)
}
