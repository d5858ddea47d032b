//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// direct is a pipeline that follows the tables of one schema with no broker. The schema,
// the pipeline and the mirror's database all have its name.
type direct struct {
	t      *testing.T
	pg     *harness.Postgres
	server *harness.Tarn
	name   string
}

func startDirect(t *testing.T, args ...string) *direct {
	d := &direct{t: t, pg: harness.StartPostgres(t), server: harness.NewTarn(t, harness.DiskLake(t)), name: "public"}
	d.server.Args = args
	d.server.Start(t).Query(t, fmt.Sprintf("CREATE CONNECTION pg TYPE postgres WITH (url = '%s')", d.pg.URL()))
	return d
}

// run runs a case in a schema of its own, and drops its pipeline after it.
func (d *direct) run(name string, test func(d *direct)) {
	d.t.Run(name, func(t *testing.T) {
		own := &direct{t: t, pg: d.pg, server: d.server, name: name}
		own.source("CREATE SCHEMA " + name)
		defer own.tarn("DROP PIPELINE IF EXISTS " + name)
		test(own)
	})
}

// source runs each of its arguments as a transaction.
func (d *direct) source(transactions ...string) {
	d.t.Helper()
	for _, statements := range transactions {
		d.pg.Exec(d.t, "SET search_path = "+d.name+", public; "+statements)
	}
}

// tarn runs a statement in which $ stands for the name.
func (d *direct) tarn(statement string) [][]string {
	d.t.Helper()
	return d.server.Query(d.t, strings.ReplaceAll(statement, "$", d.name)).Strings()
}

func (d *direct) refused(statement string, parts ...string) {
	d.t.Helper()
	_, err := d.server.Try(strings.ReplaceAll(statement, "$", d.name))
	for _, part := range parts {
		require.ErrorContains(d.t, err, strings.ReplaceAll(part, "$", d.name))
	}
}

func (d *direct) create(options ...string) {
	d.t.Helper()
	d.tarn("CREATE OR REPLACE PIPELINE $ FROM pg INTO $ WITH (" + strings.Join(append(options, "tables = '$.*'"), ", ") + ")")
}

func (d *direct) start(options ...string) {
	d.t.Helper()
	d.create(options...)
	d.sync()
}

func (d *direct) sync() {
	d.t.Helper()
	d.tarn("CALL sync('$')")
}

// expect syncs, and compares a query's rows, each with its values joined by spaces.
func (d *direct) expect(query string, rows ...string) {
	d.t.Helper()
	d.sync()
	require.Equal(d.t, rows, joined(d.tarn(query)), query)
}

// same syncs, and requires each query to have one answer on both sides.
func (d *direct) same(queries ...string) {
	d.t.Helper()
	for _, query := range queries {
		d.expect(query, joined(d.pg.Query(d.t, strings.ReplaceAll(query, "$", d.name)).Strings())...)
	}
}

func joined(rows [][]string) (lines []string) {
	for _, row := range rows {
		lines = append(lines, strings.Join(row, " "))
	}
	return lines
}

// await waits, with no sync, until a query has the given rows.
func (d *direct) await(query string, rows ...string) {
	d.t.Helper()
	d.server.Await(d.t, query, func() error {
		got, err := d.server.Try(strings.ReplaceAll(query, "$", d.name))
		if err == nil && !slices.Equal(rows, joined(got.Strings())) {
			err = fmt.Errorf("got %q", got.Strings())
		}
		return err
	})
}

func (d *direct) awaitSource(condition string) {
	d.t.Helper()
	harness.Await(d.t, condition, func() error {
		if got := d.ask("SELECT " + condition); got != "t" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func (d *direct) ask(query string) string { return d.pg.Query(d.t, query).Strings()[0][0] }

// repairs counts the repairs of the pipeline's tables that have had something to say.
func (d *direct) repairs() int {
	return len(d.tarn("SELECT 1 FROM tarn.jobs WHERE kind = 'backfill' AND target LIKE '$.%'"))
}

// whilePaused changes the source while the pipeline has let go of its slot.
func (d *direct) whilePaused(transactions ...string) {
	d.t.Helper()
	d.tarn("ALTER PIPELINE $ PAUSE")
	d.awaitSource("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)")
	d.source(transactions...)
	d.tarn("ALTER PIPELINE $ RESUME")
}
