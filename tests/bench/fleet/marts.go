//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/tests/harness"
)

// A fleet of 3,500 tables has 10,000 views, and 120 stacks of five marts.
const (
	viewsPerTable  = 10_000.0 / 3500
	stacksPerTable = 120.0 / 3500
)

// stack returns five marts, each on the one before. The last has the digest of the table under view number %[1]d.
func stack() []string {
	return []string{
		"SELECT customer %% 500 AS bucket, COUNT(*) AS n, SUM(id * revision) AS total FROM views.v%[1]d GROUP BY 1",
		"SELECT bucket, bucket %% 50 AS band, total FROM curated.m%[1]d_1 WHERE n > 0",
		"SELECT band, bucket, total, RANK() OVER (PARTITION BY band ORDER BY total) AS place FROM curated.m%[1]d_2",
		"SELECT r.band, SUM(b.n) AS n, SUM(r.total) AS total, MAX(r.place) AS places " +
			"FROM curated.m%[1]d_3 r LEFT JOIN curated.m%[1]d_1 b ON b.bucket = r.bucket GROUP BY r.band",
		"SELECT COALESCE(SUM(n), 0) AS n, COALESCE(SUM(total), 0) AS total FROM curated.m%[1]d_4",
	}
}

// marts builds stacks on the tables that change most, and lets changes flow again.
func (f *fleet) marts(t harness.T) {
	views, stacks := int(viewsPerTable*float64(f.tables)+0.5), max(1, int(stacksPerTable*float64(f.tables)+0.5))
	f.tarn.Query(t, "CREATE DATABASE views")
	f.tarn.Query(t, "CREATE DATABASE curated")
	began := time.Now()
	f.inParallel(t, views, 32, func(i int) []string {
		return []string{fmt.Sprintf("CREATE VIEW views.v%d AS SELECT id, revision, customer, amount FROM raw.%s WHERE id > 0", i, f.topics[i%f.tables].table)}
	})
	f.report.Note("Creating %d views: %.1f s.", views, time.Since(began).Seconds())
	began = time.Now()
	f.inParallel(t, stacks, 4, func(i int) (statements []string) {
		for level, query := range stack() {
			statements = append(statements, fmt.Sprintf("CREATE MART curated.m%d_%d AS ", i, level+1)+fmt.Sprintf(query, i))
		}
		return statements
	})
	count := stacks * len(stack())
	f.report.Note("Creating %d marts: %.1f s.", count, time.Since(began).Seconds())

	saved, furthest := f.profile(t, "marts", f.duration), f.watchMarts(t)
	cores := f.coresDuring(t, func() { f.flow(t, f.duration) })
	saved()
	stopped := time.Now()
	for i, topic := range f.topics[:stacks] {
		harness.Await(t, "the marts on "+topic.table, func() error {
			if got := f.tarn.Query(t, fmt.Sprintf("SELECT * FROM curated.m%d_5", i)).Strings()[0]; !slices.Equal(got, topic.digest()) {
				return fmt.Errorf("it has %v, not %v", got, topic.digest())
			}
			return nil
		})
	}
	f.under("Last change, from produced to the top of every stack of marts", time.Since(stopped), time.Minute)
	f.under(fmt.Sprintf("Furthest that any of %d marts trailed its inputs", count), furthest(), time.Minute)
	f.report.Note("With marts: %.2f cores, and %d MiB resident at the peak.", cores, f.tarn.PeakRSS(t)>>20)
	require.Empty(t, f.tarn.Query(t, "SELECT table_name, error FROM tarn.marts WHERE state = 'failed'").Rows)
}

func (f *fleet) inParallel(t harness.T, count, atOnce int, statements func(i int) []string) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error {
			for _, statement := range statements(i) {
				if _, err := f.tarn.DB.Exec(statement); err != nil {
					return fmt.Errorf("%s: %w", statement, err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

// watchMarts asks every second how old the oldest commit is that has not reached a mart. Its result ends that, and gives the most.
func (f *fleet) watchMarts(t harness.T) (furthest func() time.Duration) {
	var group errgroup.Group
	var most time.Duration
	stop := make(chan struct{})
	group.Go(func() error {
		for {
			var behind time.Duration
			const statement = "SELECT 1000 * COALESCE(MAX(TIMESTAMPDIFF(MICROSECOND, behind_since, NOW(6))), 0) FROM tarn.marts"
			if err := f.tarn.DB.QueryRow(statement).Scan(&behind); err != nil {
				return err
			}
			most = max(most, behind)
			select {
			case <-stop:
				return nil
			case <-time.After(time.Second):
			}
		}
	})
	return func() time.Duration {
		close(stop)
		require.NoError(t, group.Wait())
		return most
	}
}
