// Package laketest builds real tables for the tests of the packages that read them.
package laketest

import (
	"context"
	"log/slog"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/storage/memory"
	"tarn/storage/table"
)

// Database is the database that every Lake starts with.
const Database = "shop"

// Lake is a catalog and its files.
type Lake struct {
	Files   *blob.Files
	Catalog *catalog.Catalog
	t       testing.TB
}

// OnDisk returns a lake in a folder, whose files are read in place.
func OnDisk(t testing.TB, folder string) *Lake {
	store, err := blob.Open(t.Context(), folder)
	require.NoError(t, err)
	return Open(t, store)
}

// InMemory returns a lake whose files are read through the cache.
func InMemory(t testing.TB) *Lake { return Open(t, blobtest.NewMemory(time.Now)) }

// Open returns the lake in a store, with an empty cache and state folder.
func Open(t testing.TB, store blob.Store) *Lake {
	files, err := blob.NewFiles(store, t.TempDir(), 1<<30)
	require.NoError(t, err)
	opened, err := catalog.Open(t.Context(), catalog.Config{
		Files: files, Budget: memory.NewBudget(1 << 30), StateDir: t.TempDir(), Now: time.Now, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { opened.Close(context.Background()) })
	if _, exists := opened.Database(Database); !exists {
		require.NoError(t, opened.CreateDatabase(t.Context(), Database))
	}
	return &Lake{files, opened, t}
}

// Field returns a nullable field of a kind that has no parameters.
func Field(name string, kind batch.Kind) batch.Field {
	return batch.Field{Name: name, Type: batch.Of(kind)}
}

// Table is a table and its writer.
type Table struct {
	*table.Table
	Writer *table.Writer
	t      testing.TB
}

// Create adds a table to Database, keyed by its first field.
func (l *Lake) Create(name string, fields ...batch.Field) *Table {
	_, err := l.Catalog.CreateTable(l.t.Context(), catalog.Table{Database: Database, Name: name}, &batch.Schema{Fields: fields, Key: []int{0}}, nil)
	require.NoError(l.t, err)
	return l.Table(name)
}

// Table opens a table of Database.
func (l *Lake) Table(name string) *Table {
	def, ok := l.Catalog.Table(Database, name)
	require.True(l.t, ok, name)
	opened, err := l.Catalog.Open(l.t.Context(), def)
	require.NoError(l.t, err)
	writer, err := opened.Writer(l.t.Context())
	require.NoError(l.t, err)
	return &Table{opened, writer, l.t}
}

// Row has a value for each leading column: nil, int, float64, string or *big.Int, as a batch holds it.
type Row []any

// Batch returns rows under a schema. Columns that a row stops short of are NULL.
func Batch(schema *batch.Schema, rows ...Row) *batch.Batch {
	built := batch.New(schema)
	for _, row := range rows {
		for i := range built.Columns {
			var value any
			if i < len(row) {
				value = row[i]
			}
			switch column := &built.Columns[i]; value := value.(type) {
			case nil:
				column.AppendNull()
			case int:
				column.AppendInt128(int64(value)>>63, uint64(value))
			case float64:
				column.AppendFloat(value)
			case *big.Int:
				column.AppendBigInt(value)
			default:
				column.AppendString(value.(string))
			}
		}
	}
	return built
}

// Upsert publishes rows to the live tail.
func (t *Table) Upsert(rows ...Row) *Table { return t.Apply(Batch(t.Schema(), rows...)) }

// Delete publishes the deletion of rows by their keys.
func (t *Table) Delete(keys ...any) *Table {
	rows, ops := make([]Row, len(keys)), make([]batch.Op, len(keys))
	for i, key := range keys {
		rows[i], ops[i] = Row{key}, batch.Delete
	}
	deletes := Batch(t.Schema(), rows...)
	deletes.Ops = ops
	return t.Apply(deletes)
}

// Apply publishes a batch.
func (t *Table) Apply(rows *batch.Batch) *Table {
	require.NoError(t.t, t.Writer.Apply(t.t.Context(), table.Change{Rows: rows}))
	t.Writer.Publish()
	return t
}

// Evolve adds or widens fields.
func (t *Table) Evolve(fields ...batch.Field) *Table {
	_, err := t.Writer.Evolve(t.t.Context(), fields, nil)
	require.NoError(t.t, err)
	t.Writer.Publish()
	return t
}

// Commit moves the tail into a file.
func (t *Table) Commit() *Table {
	require.NoError(t.t, t.Writer.Commit(t.t.Context(), "TEST"))
	return t
}

// EveryType adds a table with a column of each type and these rows: 1 is ordinary, 2 is
// at the low ends, 3 is at the high ends and 4 is all NULL. They are left in the tail.
func (l *Lake) EveryType(name string) *Table {
	decimal := func(name string, precision, scale int) batch.Field {
		return batch.Field{Name: name, Type: batch.DecimalOf(precision, scale)}
	}
	widest, _ := new(big.Int).SetString("99999999999999999999999999999999999999", 10)
	const noon, last, first = 1_798_891_200_123_456, 253_402_300_799_999_999, -30_610_224_000_000_000
	return l.Create(name, Field("id", batch.Int64), Field("flag", batch.Bool), Field("i8", batch.Int8), Field("i16", batch.Int16),
		Field("i32", batch.Int32), Field("i64", batch.Int64), Field("f32", batch.Float32), Field("f64", batch.Float64),
		decimal("d4", 4, 2), decimal("d9", 9, 0), decimal("d18", 18, 6), decimal("d38", 38, 10),
		Field("day", batch.Date), Field("clock", batch.Time), Field("wall", batch.Timestamp), Field("instant", batch.TimestampTZ),
		Field("note", batch.String), Field("doc", batch.JSON), Field("uid", batch.UUID), Field("raw", batch.Binary), Field("untyped", batch.Unknown),
	).Upsert(
		Row{1, 1, 7, 300, 70_000, 1 << 40, float64(float32(1.2345678)), 0.1, 5, 42, 1_500_000, 12_345_678_901,
			20_820, 45_296_000_001, noon, noon, "héllo, a long string", `{"a": 1}`, "123e4567-e89b-12d3-a456-426614174000", "\x00\xff"},
		Row{2, 0, -128, -32768, -1 << 31, -1 << 63, -1.5, -1e300, -9999, -999_999_999, -1, new(big.Int).Neg(widest),
			-354_285, -3_020_399_000_000, first, -1, "", "null", "00000000-0000-0000-0000-000000000000", ""},
		Row{3, 1, 127, 32767, 1<<31 - 1, 1<<63 - 1, 16_777_216.0, 1e15, 9999, 999_999_999, 999_999_999_999_999_999, widest,
			2_932_896, 3_020_399_000_000, last, last, "twelve bytes", "[]", "ffffffff-ffff-ffff-ffff-ffffffffffff", "thirteen byte"},
		Row{4},
	)
}
