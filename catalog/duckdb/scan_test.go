package duckdb_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func TestAColumnOfAnyNameIsNullInOlderFiles(t *testing.T) {
	lake := laketest.InMemory(t)
	db := open(t, lake)
	for i, name := range []string{"plain", "a b", `"`, "File_Index", "file_row_number", "file_row_group_number", "filename", "files",
		"r0c0", "r0c1", "tarn_address", "tarn_live", "read_parquet", "current_date", "user", "rowid", "É"} {
		items := lake.Create(fmt.Sprint("t", i), laketest.Field("id", batch.Int32)).Upsert(row{1}, row{2}).Commit().Delete(1)
		items.Evolve(laketest.Field("id", batch.Int64), laketest.Field(name, batch.Int64))
		require.Equal(t, [][]string{{"2", "NULL"}}, read(t, db, items.Live(), "FROM %s"), name)
		items.Upsert(row{3, 70}, row{4, 80}).Commit().Delete(3)
		require.Equal(t, [][]string{{"2", "NULL"}, {"4", "80"}}, read(t, db, items.Live(), "FROM %s ORDER BY 1"), name)
		require.Equal(t, [][]string{{"2"}}, read(t, db, items.Live(), "SELECT id FROM %s t(id, added) WHERE added IS NULL"), name)
	}
}

func TestStatisticsNeverStandInForValues(t *testing.T) {
	lake := laketest.InMemory(t)
	db, all := open(t, lake), lake.EveryType("all")
	long := make(row, 17)
	long[0], long[16] = 5, strings.Repeat("é", 3000)
	tail := all.Upsert(long).Live()
	const extremes = "SELECT min(COLUMNS(*)), max(COLUMNS(*)), count(COLUMNS(*)) FROM %s"
	want := read(t, db, tail, extremes)
	require.Equal(t, want, read(t, db, all.Commit().Live(), extremes))
	long[0], long[16] = 6, strings.Repeat("ü", 3000)
	require.Equal(t, want, read(t, db, all.Upsert(long).Commit().Delete(6).Live(), extremes))
}

func TestThePlannerSeesTheFilesStatistics(t *testing.T) {
	lake := laketest.InMemory(t)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}, row{2}).Commit().Upsert(row{7}).Commit().Delete(1)
	require.Regexp(t, `(?i)max\W+7`, read(t, open(t, lake), items.Live(), "SELECT stats(id)::VARCHAR FROM %s LIMIT 1")[0][0])
}

func TestThePlannerDoesNotTakeMostRowsForDeleted(t *testing.T) {
	lake := laketest.InMemory(t)
	items := lake.Create("items", laketest.Field("id", batch.Int64))
	for id := range 100 {
		items.Upsert(row{id})
	}
	query := open(t, lake).NewQuery(t.Context())
	defer query.Close()
	relation, err := query.Scan(items.Commit().Delete(1).Live(), duckdb.Scan{Columns: []int{0}})
	require.NoError(t, err)
	plan, err := query.Explain("FROM "+relation+" JOIN range(100) t(i) ON i = id", false)
	require.NoError(t, err)
	require.Contains(t, plan, "-> Filter  (rows=100)")
}

func TestAddressesFindTheirRows(t *testing.T) {
	lake := laketest.InMemory(t)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}).Commit().Upsert(row{2}, row{3}).Commit()
	snapshot := items.Upsert(row{4}, row{5}).Delete(1, 2, 4).Live()
	query := open(t, lake).NewQuery(t.Context())
	relation, err := query.Scan(snapshot, duckdb.Scan{Columns: []int{0}, Address: "place"})
	require.NoError(t, err)
	rows, err := drain(query, "SELECT id, place >> 32, place & 255 FROM "+relation+" ORDER BY id")
	require.NoError(t, err)
	last := len(snapshot.Parts) - 1
	require.Equal(t, [][]string{{"3", fmt.Sprint(last - 1), "1"}, {"5", fmt.Sprint(last), "1"}}, rows)
}

func TestAStreamEndsOrFails(t *testing.T) {
	db := open(t, laketest.InMemory(t))
	schema := &batch.Schema{Fields: []batch.Field{laketest.Field("n", batch.Int64)}}
	sum := func(end error) ([][]string, error) {
		query := db.NewQuery(t.Context())
		return drain(query, "SELECT sum(n) FROM "+query.Stream(schema, duckdb.Scan{Columns: []int{0}}, func() func() (*batch.Batch, error) {
			left := [][]row{{{1}, {2}}, {}, {{4}}}
			return func() (*batch.Batch, error) {
				if len(left) == 0 {
					return nil, end
				}
				rows := left[0]
				left = left[1:]
				return laketest.Batch(schema, rows...), nil
			}
		}))
	}
	rows, err := sum(io.EOF)
	require.NoError(t, err)
	require.Equal(t, [][]string{{"7"}}, rows)
	_, err = sum(errors.New("the file is gone"))
	require.ErrorContains(t, err, "the file is gone")
}

func TestADroppedColumnOfAnyNameStaysHidden(t *testing.T) {
	lake := laketest.InMemory(t)
	db := open(t, lake)
	for i, name := range []string{"plain", "file_index", "FILE_ROW_NUMBER", "files", "r0c0", "r0c1", "tarn_address"} {
		items := lake.Create(fmt.Sprint("t", i), laketest.Field("id", batch.Int64), laketest.Field(name, batch.Int64))
		items.Upsert(row{1, 50}, row{2, 60}).Commit().Upsert(row{3, 70}).Commit().Delete(1)
		hold, err := items.Hold(t.Context())
		require.NoError(t, err)
		require.NoError(t, hold.Alter(t.Context(), []table.AlteredField{{Field: items.Schema().Fields[0]}, {Field: laketest.Field(name, batch.String)}}, nil))
		hold.Release()
		items = lake.Table(fmt.Sprint("t", i))
		require.Equal(t, [][]string{{"2", "NULL"}, {"3", "NULL"}}, read(t, db, items.Live(), "FROM %s ORDER BY 1"), name)
		items.Upsert(row{7, "new"}).Commit()
		require.Equal(t, [][]string{{"2", "NULL"}, {"3", "NULL"}, {"7", "new"}}, read(t, db, items.Live(), "FROM %s ORDER BY 1"), name)
		if name == "plain" {
			require.Regexp(t, `(?i)max\W+7`, read(t, db, items.Live(), "SELECT stats(id)::VARCHAR FROM %s LIMIT 1")[0][0], "the planner sees statistics")
		}
	}
}

func TestConditionsDoNotFailOnDeletedRows(t *testing.T) {
	lake, word := laketest.InMemory(t), batch.Of(batch.Int64)
	db := open(t, lake, duckdb.Function{Name: "checked", Args: []batch.Type{word}, Result: word,
		Eval: func(args []batch.Column, out *batch.Column) error {
			if slices.Max(args[0].Words) > 100 {
				return errors.New("saw the deleted row")
			}
			out.AppendRange(&args[0], 0, args[0].Len())
			return nil
		}})
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}, row{2}, row{3}, row{1 << 62}).Commit().Delete(1 << 62)
	for _, condition := range []string{"checked(id) = 2", "id * id = 4", "id::TINYINT::VARCHAR = '2'", "checked(id) = 2 AND id > 1"} {
		require.Equal(t, [][]string{{"2"}}, read(t, db, items.Live(), "FROM %s WHERE "+condition), condition)
	}
}
