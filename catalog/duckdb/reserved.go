package duckdb

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"

	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/parquet"
)

// footersMax is how many files' answers are kept before all are forgotten.
const footersMax = 50_000

// reservedName matches what a source's SELECT means by a name if no column has it, such as file_index.
var reservedName = regexp.MustCompile(`(?i)^(file(s|name|_index|_row_\w+)|r\d+c\d+|` + innerAddress + `|` + liveFunction + `)$`)

// reservedNames knows which files hold a column that has a reserved name.
type reservedNames struct {
	mu    sync.Mutex
	byKey map[string]bool
}

// within reports whether any of a table's files may hold such a column. Only a file's footer names those that were dropped.
func (r *reservedNames) within(schema *batch.Schema, files []file) (bool, error) {
	found := slices.ContainsFunc(schema.Fields, func(f batch.Field) bool { return reservedName.MatchString(delta.PhysicalName(f)) })
	for i := 0; i < len(files) && !found && schema.DroppedID > 0; i++ {
		var err error
		if found, err = r.inFile(files[i]); err != nil {
			return false, fmt.Errorf("read %s: %w", files[i].Key, err)
		}
	}
	return found, nil
}

func (r *reservedNames) inFile(f file) (bool, error) {
	r.mu.Lock()
	found, known := r.byKey[f.Key]
	r.mu.Unlock()
	if known {
		return found, nil
	}
	content, err := os.Open(f.path)
	if err != nil {
		return false, err
	}
	defer func() { _ = content.Close() }()
	footer, err := parquet.Open(content, f.Size)
	if err != nil {
		return false, err
	}
	found = slices.ContainsFunc(footer.ColumnNames(), reservedName.MatchString)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil || len(r.byKey) == footersMax {
		r.byKey = map[string]bool{}
	}
	r.byKey[f.Key] = found
	return found, nil
}
