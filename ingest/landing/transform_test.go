package landing_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/catalog/query"
	"tarn/ingest/landing"
	"tarn/storage/batch"
)

func newEngine(t testing.TB) *query.Engine {
	home := newWorld(t, options{})
	engine, err := query.New(query.Config{
		Catalog: home.catalog, Files: home.files, MemoryBytes: 256 << 20, SpillDir: t.TempDir(), RootPassword: "test",
		Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	return engine
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for text, message := range map[string]string{
		"SELECT id FROM batch GROUP BY id":                         "GROUP BY is not supported",
		"SELECT DISTINCT id FROM batch":                            "DISTINCT is not supported",
		"SELECT id FROM batch LIMIT 1":                             "LIMIT is not supported",
		"SELECT id FROM batch JOIN db.t USING (id)":                "JOIN is not supported",
		"SELECT id FROM batch UNION SELECT 1":                      "UNION",
		"SELECT id, SUM(n) AS s FROM batch":                        "aggregate SUM",
		"SELECT id, ROW_NUMBER() OVER () AS s FROM batch":          "window function ROW_NUMBER",
		"SELECT id FROM batch WHERE n IN (SELECT n FROM db.t)":     "A subquery",
		"SELECT id FROM batch WHERE EXISTS (SELECT n FROM db.t)":   "A subquery",
		"SELECT id, NOW() AS at FROM batch":                        "NOW() is not supported",
		"SELECT id, CURRENT_TIMESTAMP AS at FROM batch":            "CURRENT_TIMESTAMP() is not supported",
		"SELECT id, TRIM(CAST(RAND() AS CHAR)) AS r FROM batch":    "RAND() is not supported",
		"SELECT id, @v AS v FROM batch":                            "A variable",
		"SELECT id, n + 1 FROM batch":                              "n + 1 needs a name",
		"SELECT id, n AS ID FROM batch":                            "two columns are named ID",
		"SELECT t.id FROM batch":                                   "unknown table t",
		"SELECT id FROM db.t":                                      "cannot read db.t",
		"DELETE FROM batch":                                        "must be a SELECT",
		"SELECT id FROM batch; SELECT 1":                           "more than one statement",
		"SELEC id":                                                 "syntax error",
		"SELECT " + strings.Repeat("1+", 1<<20) + "1 n FROM batch": "longer than",
	} {
		_, err := landing.ParseRules(options{"transform": text})
		require.ErrorContains(t, err, message)
	}
	for message, with := range map[string]options{
		"is not apply, soft or ignore": {"deletes": "hard"},
		"names one column":             {"order_by": "a, b"},
		"reserved":                     {"bronze": "tarn"},
		"takes a name":                 {"history": "on"},
		"only {database} and {table}":  {"history": "{schema}"},
		"a table of its own":           {"history": "{table}"},
	} {
		_, err := landing.ParseRules(with)
		require.ErrorContains(t, err, message)
	}
}

func TestATransformIsCheckedAsEarlyAsItCanBe(t *testing.T) {
	w := newWorld(t, options{"transform": "SELECT * FROM batch"})
	check := func(text string) error {
		rules, err := landing.ParseRules(options{"transform": text})
		require.NoError(t, err)
		return w.lake.Check(w.ctx, rules)
	}
	require.ErrorContains(t, check("SELECT id, shout(body) AS b FROM batch"), "SHOUT")
	require.NoError(t, check("SELECT b.id, EXTRACT(YEAR FROM b.at) y, CONCAT(a, ',', b) AS `c,d` FROM batch b WHERE n > 1 -- why"))
	for text, message := range map[string]string{
		"SELECT id + 1 AS id FROM batch":      "must select the key column id",
		"SELECT id, nn + 1 AS m FROM batch":   "names nn, which is not a column",
		"SELECT id, shout(n) AS m FROM batch": "the transform cannot run",
	} {
		w.options["transform"] = text
		requireStop(t, w.open().evolve(nil, itemColumns()...), message)
	}
}

func TestATransformCarriesDeletesKeysAndFilters(t *testing.T) {
	with := options{"transform": "SELECT n * 2 AS twice, id AS item FROM batch WHERE n < 10", "bronze": "raw", "history": "past"}
	events := []event{put(1, 1, 1, "secret"), put(2, 2, 2), put(3, 3, 3), put(4, 4, 40), del(5, 1), put(6, 2, 20), put(7, 4, 4), put(8, 5, nil)}
	eachWay(t, with, itemColumns(), events, func(t *testing.T, w *world) {
		w.expect("db.items", "item twice", "3 6", "4 8")
		w.expect("db.past", "item twice valid_to", "1 2 5", "2 4 6", "3 6 NULL", "4 8 NULL")
		require.Len(t, w.rows("raw.items", "id n body"), len(events))
		require.Equal(t, []string{"item"}, w.writer.Table().Schema().KeyNames())
		require.Len(t, w.writer.Table().Schema().Fields, 2)
	})
}

func TestATransformWithoutAKeyDeletesWhatItMade(t *testing.T) {
	events := []event{put(1, 1), put(2, 1), put(3, 20), del(4, 1), del(5, 20)}
	eachWay(t, options{"transform": "SELECT n + 1 AS next FROM batch WHERE n < 10"}, []string{"n int32"}, events, func(t *testing.T, w *world) {
		w.expect("db.items", "next", "2")
		require.Empty(t, w.rejects())
	})
}

func TestATransformSeesUnchangedCells(t *testing.T) {
	events := []event{put(1, 1, 1, "abc"), put(2, 1, 2, same{}), put(3, 2, 1, "skip"), put(4, 2, 2, same{}), moveOut(5, 1), moveIn(5, 1, 7, 3, same{})}
	t.Run("that the table holds", func(t *testing.T) {
		with := options{"transform": "SELECT *, CONCAT(n, body) AS joined FROM batch", "history": "past"}
		eachWay(t, with, itemColumns(), events, func(t *testing.T, w *world) {
			w.expect("db.items", "id body joined", "7 abc 3abc", "2 skip 2skip")
			w.expect("db.past", "joined", "1abc", "2abc", "3abc", "1skip", "2skip")
		})
	})
	t.Run("that alone decide", func(t *testing.T) {
		with := options{"transform": "SELECT id, n, UPPER(body) AS body FROM batch WHERE body <> 'skip'", "history": "past"}
		eachWay(t, with, itemColumns(), events, func(t *testing.T, w *world) {
			w.expect("db.items", "id n body", "7 3 ABC")
			w.expect("db.past", "id n body", "1 1 ABC", "1 2 ABC", "7 3 ABC")
			require.Empty(t, w.rejects())
		})
	})
	t.Run("or asks for a repair", func(t *testing.T) {
		w := newWorld(t, options{"transform": "SELECT id, CONCAT(n, body) AS joined FROM batch"}).open(itemColumns()...)
		w.apply(events[0])
		w.apply(events[1])
		w.expect("db.items", "joined", "1abc")
		require.Contains(t, w.rejects()[0].Cause, `needs column "body"`)
		require.NotEmpty(t, w.writer.TakeRepair())
	})
}

func TestARowThatATransformFailsOnIsAReject(t *testing.T) {
	events := []event{put(1, 1, 1), put(2, 2, 5), put(3, 3, 1), put(4, 3, 7), put(5, 4, 9), put(6, 4, 0)}
	eachWay(t, options{"transform": "SELECT id, n * 4611686018427387904 AS big FROM batch"}, itemColumns(), events, func(t *testing.T, w *world) {
		w.expect("db.items", "id big", "1 4611686018427387904", "3 4611686018427387904", "4 0")
		rejects := w.rejects()
		require.Len(t, rejects, 2)
		require.Equal(t, []string{"1", "3"}, []string{rejects[0].Position, rejects[1].Position})
		require.Contains(t, rejects[0].Cause, "the transform failed")
	})
}

func TestATransformTakesColumnsAsTheyAppear(t *testing.T) {
	with := options{"transform": "SELECT *, COALESCE(n, 0) AS sure, cost * 2 AS twice FROM batch", "envelope": "none", "history": "past"}
	w := newWorld(t, with).open("id int64 key", "n unknown")
	w.apply(put(1, 1))
	w.reopen(with)
	require.NoError(t, w.evolve(nil, "n decimal(5,1)"))
	w.apply(put(2, 2, 15))
	require.NoError(t, w.evolve(map[string]*batch.Column{"cost": appendCell(&batch.Column{Type: batch.Of(batch.Int32)}, 3)}, "cost int32"))
	require.Contains(t, w.writer.TakeRepair(), "column cost")
	w.apply(put(3, 3, nil, 4))
	for _, name := range []string{"db.items", "db.past"} {
		w.expect(name, "id sure cost twice", "1 0 3 NULL", "2 15 3 NULL", "3 0 4 8")
	}
	w.reopen(options{"transform": "SELECT * FROM batch"})
	require.Contains(t, w.writer.TakeRepair(), "transform has changed")
}

func TestShapeGivesWholeRowsAsTheTableHoldsThem(t *testing.T) {
	w := newWorld(t, options{"transform": "SELECT id, n * 4611686018427387904 AS big FROM batch WHERE n < 5", "deletes": "soft"}).open(itemColumns()...)
	rules, err := landing.ParseRules(w.options)
	require.NoError(t, err)
	shaper, err := w.lake.Shaper(w.ctx, rules, w.writer.Schema())
	require.NoError(t, err)
	require.Equal(t, []string{"id", "big", "_deleted"}, shaper.Compared())
	shaped, err := shaper.Shape(w.ctx, changeOf(w.writer.Schema(), []event{put(0, 1, 9), put(0, 2, 3), put(0, 3, 0)}).Rows)
	require.NoError(t, err)
	require.Equal(t, []int{0}, shaped.Filtered)
	require.Equal(t, 1, shaped.Failures[0].Row)
	require.Equal(t, []int{2}, shaped.Origins)
	require.Equal(t, []int64{3}, shaped.Rows.Columns[0].Words)
	require.False(t, landing.IsDeleted(shaped.Rows, 0))
	require.True(t, landing.IsDeleted(landing.MarkDeleted(shaped.Rows, []uint32{0}, w.clock()), 0))
}

func TestATableMadeBeforehandKeepsItsKeyAndTypes(t *testing.T) {
	w := newWorld(t, options{"transform": "SELECT id AS item, n, n + cost AS total FROM batch", "envelope": "none"})
	require.NoError(t, w.catalog.CreateDatabase(w.ctx, "db"))
	schema := &batch.Schema{Fields: columnsOf(t, nil, "item int64", "n decimal(9,2)", "total date").Fields, Key: []int{0}}
	schema.Fields[1].Declared = "decimal(9,2)"
	_, err := w.catalog.CreateTable(w.ctx, catalog.Table{Database: "db", Name: "items"}, schema, nil)
	require.NoError(t, err)
	w.open("id int32", "n int64")
	require.Equal(t, []string{"id"}, w.writer.Schema().KeyNames())
	w.apply(put(1, 1, 150), put(2, 1, 250))
	w.expect("db.items", "item n", "1 250")
	requireStop(t, w.evolve(nil, "cost int32"), `"total" cannot change from date`)

	w.reopen(options{"transform": "SELECT id AS item, n, COALESCE(n, cost) AS total FROM batch", "envelope": "none"})
	w.apply(put(3, 2, 100), put(4, 3, nil))
	w.expect("db.items", "item", "1", "3")
	require.Contains(t, w.rejects()[0].Cause, "the transform's result does not fit")
}

func TestOneLargeValueCanBeRepeatedByManyUpdates(t *testing.T) {
	w := newWorld(t, options{"transform": "SELECT *, n + LENGTH(body) AS total FROM batch", "history": "past"}).open(itemColumns()...)
	events, totals := []event{put(1, 1, 0, strings.Repeat("x", 1<<20))}, []string{"1048576"}
	for n := 1; n < 40; n++ {
		events, totals = append(events, put(1+n, 1, n, same{})), append(totals, fmt.Sprint(1<<20+n))
	}
	w.apply(events...)
	w.expect("db.items", "total", totals[39])
	w.expect("db.past", "total", totals...)
}
