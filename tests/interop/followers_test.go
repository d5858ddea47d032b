//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/sourcedb"
	"tarn/tests/harness"
)

func TestAReaderOfTheLogThatIsDownShows(t *testing.T) {
	followers := func(db *sourcedb.DB) sourcedb.Followers {
		found, err := db.Followers(t.Context())
		require.NoError(t, err)
		return found
	}
	pg := harness.StartPostgres(t)
	db := openPostgresSource(t, pg)
	pg.Exec(t, "SELECT pg_create_logical_replication_slot('tarn_own', 'pgoutput')")
	pg.Exec(t, "CREATE TABLE a (id int)")
	found := followers(db)
	require.Equal(t, found.End, found.Reached)

	pg.Exec(t, "SELECT pg_create_logical_replication_slot('connector', 'pgoutput')")
	pg.Exec(t, "CREATE TABLE b (id int)")
	found = followers(db)
	require.Less(t, found.Reached, found.End)
	require.Contains(t, found.Slowest, "slot connector")

	found = followers(openSource(t, sourcedb.MySQL, map[string]string{"url": mysqlSourceURL(harness.StartMySQL(t, "--log-bin=binlog"), "mysql")}))
	require.Less(t, found.Reached, found.End)
}
