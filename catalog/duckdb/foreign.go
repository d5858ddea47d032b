package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tarn/storage/batch"
)

// foreignMemoryBytes bounds the reading of one file, which holds a row group.
const foreignMemoryBytes = 256 << 20

// ReadForeignParquet passes the rows of anyone's Parquet file to take, in order, after a first batch with
// no rows. take may exchange a batch's columns for others of their types. The file is read by an
// instance of its own that can open no other, so users' queries gain no access to it.
// Before any row, admit is given the size that the footer declares for the unpacked pages, with at least a byte for each value.
func ReadForeignParquet(ctx context.Context, path string, admit func(bytes int64) error, take func(*batch.Batch) error) (err error) {
	db := &DB{lanes: newLanes(foreignMemoryBytes)}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.startFor(path); err != nil {
		return fmt.Errorf("start DuckDB: %w", err)
	}
	if err := db.refuseWideDecimals(ctx, path); err != nil {
		return err
	}
	if err := admit(db.declaredBytes(ctx, path)); err != nil {
		return err
	}
	from := fmt.Sprintf("FROM read_parquet(%s, hive_partitioning = false)", quotePath(path))
	var fields []batch.Field
	var selected []string
	err = db.each(ctx, "SELECT column_name, column_type FROM (DESCRIBE "+from+")", func(rows *batch.Batch) error {
		for row := range rows.Len() {
			expression, kind := foreignColumn("#"+strconv.Itoa(len(fields)+1), string(rows.Columns[1].Bytes(row)))
			fields = append(fields, batch.Field{Name: string(rows.Columns[0].Bytes(row)), Type: batch.Of(kind)})
			selected = append(selected, expression)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return db.each(ctx, "SELECT "+strings.Join(selected, ", ")+" "+from, func(rows *batch.Batch) error {
		for i, field := range fields {
			rows.Schema.Fields[i].Name = field.Name
			if field.Type.Kind != batch.Unknown {
				rows.Columns[i].Type = field.Type
			}
		}
		return take(rows)
	})
}

func (db *DB) startFor(path string) (err error) {
	if err := db.openDatabase(map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"memory_limit":                 fmt.Sprintf("%dB", foreignMemoryBytes),
		"threads":                      "1", // more would copy every row to keep the order, and one outruns the table writer
		"temp_directory":               "",
	}); err != nil {
		return err
	}
	if db.removeCeiling, err = addCeiling(db.database, foreignMemoryBytes+workingBytes(foreignMemoryBytes)); err != nil {
		return err
	}
	connection, err := db.acquire()
	if err != nil {
		return err
	}
	defer db.release(connection)
	return connection.execute(fmt.Sprintf(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false;
		SET GLOBAL disable_parquet_prefetching = true; SET GLOBAL allowed_paths = [%s, %s]; SET GLOBAL enable_external_access = false`,
		quoteText(path), quotePath(path)))
}

// ErrWideDecimal refuses a column that DuckDB would round to a double.
var ErrWideDecimal = errors.New("has decimals of more than 38 digits; write it with fewer, or as text")

func (db *DB) refuseWideDecimals(ctx context.Context, path string) error {
	return db.each(ctx, fmt.Sprintf("SELECT name FROM parquet_schema(%s) WHERE precision > %d", quotePath(path), batch.MaxDigits), func(rows *batch.Batch) error {
		if rows.Len() > 0 {
			return fmt.Errorf("column %s %w", rows.Columns[0].Bytes(0), ErrWideDecimal)
		}
		return nil
	})
}

// declaredBytes is zero if the footer cannot tell, and leaves a damaged file for the reading to report.
func (db *DB) declaredBytes(ctx context.Context, path string) (bytes int64) {
	const sum = "SELECT least(coalesce(sum(greatest(total_uncompressed_size, num_values, row_group_num_rows, 0)), 0), 1e18)::BIGINT FROM parquet_metadata(%s)"
	_ = db.each(ctx, fmt.Sprintf(sum, quotePath(path)), func(rows *batch.Batch) error {
		if rows.Len() > 0 {
			bytes = rows.Columns[0].Words[0]
		}
		return nil
	})
	return bytes
}

// each passes a statement's empty batch to take, and then its rows.
func (db *DB) each(ctx context.Context, statement string, take func(*batch.Batch) error) error {
	query := db.NewQuery(ctx)
	defer query.Close()
	err := query.Start(statement)
	for rows := query.rows; err == nil; rows, err = query.Next() {
		if err := take(rows); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// foreignColumn returns how to select a column so that a batch can hold it, and its kind where the result's type does not tell.
func foreignColumn(column, duckType string) (string, batch.Kind) {
	switch name, _, _ := strings.Cut(duckType, "("); {
	case strings.HasSuffix(duckType, "]"), name == "STRUCT", name == "MAP", name == "UNION":
		return "to_json(" + column + ")::VARCHAR", batch.JSON
	case name == "JSON", name == "VARIANT":
		return column + "::JSON::VARCHAR", batch.JSON
	case name == "UUID":
		return column + "::VARCHAR", batch.UUID
	case name == "TIMESTAMP_NS":
		return cutNanos(column), batch.Unknown
	case name == "TIMESTAMP_MS", name == "TIMESTAMP_S":
		return column + "::TIMESTAMP", batch.Unknown
	case name == "TIMESTAMPTZ_NS":
		return cutNanos(column) + "::TIMESTAMPTZ", batch.Unknown
	case name == "TIME_NS", name == "TIME WITH TIME ZONE":
		return column + "::TIME", batch.Unknown
	case name == "INTERVAL", name == "ENUM", name == "BIT", name == "GEOMETRY":
		return column + "::VARCHAR", batch.Unknown
	}
	return column, batch.Unknown
}

// cutNanos drops a timestamp's digits beyond the microsecond. A cast would round them, perhaps into the next day.
func cutNanos(column string) string {
	return fmt.Sprintf("make_timestamp(epoch_ns(%s) // 1000 - (epoch_ns(%[1]s) %% 1000 < 0)::INT)", column)
}
