//go:build linux

// Command fleet runs thousands of tables in one bin/tarn, from a real broker, and prints each target as met
// or missed. It fails if any table ends with the wrong rows. docs/scheduling.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/bench/report"
	"tarn/tests/harness"
)

type options struct {
	seed            uint64
	tables          int
	duration, still time.Duration
	profiles        string
}

// fleet is one run: a broker, the server that mirrors it, and what its tables must hold.
type fleet struct {
	options
	*workload
	tarn   *harness.Tarn
	report *report.Report
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the workload")
	flag.IntVar(&o.tables, "tables", 3500, "topics, and so tables")
	flag.DurationVar(&o.duration, "duration", time.Minute, "how long changes flow")
	flag.DurationVar(&o.still, "still", 30*time.Second, "how long to measure the server with no changes")
	flag.StringVar(&o.profiles, "profiles", "", "save profiles of tarn to this `folder`; taking them costs some CPU")
	flag.Parse()
	if o.tables < 2*busyTables || o.duration < 2*time.Second || o.still < 2*time.Second {
		log.Fatalf("too small: use at least %d tables, and two seconds each of -duration and -still", 2*busyTables)
	}

	f, began := &fleet{options: o, report: new(report.Report)}, time.Now()
	f.report.Note("Seed %d, %d tables, %s of changes, %d cores.", o.seed, o.tables, o.duration, runtime.NumCPU())
	ok := harness.Run(f.run)
	f.report.Note("The run took %s.", time.Since(began).Round(time.Second))
	if err := f.report.Print(os.Stdout); err != nil {
		log.Fatal(err)
	}
	if !ok {
		os.Exit(1)
	}
}

func (f *fleet) run(t harness.T) {
	for _, phase := range []struct {
		name string
		run  func(harness.T)
	}{
		{"filling the topics", f.prepare}, {"first load", f.load}, {"changes", f.change}, {"restart", f.restart},
		{"standing still", f.standStill}, {"statements", f.timeStatements}, {"checking every table", f.check},
		{"marts", f.marts},
	} {
		log.Print(phase.name)
		phase.run(t)
	}
}

func (f *fleet) prepare(t harness.T) {
	kafka := harness.StartKafka(t)
	f.workload = newWorkload(t, kafka, f.options)
	f.tarn = harness.NewTarn(t, harness.DiskLake(t)).Start(t)
	f.tarn.Query(t, fmt.Sprintf("CREATE CONNECTION bus TYPE kafka WITH (brokers = '%s')", kafka.Plain))
}

func (f *fleet) load(t harness.T) {
	began, cpu := time.Now(), f.tarn.CPU(t)
	defer f.profile(t, "load", 10*time.Second)()
	f.tarn.Query(t, "CREATE PIPELINE fleet FROM bus INTO raw WITH (topics = 'pg.public.*')")
	require.Len(t, f.tarn.Query(t, "CALL sync('fleet')").Rows, f.tables)
	f.report.Note("First load: %.1f s, %.1f CPU-seconds.", time.Since(began).Seconds(), (f.tarn.CPU(t) - cpu).Seconds())
}

// change lets the last changes commit by themselves, as a sync would hide a late one.
func (f *fleet) change(t harness.T) {
	saved := f.profile(t, "changes", f.duration)
	cores := f.coresDuring(t, func() { f.flow(t, f.duration) })
	saved()
	slowest := f.slowestCommit(t, f.locations(t))
	f.report.AtMost("Peak resident memory, MiB", float64(f.tarn.PeakRSS(t)>>20), 1, 2e9/(1<<20), "2 GB")
	f.report.Add("CPU while tables change", "< 0.5 cores", fmt.Sprintf("%.3f", cores), "", cores < 0.5)
	f.under("Slowest change, from produced to committed", slowest, 30*time.Second)
}

func (f *fleet) restart(t harness.T) {
	began := time.Now()
	f.tarn.Stop(t)
	f.report.Note("Shutdown: %.1f s.", time.Since(began).Seconds())

	began = time.Now()
	f.tarn.Launch(t)
	last := f.topics[len(f.topics)-1]
	f.tarn.Await(t, "a first answer", func() error { return f.tarn.DB.Ping() })
	f.checkTable(t, last)
	f.under("Restart to first answer", time.Since(began), 3*time.Second)
	f.tarn.Query(t, "CALL sync('fleet')")
	f.report.Note("Restart to every table in step: %.1f s, %.1f CPU-seconds.", time.Since(began).Seconds(), f.tarn.CPU(t).Seconds())
}

