package landing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/zeebo/xxh3"

	"tarn/catalog"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// Spec says which stream lands where, and how.
type Spec struct {
	Name catalog.Name
	// Noun is what messages call the stream, such as "topic".
	Pipeline, Stream, Noun string
	Rules                  *Rules
	// Properties are the table's, out of table.PropertyNames.
	Properties map[string]string
	// StillFed reports whether the pipeline that last fed a table, which is another one, still does or would.
	StillFed func(def catalog.Table) bool
}

// Target finds, claims and creates the tables of one stream. It holds nothing open, and is for one goroutine at a time.
type Target struct {
	lake *Lake
	spec Spec
	def  catalog.Table
}

// Target returns a target that has not yet looked for its table.
func (l *Lake) Target(spec Spec) *Target { return &Target{lake: l, spec: spec} }

// Def returns the table as Find or Create left it. It is zero while there is none.
func (t *Target) Def() catalog.Table { return t.def }

// Changed reports whether the table has been created or dropped since Find or Create.
func (t *Target) Changed() bool {
	def, _ := t.lake.catalog.Table(t.spec.Name.Database, t.spec.Name.Table)
	return def.ID != t.def.ID
}

// Found is what Find learns without opening a table.
type Found struct {
	Exists bool
	// Checkpoint and Version are those of the table's last commit.
	Checkpoint []byte
	Version    int64
	// MustOpen says that reading may start only from the Checkpoint of a Writer, not from this one.
	MustOpen bool
}

// Find looks for the table and claims it.
func (t *Target) Find(ctx context.Context) (Found, error) {
	def, exists := t.lake.catalog.Table(t.spec.Name.Database, t.spec.Name.Table)
	if !exists {
		t.def = catalog.Table{}
		return Found{}, nil
	}
	def, err := t.claim(ctx, def, t.spec.StillFed)
	if err != nil {
		return Found{}, err
	}
	t.def = def
	summary, err := t.lake.catalog.Summary(ctx, def)
	if err != nil {
		return Found{}, err
	}
	checkpoint, state, err := splitCheckpoint(summary.Checkpoint)
	if err != nil {
		return Found{}, err
	}
	return Found{
		Exists: true, Checkpoint: checkpoint, Version: summary.Version,
		MustOpen: !t.spec.Rules.plain() || len(state.Ahead) > 0 || !hasProperties(summary.Properties, t.spec.Properties),
	}, nil
}

// claim makes a table this stream's, unless it holds another stream or another pipeline feeds it.
func (t *Target) claim(ctx context.Context, def catalog.Table, stillFed func(catalog.Table) bool) (catalog.Table, error) {
	if strings.EqualFold(def.Pipeline, t.spec.Pipeline) && def.Source == t.spec.Stream {
		return def, nil
	}
	// The check and the claim must be one step, as two streams may want the same table.
	claiming := &t.lake.claiming[xxh3.HashString(def.ID)%uint64(len(t.lake.claiming))]
	claiming.Lock()
	defer claiming.Unlock()
	now, _ := t.lake.catalog.Table(def.Database, def.Name)
	if now.ID != def.ID {
		return def, ErrChanged
	}
	if now.Source != "" && (now.Source != t.spec.Stream || !strings.EqualFold(now.Pipeline, t.spec.Pipeline) && stillFed(now)) {
		return def, t.clash(now.FullName(), now.Pipeline, now.Source)
	}
	now.Pipeline, now.Source = t.spec.Pipeline, t.spec.Stream
	return now, t.lake.catalog.Claim(ctx, now.ID, now.Pipeline, now.Source)
}

// Clash returns the error for a table that holds another stream, as its checkpoint may show.
func (t *Target) Clash(pipeline, stream string) error { return t.clash(t.spec.Name, pipeline, stream) }

func (t *Target) clash(name catalog.Name, pipeline, stream string) error {
	return &StopError{Clash: true, Cause: fmt.Errorf(
		"%s %s of pipeline %s would land in %s, which holds %[1]s %[5]s of pipeline %[6]s; tell them apart with INTO or the option table, or exclude one",
		t.spec.Noun, t.spec.Stream, t.spec.Pipeline, name, stream, pipeline)}
}

func hasProperties(has, wanted map[string]string) bool {
	for name, value := range wanted {
		if has[name] != value {
			return false
		}
	}
	return true
}

// Create makes the table for a source's columns, after which Open can be called, and then Evolve with
// the same columns. A table made with no columns can hold rejects and a checkpoint.
func (t *Target) Create(ctx context.Context, columns Columns) error {
	schema, err := columns.schema()
	if err != nil {
		return err
	}
	if !t.spec.Rules.plain() {
		schema = new(batch.Schema) // Evolve works out what each layer needs
	}
	def, err := t.create(ctx, t.spec.Name, schema)
	if err == nil {
		t.def = def
	}
	return err
}

func (t *Target) create(ctx context.Context, name catalog.Name, schema *batch.Schema) (catalog.Table, error) {
	properties := maps.Clone(t.spec.Properties)
	delete(properties, "cluster_by") // it is set once the table has the columns that it names
	if err := table.CheckDefinition(schema, properties); err != nil {
		return catalog.Table{}, stopf("%w; rename the column at the source, and resume the table", err)
	}
	c, def := t.lake.catalog, catalog.Table{Database: name.Database, Name: name.Table, Pipeline: t.spec.Pipeline, Source: t.spec.Stream}
	var err error
	if _, exists := c.Database(name.Database); !exists {
		err = c.CreateDatabase(ctx, name.Database)
	}
	if err == nil || errors.Is(err, catalog.ErrExists) {
		def, err = c.CreateTable(ctx, def, schema, properties)
	}
	switch {
	case errors.Is(err, catalog.ErrExists):
		if _, isView := c.View(name.Database, name.Table); isView {
			return def, stopf("a view has its name, %s: drop or rename the view, and resume the table", name)
		}
		return def, ErrChanged
	case errors.Is(err, catalog.ErrBadName):
		return def, &StopError{Cause: err}
	}
	return def, err
}
