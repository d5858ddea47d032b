package landing_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/ingest/landing"
	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/storage/memory"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

type options = map[string]string

// world is a lake and one stream that lands in db.items.
type world struct {
	t     testing.TB
	ctx   context.Context
	store blob.Store
	dir   string
	// writesLeft counts down to the write at which the lake starts to fail.
	writesLeft atomic.Int64
	now        atomic.Int64 // in milliseconds
	memory     int64

	options   options
	evaluator landing.Evaluator
	files     *blob.Files
	catalog   *catalog.Catalog
	lake      *landing.Lake
	writer    *landing.Writer
	offset    int64
}

func newWorld(t testing.TB, with options) *world {
	w := &world{t: t, ctx: t.Context(), store: blobtest.NewMemory(time.Now), dir: t.TempDir(), options: with, memory: 1 << 30}
	if with["transform"] != "" {
		w.evaluator = newEngine(t)
	}
	w.now.Store(1_000_000)
	w.start()
	t.Cleanup(w.kill)
	return w
}

func (w *world) clock() time.Time { return time.UnixMilli(w.now.Load()) }

func (w *world) start() {
	w.writesLeft.Store(math.MaxInt64)
	var err error
	w.files, err = blob.NewFiles(blobtest.Faulty(w.store, func(op, _ string) blobtest.Fault {
		if (op == "put" || op == "create") && w.writesLeft.Add(-1) < 0 {
			return blobtest.FailBefore
		}
		return blobtest.None
	}), w.t.TempDir(), 1<<30)
	require.NoError(w.t, err)
	w.catalog, err = catalog.Open(w.ctx, catalog.Config{
		Files: w.files, Budget: memory.NewBudget(w.memory), StateDir: w.dir, Now: w.clock, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(w.t, err)
	w.lake = landing.NewLake(w.catalog, w.evaluator, w.clock)
}

func (w *world) kill() {
	w.writesLeft.Store(0)
	if w.writer != nil {
		w.writer.Rollback()
	}
	w.catalog.Close(context.Background())
	w.writer = nil
}

// crash loses all that is uncommitted.
func (w *world) crash() {
	w.kill()
	w.start()
}

func (w *world) tryOpen() error {
	rules, err := landing.ParseRules(w.options)
	require.NoError(w.t, err)
	target := w.lake.Target(landing.Spec{Name: catalog.Name{Database: "db", Table: "items"}, Pipeline: "p", Stream: "items", Noun: "topic", Rules: rules})
	found, err := target.Find(w.ctx)
	if err == nil && !found.Exists {
		err = target.Create(w.ctx, landing.Columns{})
	}
	if err == nil {
		w.writer, err = target.Open(w.ctx)
	}
	return err
}

// open takes the writer, and gives it columns such as "id int64 key".
func (w *world) open(columns ...string) *world {
	require.NoError(w.t, w.tryOpen())
	if len(columns) > 0 {
		require.NoError(w.t, w.evolve(nil, columns...))
	}
	return w
}

// reopen commits, and starts again with other options.
func (w *world) reopen(with options) {
	w.commit()
	w.options = with
	w.crash()
	w.open()
}

func (w *world) evolve(initial map[string]*batch.Column, columns ...string) error {
	_, err := w.writer.Evolve(w.ctx, columnsOf(w.t, initial, columns...))
	return err
}

func columnsOf(t testing.TB, initial map[string]*batch.Column, columns ...string) landing.Columns {
	needed := landing.Columns{Initial: initial}
	for _, column := range columns {
		words := strings.Fields(column)
		of, err := batch.ParseType(words[1])
		require.NoError(t, err)
		if needed.Fields = append(needed.Fields, batch.Field{Name: words[0], Type: of}); len(words) > 2 {
			needed.Key = append(needed.Key, words[0])
		}
	}
	return needed
}

func (w *world) commit() { require.NoError(w.t, w.writer.Commit(w.ctx, table.StreamingOperation)) }

// same is a cell that an update leaves out.
type same struct{}

// gone is a cell of a column that the source has dropped.
type gone struct{}

// event is one change. Its position is lsn and its time lsn seconds, unless lsn is zero.
type event struct {
	op        batch.Op
	lsn       int
	cells     []any
	movedFrom any
	place     landing.Place
}

func put(lsn int, cells ...any) event { return event{lsn: lsn, cells: cells} }
func del(lsn int, cells ...any) event { return event{op: batch.Delete, lsn: lsn, cells: cells} }
func truncate(lsn int) event          { return event{op: batch.Truncate, lsn: lsn} }
func moveOut(lsn, id int) event       { return event{op: batch.MoveOut, lsn: lsn, cells: []any{id}} }

func moveIn(lsn, from int, cells ...any) event {
	return event{lsn: lsn, cells: cells, movedFrom: from}
}

func appendCell(column *batch.Column, value any) *batch.Column {
	switch value := value.(type) {
	case nil:
		column.AppendNull()
	case same:
		column.AppendUnchanged()
	case gone:
		column.AppendAbsent()
	case int:
		column.AppendInt128(int64(value)>>63, uint64(value))
	case string:
		column.AppendString(value)
	}
	return column
}

func changeOf(schema *batch.Schema, events []event) landing.Change {
	rows, moved := batch.New(schema), map[int][]byte{}
	for row, e := range events {
		for at := range rows.Columns {
			appendCell(&rows.Columns[at], append(slices.Clip(e.cells), make([]any, len(rows.Columns))...)[at])
		}
		var position []byte
		if e.lsn > 0 {
			position = fmt.Appendf(nil, "%08d", e.lsn)
		}
		rows.Ops = append(rows.Ops, e.op)
		rows.Orders.AppendBytes(batch.AppendOrder(nil, position, 1000*int64(e.lsn), e.place.Lane))
		if e.movedFrom != nil {
			moved[row] = appendCell(&batch.Column{Type: schema.Fields[0].Type}, e.movedFrom).AppendKey(nil, 0)
		}
	}
	return landing.Change{
		Place: func(row int) landing.Place { return events[row].place },
		Change: table.Change{Rows: rows, MovedFrom: moved, Refused: func(row int, cause string) (table.Reject, error) {
			return table.Reject{Position: fmt.Sprint(events[row].place.Offset), Cause: cause}, nil
		}},
	}
}

// apply lands events as one change, at the next offsets.
func (w *world) apply(events ...event) {
	for i := range events {
		events[i].place.Offset, w.offset = w.offset, w.offset+1
	}
	change := changeOf(w.writer.Schema(), events)
	change.Checkpoint = fmt.Appendf(nil, `{"next":%d}`, w.offset)
	require.NoError(w.t, w.writer.Apply(w.ctx, change))
}

// eachWay runs a test that lands its events all at once, one at a time, and with a commit and a restart after each.
func eachWay(t *testing.T, with options, columns []string, events []event, check func(t *testing.T, w *world)) {
	for _, way := range []string{"together", "apart", "restarting"} {
		t.Run(way, func(t *testing.T) {
			w := newWorld(t, with).open(columns...)
			if way == "together" {
				w.apply(events...)
			}
			for i := 0; way != "together" && i < len(events); i++ {
				if w.apply(events[i]); way == "restarting" {
					w.reopen(with)
				}
			}
			check(t, w)
		})
	}
}

func (w *world) table(name string) *table.Table {
	database, name, _ := strings.Cut(name, ".")
	def, exists := w.catalog.Table(database, name)
	require.True(w.t, exists, name)
	opened, err := w.catalog.Open(w.ctx, def)
	require.NoError(w.t, err)
	return opened
}

// rows returns some columns of a table, a sorted line for each row. Times are in seconds.
func (w *world) rows(name, columns string) []string {
	w.writer.Publish()
	snapshot, lines := w.table(name).Live(), []string{}
	for _, cells := range tabletest.Rows(w.t, w.files, snapshot) {
		var chosen []string
		for column := range strings.FieldsSeq(columns) {
			at := snapshot.Schema.Index(column)
			require.GreaterOrEqual(w.t, at, 0, column)
			if snapshot.Schema.Fields[at].Type.Kind == batch.TimestampTZ {
				cells[at] = strings.TrimSuffix(cells[at], "000000")
			}
			chosen = append(chosen, cells[at])
		}
		lines = append(lines, strings.Join(chosen, " "))
	}
	slices.Sort(lines)
	return lines
}

func (w *world) expect(name, columns string, lines ...string) {
	w.t.Helper()
	require.Equal(w.t, slices.Sorted(slices.Values(lines)), slices.Sorted(slices.Values(w.rows(name, columns))), name)
}

func (w *world) rejects() []table.Reject {
	w.commit()
	rejects, err := w.writer.Table().Committed().Rejects(w.ctx)
	require.NoError(w.t, err)
	return rejects
}

func requireStop(t testing.TB, err error, message string) {
	t.Helper()
	var stop *landing.StopError
	require.ErrorAs(t, err, &stop)
	require.ErrorContains(t, err, message)
}
