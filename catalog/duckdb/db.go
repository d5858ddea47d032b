// Package duckdb runs tarn's SELECT statements in a locked-down, embedded DuckDB
// over table snapshots and rows in memory.
package duckdb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/blob"
	"tarn/storage/volume"
)

// ErrClosed is returned by queries that start after Close.
var ErrClosed = errors.New("the query engine is shut down")

// Config is what a DB needs.
type Config struct {
	// Files is where data files come from. DuckDB can read nothing outside its roots.
	Files *blob.Files
	// MemoryBytes bounds all queries together, and the cached Parquet metadata. The rows that
	// operators are working on may take half as much again.
	MemoryBytes int64
	// SpillDir is the folder under which work that exceeds MemoryBytes goes to disk. No other DB may use it.
	SpillDir string
	// SpillBytes bounds that work. Zero means half of the free space, since ingest needs the same disk.
	SpillBytes uint64
	Copies     Copies
	// Setup holds statements to run before the configuration is locked.
	Setup     []string
	Functions []Function
}

// DB is one DuckDB instance. Its only tables are copies, which it can do without.
type DB struct {
	files       *blob.Files
	spillDir    string
	memoryBytes int64
	database    mapping.Database
	lanes       lanes
	reserved    reservedNames
	copies      *copies
	sieves      sieves
	// removeCeiling is nil until the instance has started.
	removeCeiling func()

	mu     sync.Mutex
	idle   []*connection
	closed bool
	inUse  sync.WaitGroup
}

// Open starts an instance.
func Open(config Config) (*DB, error) {
	db := &DB{files: config.Files, spillDir: filepath.Join(config.SpillDir, "duckdb"), memoryBytes: config.MemoryBytes, lanes: newLanes(config.MemoryBytes)}
	if err := errors.Join(os.RemoveAll(db.spillDir), os.MkdirAll(db.spillDir, 0o700)); err != nil { // a crash leaves files
		return nil, fmt.Errorf("empty the spill folder: %w", err)
	}
	db.copies = startCopies(db, config.Copies, filepath.Join(db.spillDir, "copies"), config.MemoryBytes)
	if err := db.start(config); err != nil {
		return nil, errors.Join(fmt.Errorf("start DuckDB: %w", err), db.Close())
	}
	return db, nil
}

func (db *DB) start(config Config) error {
	free, _, err := volume.Space(db.spillDir)
	if err != nil {
		return err
	}
	free += volume.Lacking(db.spillDir) // a start on a full disk must not rule out spills for good
	if err := db.openDatabase(map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"allow_community_extensions":   "false",
		"allow_persistent_secrets":     "false",
		// One query's internal error could corrupt only the copies that it reads, and those are then dropped.
		"disable_database_invalidation": "true",
		// Without them, freed memory goes back to the system only when the thread that had it next allocates.
		"allocator_background_threads": "true",
		"memory_limit":                 fmt.Sprintf("%dB", config.MemoryBytes),
		"temp_directory":               db.spillDir,
	}); err != nil {
		return err
	}
	if db.removeCeiling, err = addCeiling(db.database, config.MemoryBytes+workingBytes(config.MemoryBytes)); err != nil {
		return err
	}
	connection, err := db.acquire()
	if err != nil {
		return err
	}
	defer db.release(connection)

	if err := errors.Join(registerLiveFilter(connection.Connection), db.sieves.register(connection.Connection), registerRows(connection.Connection)); err != nil {
		return err
	}
	parsing := newParsingRoom(workingBytes(config.MemoryBytes))
	for _, function := range config.Functions {
		if err := function.register(connection.Connection, parsing); err != nil {
			return err
		}
	}
	var allowed []string
	for _, root := range append(config.Files.Roots(), db.copies.folder) {
		root = strings.TrimSuffix(root, "/") + "/"
		allowed = append(allowed, quoteText(root), quotePath(root))
	}
	for _, statement := range slices.Concat(config.Setup, []string{
		// As an option of the opening, DuckDB reports this limit but does not keep it.
		fmt.Sprintf("SET GLOBAL max_temp_directory_size = '%dB'", cmp.Or(config.SpillBytes, uint64(free)/2)),
		"SET GLOBAL checkpoint_threshold = '1TB'", // a commit holds up the readers of its copy, and a checkpoint after it does not
		"SET GLOBAL parquet_metadata_cache = true",
		"SET GLOBAL disable_parquet_prefetching = true",             // files are local, and a lookup needs few of their columns
		"SET GLOBAL cache_local_files = false",                      // a file from S3 gains columns later
		"SET GLOBAL validate_external_file_cache = 'NO_VALIDATION'", // data files never change
		"SET GLOBAL allowed_directories = [" + strings.Join(allowed, ", ") + "]",
		"SET GLOBAL enable_external_access = false",
		"SET GLOBAL lock_configuration = true",
	}) {
		if err := connection.execute(statement); err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) openDatabase(options map[string]string) error {
	var config mapping.Config
	defer mapping.DestroyConfig(&config)
	if mapping.CreateConfig(&config) == mapping.StateError {
		return errors.New("cannot create a configuration")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if mapping.SetConfig(config, name, options[name]) == mapping.StateError {
			return fmt.Errorf("cannot set %s to %q", name, options[name])
		}
	}
	var message string
	if mapping.OpenExt(":memory:", &db.database, config, &message) == mapping.StateError {
		return errors.New(message)
	}
	return nil
}

// Close waits until every result is closed, then frees the instance and its spill files.
func (db *DB) Close() error {
	if db.copies != nil { // an instance that reads one foreign file has none
		db.copies.stop()
		db.copies.keeper.Wait()
	}
	db.mu.Lock()
	db.closed = true
	db.mu.Unlock()
	db.inUse.Wait()

	db.mu.Lock()
	defer db.mu.Unlock()
	for _, connection := range db.idle {
		connection.close()
	}
	db.idle = nil
	mapping.Close(&db.database)
	if db.removeCeiling != nil {
		db.removeCeiling()
		db.removeCeiling = nil
	}
	return os.RemoveAll(db.spillDir)
}

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// quotePath also disarms the characters that DuckDB would expand as a glob.
func quotePath(path string) string {
	for _, special := range []string{"[", "*", "?"} {
		path = strings.ReplaceAll(path, special, "["+special+"]")
	}
	return quoteText(path)
}
