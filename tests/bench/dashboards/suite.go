//go:build linux

package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/bench/report"
	"tarn/tests/harness"
	"tarn/tests/tpc"
)

// A race is a suite's queries on one set of rows.
type race struct {
	options
	suite   tpc.Suite
	title   string
	folder  string // of the Parquet files that the peers read
	duckDB  *sql.DB
	queries []tpc.Query
	answers [][][]any // DuckDB's
}

// A column is one engine's times for each query. A query that the engine could not answer has none.
type column struct {
	heading string
	times   []report.Timings
}

func (c column) mean() float64 { return report.GeometricMillis(c.times) }

func (r *race) newColumn(heading string) column {
	return column{heading, make([]report.Timings, len(r.queries))}
}

func measureSuite(t harness.T, suite tpc.Suite, o options, out *report.Report) {
	folder, lake := t.TempDir(), harness.DiskLake(t)
	tpc.Generate(t, suite, o.scale, folder)
	data := tpc.Open(t, suite, folder)
	data.Load(t, lake.URL, o.seed)
	r := &race{options: o, suite: suite, folder: folder, duckDB: data.DuckDB, queries: data.Queries(t),
		title: fmt.Sprintf("%s SF%g", map[tpc.Suite]string{tpc.H: "TPC-H", tpc.DS: "TPC-DS"}[suite], o.scale)}

	// DuckDB goes first, since tarn's first round starts work in the background.
	duckDBFirst, first := r.newColumn("DuckDB, first"), r.newColumn("tarn, first")
	r.answers = make([][][]any, len(r.queries))
	for i := range r.queries {
		r.askDuckDB(t, i, duckDBFirst)
	}
	server := harness.NewTarn(t, lake).Start(t)
	tarn := connectOnce(t, server.DSN(string(suite)+uncached))
	r.round(t, tarn, first)
	out.AtMost(r.title+", first touch, geometric mean, ms", first.mean(), 1.3, duckDBFirst.mean(), "DuckDB")

	log.Print("using the tables until they are copied")
	began := time.Now()
	share := server.AwaitCopies(t, o.patience, "%", len(r.queries), func() { r.round(t, tarn, r.newColumn("")) })
	out.Note("%s: after %.0f s of use, copies served %.0f%% of the files read.", r.title, time.Since(began).Seconds(), 100*share)
	duckDB, regular := r.newColumn("DuckDB"), r.newColumn("tarn")
	for range o.rounds {
		for i := range r.queries {
			r.askDuckDB(t, i, duckDB)
			r.askTarn(t, tarn, i, regular)
		}
	}
	out.AtMost(r.title+", regular use, geometric mean, ms", regular.mean(), 0.5, duckDB.mean(), "DuckDB")
	r.reportWorst(out, regular, duckDB)

	cached := connectOnce(t, server.DSN(string(suite)))
	columns := []column{first, duckDBFirst, r.measureRepeats(t, cached, out), regular, duckDB}
	out.Note("%s: tarn's peak RSS was %d MiB.", r.title, server.PeakRSS(t)>>20)
	require.NoError(t, errors.Join(tarn.Close(), cached.Close())) // while the server can hear them go
	server.Stop(t)
	for _, name := range o.peers {
		columns = append(columns, r.measurePeer(t, outsideEngines[name], regular, out))
	}
	r.reportQueries(out, columns)
}

// connectOnce keeps to one connection, whose statements are in tarn.queries before its next begins.
func connectOnce(t harness.T, dsn string) *sql.DB {
	db := connect(t, dsn)
	db.SetMaxOpenConns(1)
	return db
}

func (r *race) askDuckDB(t harness.T, i int, into column) {
	into.times[i].Time(func() { r.answers[i] = tpc.Rows(t, r.duckDB, r.queries[i].DuckDB) })
}

func (r *race) askTarn(t harness.T, tarn *sql.DB, i int, into column) {
	var got [][]any
	into.times[i].Time(func() { got = tpc.Rows(t, tarn, r.queries[i].MySQL) })
	require.NoError(t, r.queries[i].Compare(r.answers[i], got), r.queries[i].Name)
}

func (r *race) round(t harness.T, tarn *sql.DB, into column) {
	for i := range r.queries {
		r.askTarn(t, tarn, i, into)
	}
}

// measureRepeats takes the server's own time for queries that it has just answered. Those that the result cache
// leaves out count too.
func (r *race) measureRepeats(t harness.T, tarn *sql.DB, out *report.Report) column {
	repeated, cached, worst := r.newColumn("tarn, repeated"), 0, 0
	for i := range r.queries {
		for range 1 + r.rounds {
			r.askTarn(t, tarn, i, r.newColumn(""))
		}
		for _, row := range tpc.Rows(t, tarn, fmt.Sprintf("SELECT elapsed_ms, CAST(result_cached AS SIGNED) FROM tarn.queries ORDER BY id DESC LIMIT %d", r.rounds)) {
			repeated.times[i] = append(repeated.times[i], time.Duration(row[0].(float64)*float64(time.Millisecond)))
			cached += int(row[1].(int64))
		}
		if repeated.times[i].Millis() > repeated.times[worst].Millis() {
			worst = i
		}
	}
	out.AtMost(r.title+", repeated, in the server, geometric mean, µs", 1000*repeated.mean(), 1, 1000, "the limit")
	out.Note("%s: the result cache answered %d of %d repeats; the slowest, %s, took %.2f ms.",
		r.title, cached, r.rounds*len(r.queries), r.queries[worst].Name, repeated.times[worst].Millis())
	return repeated
}

func (r *race) reportWorst(out *report.Report, tarn, duckDB column) {
	ratio := func(i int) float64 { return tarn.times[i].Millis() / duckDB.times[i].Millis() }
	worst := 0
	for i := range r.queries {
		if ratio(i) > ratio(worst) {
			worst = i
		}
	}
	out.AtMost(fmt.Sprintf("%s, regular use, worst query (%s), ms", r.title, r.queries[worst].Name),
		tarn.times[worst].Millis(), 3, duckDB.times[worst].Millis(), "DuckDB")
}

func (r *race) reportQueries(out *report.Report, columns []column) {
	line := "\n" + r.title + ", ms"
	for _, c := range columns {
		line += "\t" + c.heading
	}
	out.Note("%s", line)
	for i, query := range r.queries {
		line = query.Name
		for _, c := range columns {
			if line += "\t"; len(c.times[i]) > 0 {
				line += fmt.Sprintf("%.1f", c.times[i].Millis())
			}
		}
		out.Note("%s", line)
	}
}
