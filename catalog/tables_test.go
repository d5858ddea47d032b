package catalog_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/storage/blob/blobtest"
)

func TestNames(t *testing.T) {
	c := newLake(t).open()
	for _, name := range []string{"tarn", "MySQL", "information_schema", "performance_schema", "sys", "", "a\x00", "\xff", "a ", strings.Repeat("x", 256)} {
		require.ErrorIs(t, c.CreateDatabase(t.Context(), name), catalog.ErrBadName, name)
	}
	for name, folder := range map[string]string{
		"Bets": "Bets/Bets", "_tarn": "tarn/tarn", "../up": "up/up", "a b*[c]%": "a_b__c__/a_b__c__", "ставки": "database/table",
		strings.Repeat("x", 255): strings.Repeat("x", 64) + "/" + strings.Repeat("x", 64),
	} {
		def := createTable(t, c, name, name, nil)
		require.Equal(t, folder+"-"+def.ID, def.Root)
		found, _ := c.Table(strings.ToUpper(name), strings.ToUpper(name))
		require.Equal(t, def, found)
	}
	_, err := c.CreateTable(t.Context(), catalog.Table{Database: "bets", Name: "BETS"}, idSchema(), nil)
	require.ErrorIs(t, err, catalog.ErrExists)
	_, err = c.CreateTable(t.Context(), catalog.Table{Database: "nowhere", Name: "t"}, idSchema(), nil)
	require.ErrorIs(t, err, catalog.ErrNotFound)
}

func TestTablesOpenLazilyAndOnce(t *testing.T) {
	l := newLake(t)
	def := createTable(t, l.open(), "raw", "bets", nil)
	var c *catalog.Catalog
	for _, request := range l.requests(func() { c = l.open() }) {
		require.Contains(t, request, journal)
	}
	first, err := c.Open(t.Context(), def)
	require.NoError(t, err)
	require.NoError(t, c.Claim(t.Context(), def.ID, "p", "topic"))
	claimed, _ := c.Table("raw", "bets")
	require.Equal(t, "topic", claimed.Source)
	second, err := c.Open(t.Context(), claimed)
	require.NoError(t, err)
	require.Same(t, first, second)
}

func TestDroppedFilesStayForTheRetention(t *testing.T) {
	l := newLake(t)
	c := l.open()
	short := createTable(t, c, "raw", "short", map[string]string{"retention": "2d"})
	usual := createTable(t, c, "other", "usual", nil)
	commitRows(t, c, short, 1)
	require.NoError(t, c.DropTable(t.Context(), "RAW", "short"))
	require.NoError(t, c.DropDatabase(t.Context(), "other"))
	require.ErrorIs(t, c.DropTable(t.Context(), "raw", "short"), catalog.ErrNotFound)
	_, err := c.Open(t.Context(), short)
	require.ErrorIs(t, err, catalog.ErrNotFound)
	again := createTable(t, c, "raw", "short", nil)

	c = l.open()
	for day, want := range []int{0, 1, 0, 0, 0, 0, 1} {
		l.advance(24 * time.Hour)
		folders, err := c.Purge(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, folders)
		require.Equal(t, day < 1, len(l.keys(short.Root)) > 0)
		require.Equal(t, day < 6, len(l.keys(usual.Root)) > 0)
	}
	require.NotEmpty(t, l.keys(again.Root))
	_, pending := c.NextPurge()
	require.False(t, pending)
}

func TestCrashInMidCreateLeavesATableOrNothing(t *testing.T) {
	for _, fault := range []blobtest.Fault{blobtest.FailBefore, blobtest.FailAfter} {
		for crashAt, finished := 1, false; !finished; crashAt++ {
			l := newLake(t)
			c := l.open()
			require.NoError(t, c.CreateDatabase(t.Context(), "raw"))
			l.put("raw/notes-0123456789abcdef/mine.txt", "not tarn's")
			writes := 0
			l.inject(func(op, _ string) blobtest.Fault {
				if writes >= crashAt {
					return blobtest.FailBefore
				}
				if op == "create" || op == "put" {
					if writes++; writes == crashAt {
						return fault
					}
				}
				return blobtest.None
			})
			_, err := c.CreateTable(t.Context(), catalog.Table{Database: "raw", Name: "bets"}, idSchema(), nil)
			finished = err == nil
			l.inject(nil)

			// The server that lost track purges, as it knows least.
			l.advance(2 * time.Hour)
			for _, purger := range []*catalog.Catalog{c, l.open()} {
				_, err = purger.Purge(t.Context())
				require.NoError(t, err)
			}
			c = l.open()
			if def, ok := c.Table("raw", "bets"); ok {
				commitRows(t, c, def, 1)
			} else {
				require.False(t, finished)
				require.Empty(t, l.keys("raw/bets"))
			}
			require.Len(t, l.keys("raw/notes"), 1)
		}
	}
}

func TestSummaryIsCheapAndNeverStale(t *testing.T) {
	l, state := newLake(t), t.TempDir()
	rowsAfterRestart := func(def catalog.Table) (rows int64, requests []string) {
		c := l.openWith(state)
		requests = l.requests(func() {
			for range 2 {
				summary, err := c.Summary(t.Context(), def)
				require.NoError(t, err)
				require.Equal(t, []string{"id"}, summary.Schema.KeyNames())
				rows = summary.Rows
			}
		})
		return rows, requests
	}
	c := l.openWith(state)
	def := createTable(t, c, "raw", "bets", nil)
	commitRows(t, c, def, 1, 2)
	c.Close(t.Context())
	rows, requests := rowsAfterRestart(def)
	require.EqualValues(t, 2, rows)
	require.Equal(t, []string{"list " + def.Root + "/_delta_log/"}, requests)

	// A commit that the state folder never heard of: another server's, or the last before a kill.
	commitRows(t, l.open(), def, 3)
	rows, _ = rowsAfterRestart(def)
	require.EqualValues(t, 3, rows)

	// A lake that is restored from a backup reaches the same version with other rows.
	require.NoError(t, l.store.Delete(t.Context(), def.Root+"/_delta_log/00000000000000000002.json"))
	commitRows(t, l.open(), def, 4, 5)
	rows, _ = rowsAfterRestart(def)
	require.EqualValues(t, 4, rows)

	require.NoError(t, os.WriteFile(state+"/summaries-v2/"+def.ID+".json", []byte(`{"Summ`), 0o600))
	rows, _ = rowsAfterRestart(def)
	require.EqualValues(t, 4, rows)

	require.NoError(t, os.RemoveAll(state))
	rows, _ = rowsAfterRestart(def)
	require.EqualValues(t, 4, rows)
}