func (f *fleet) standStill(t harness.T) {
	touched := watchFolders(t, f.locations(t))
	saved := f.profile(t, "still", f.still)
	cores := f.coresDuring(t, func() { time.Sleep(f.still) })
	saved()
	f.report.Add("CPU while all are still", "< 2% of a core", fmt.Sprintf("%.2f%%", 100*cores), "", cores < 0.02)
	count := touched()
	f.report.Add("Tables whose files were touched meanwhile", "0", fmt.Sprint(count), "", count == 0)
}

func (f *fleet) timeStatements(t harness.T) {
	name := f.topics[len(f.topics)/2].table
	one := " WHERE table_schema = 'raw' AND table_name = '" + name + "'"
	defer f.profile(t, "statements", 5*time.Second)()
	f.timeStatement(t, "information_schema.columns for one table", "SELECT * FROM information_schema.columns"+one, columnCount, 20*time.Millisecond)
	f.timeStatement(t, "information_schema.tables for one table", "SELECT * FROM information_schema.tables"+one, 1, 20*time.Millisecond)
	f.timeStatement(t, "tarn.freshness for all", "SELECT * FROM tarn.freshness WHERE table_schema = 'raw'", f.tables, 200*time.Millisecond)

	began, cpu := time.Now(), f.tarn.CPU(t)
	f.tarn.Query(t, "ALTER PIPELINE fleet TABLE "+name+" SET (commit_interval = '5s')")
	f.report.Note("ALTER of one table: %s, %s of CPU.", time.Since(began).Round(time.Millisecond), f.tarn.CPU(t)-cpu)
}

func (f *fleet) check(t harness.T) {
	for _, topic := range f.topics {
		f.checkTable(t, topic)
	}
	require.Equal(t, [][]string{{"running", "0"}}, f.tarn.Query(t, "SELECT state, restarts FROM tarn.pipelines").Strings())
	f.report.Note("Peak resident memory after the restart, with every table queried: %d MiB.", f.tarn.PeakRSS(t)>>20)
}

func (f *fleet) checkTable(t harness.T, topic *topic) {
	got := f.tarn.Query(t, "SELECT COUNT(*), COALESCE(SUM(id * revision), 0) FROM raw."+topic.table)
	require.Equal(t, [][]string{topic.digest()}, got.Strings(), topic.table)
}

// locations returns each table's folder, by its name.
func (f *fleet) locations(t harness.T) map[string]string {
	locations := map[string]string{}
	for _, row := range f.tarn.Query(t, "SELECT table_name, location FROM tarn.tables WHERE table_schema = 'raw'").Strings() {
		locations[row[0]] = row[1]
	}
	require.Len(t, locations, f.tables)
	return locations
}

func (f *fleet) under(measure string, took, limit time.Duration) {
	f.report.Add(measure, "< "+limit.String(), took.Round(100*time.Microsecond).String(), "", took < limit)
}

func (f *fleet) coresDuring(t harness.T, work func()) float64 {
	began, cpu := time.Now(), f.tarn.CPU(t)
	work()
	return (f.tarn.CPU(t) - cpu).Seconds() / time.Since(began).Seconds()
}

// timeStatement reports the median time of a statement that must return so many rows.
func (f *fleet) timeStatement(t harness.T, measure, statement string, rows int, limit time.Duration) {
	times, cpu := make([]time.Duration, 21), f.tarn.CPU(t)
	for i := range times {
		began := time.Now()
		result := f.tarn.Query(t, statement)
		times[i] = time.Since(began)
		require.Len(t, result.Rows, rows, statement)
	}
	slices.Sort(times)
	f.under(measure, times[len(times)/2], limit)
	f.report.Note("%s: %s of CPU.", measure, ((f.tarn.CPU(t) - cpu) / time.Duration(len(times))).Round(100*time.Microsecond))
}

// profile starts a CPU profile, if they were asked for. Its result waits for that, and adds one of the heap.
func (f *fleet) profile(t harness.T, name string, lasting time.Duration) (saved func()) {
	if f.profiles == "" {
		return func() {}
	}
	save := func(file, page string) error {
		out, err := os.Create(filepath.Join(f.profiles, file))
		if err != nil {
			return err
		}
		defer func() { _ = out.Close() }() // a short profile shows when it is opened
		return f.tarn.Get("/debug/pprof/"+page, out)
	}
	done := make(chan error, 1)
	go func() { done <- save(name+".pprof", fmt.Sprint("profile?seconds=", int(lasting.Seconds()))) }()
	return func() {
		require.NoError(t, <-done)
		require.NoError(t, save(name+"-heap.pprof", "heap"))
	}
}
