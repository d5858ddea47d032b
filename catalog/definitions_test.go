package catalog_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/storage/table"
)

func name(database, table string) catalog.Name { return catalog.Name{Database: database, Table: table} }

func rowCount(t *testing.T, c *catalog.Catalog, database, table string) int64 {
	def, ok := c.Table(database, table)
	require.True(t, ok, "%s.%s exists", database, table)
	summary, err := c.Summary(t.Context(), def)
	require.NoError(t, err)
	return summary.Rows
}

func purge(t *testing.T, c *catalog.Catalog) int {
	folders, err := c.Purge(t.Context())
	require.NoError(t, err)
	return folders
}

func TestRenamingsAreOneCommitThatMovesNoFile(t *testing.T) {
	l, ctx := newLake(t), t.Context()
	c := l.open()
	commitRows(t, c, createTable(t, c, "one", "a", nil), 1)
	commitRows(t, c, createTable(t, c, "Two", "b", nil), 1, 2)
	require.NoError(t, c.PutView(ctx, catalog.View{Database: "one", Name: "v"}, false))
	files, commits := append(l.keys("one/"), l.keys("Two/")...), len(l.keys(journal))

	swap := []catalog.Renaming{
		{From: name("one", "a"), To: name("one", "spare")}, {From: name("two", "b"), To: name("one", "a")},
		{From: name("one", "spare"), To: name("two", "b")}, {From: name("one", "v"), To: name("two", "W")},
	}
	require.ErrorIs(t, c.Rename(ctx, append(swap, catalog.Renaming{From: name("two", "b"), To: name("two", "w")})...), catalog.ErrExists)
	require.EqualValues(t, 1, rowCount(t, c, "one", "a"))
	require.NoError(t, c.Rename(ctx, swap...))
	require.Len(t, l.keys(journal), commits+1)
	require.Equal(t, files, append(l.keys("one/"), l.keys("Two/")...))
	for _, c := range []*catalog.Catalog{c, l.open()} {
		require.EqualValues(t, 2, rowCount(t, c, "one", "a"))
		require.EqualValues(t, 1, rowCount(t, c, "two", "b"))
		require.Empty(t, c.Views("one"))
		require.Equal(t, name("Two", "W"), c.Views("two")[0].FullName())
	}
}

func TestADroppedTableComesBackUntilItsRetentionEnds(t *testing.T) {
	l, ctx := newLake(t), t.Context()
	c := l.open()
	commitRows(t, c, createTable(t, c, "raw", "bets", map[string]string{"retention": "3d"}), 1)
	require.NoError(t, c.DropTable(ctx, "raw", "bets"))
	commitRows(t, c, createTable(t, c, "raw", "bets", map[string]string{"retention": "2d"}), 1, 2)
	require.ErrorIs(t, c.UndropTable(ctx, name("raw", "bets")), catalog.ErrExists)
	require.NoError(t, c.DropDatabase(ctx, "raw"))

	l.advance(47 * time.Hour)
	c = l.open()
	require.NoError(t, c.UndropTable(ctx, name("RAW", "Bets")))
	require.EqualValues(t, 2, rowCount(t, c, "raw", "bets"), "the last to be dropped")
	require.NoError(t, c.Rename(ctx, catalog.Renaming{From: name("raw", "bets"), To: name("raw", "kept")}))

	l.advance(26 * time.Hour)
	require.ErrorIs(t, c.UndropTable(ctx, name("raw", "bets")), catalog.ErrNotFound)
	require.Equal(t, 1, purge(t, c))
	require.EqualValues(t, 2, rowCount(t, l.open(), "raw", "kept"))
}

func TestAFilledTableAppearsWithItsRowsOrNotAtAll(t *testing.T) {
	l, ctx := newLake(t), t.Context()
	c, def := l.open(), catalog.Table{Database: "raw", Name: "bets"}
	require.NoError(t, c.CreateDatabase(ctx, "raw"))
	failure := errors.New("the query failed")
	_, err := c.CreateFilledTable(ctx, def, idSchema(), nil, func(*table.Table) error { return failure })
	require.ErrorIs(t, err, failure)
	require.ErrorIs(t, c.UndropTable(ctx, def.FullName()), catalog.ErrNotFound)

	def, err = c.CreateFilledTable(ctx, def, idSchema(), nil, func(*table.Table) error {
		require.Empty(t, c.AllTables())
		l.advance(24 * time.Hour)
		require.Equal(t, 1, purge(t, c), "only the folder of the failure goes, however long a fill takes")
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, l.keys(def.Root), l.keys("raw/"))
	require.Zero(t, rowCount(t, l.open(), "raw", "bets"))
}

func TestATemporaryTableEndsWithItsSessionOrProcess(t *testing.T) {
	l, ctx := newLake(t), t.Context()
	c, scratch := l.open(), name("raw", "scratch")
	require.NoError(t, c.CreateDatabase(ctx, "raw"))
	for _, session := range []uint32{1, 2} {
		def, err := c.CreateTemporaryTable(ctx, session, scratch, idSchema(), nil, nil)
		require.NoError(t, err)
		commitRows(t, c, def, 1)
	}
	_, seen := c.TemporaryTable(3, scratch)
	require.False(t, seen)
	require.Empty(t, c.AllTables())

	c.DropTemporaryTables(ctx, 1)
	l.advance(24 * time.Hour)
	require.Equal(t, 1, purge(t, c))
	kept, _ := c.TemporaryTable(2, scratch)
	commitRows(t, c, kept, 2)

	c = l.open()
	_, seen = c.TemporaryTable(2, scratch)
	require.False(t, seen)
	l.advance(2 * time.Hour)
	require.Equal(t, 1, purge(t, c))
	require.Empty(t, l.keys("raw/"))
}
