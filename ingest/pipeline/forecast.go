package pipeline

import (
	"context"
	"strings"
	"time"

	"tarn/catalog"
	"tarn/ingest/format"
	"tarn/ingest/format/events"
	"tarn/ingest/format/registry"
	"tarn/ingest/source"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
	"tarn/storage/batch"
)

const (
	forecastTimeout = 15 * time.Second
	// sampleRecords is how much of a topic is read to learn its columns.
	sampleRecords   = 5000
	forecastsAtOnce = 8
)

// CheckOptions validates a pipeline's options without its source. It passes if the connection's type is unknown.
func CheckOptions(def catalog.Pipeline, connection catalog.Connection) error {
	if _, known := drivers()[connection.Type]; !known {
		return nil
	}
	_, err := parseRoutes(def, connection)
	return err
}

// against returns a manager that runs nothing, and finds connections in another catalog.
func (m *Manager) against(c *catalog.Catalog) *Manager {
	other := &Manager{env: m.env}
	other.env.Catalog = c
	return other
}

// CheckAgainst is Check with the connections of another catalog.
func (m *Manager) CheckAgainst(ctx context.Context, c *catalog.Catalog, def catalog.Pipeline) error {
	return m.against(c).Check(ctx, def)
}

// Forecast tells which tables a pipeline would create, from its source as it is now. It is safe for concurrent use.
type Forecast struct {
	manager    *Manager
	routes     *spec.Routes
	connection catalog.Connection
	streams    map[catalog.Name]string // by the name of each table and layer, in lower case
	slots      chan struct{}
}

func lowerName(name catalog.Name) catalog.Name {
	return catalog.Name{Database: strings.ToLower(name.Database), Table: strings.ToLower(name.Table)}
}

// Foresee lists the streams of a pipeline that need not exist. It changes nothing, here or in the source.
func (m *Manager) Foresee(ctx context.Context, c *catalog.Catalog, def catalog.Pipeline) (f *Forecast, err error) {
	f = &Forecast{manager: m.against(c), streams: map[catalog.Name]string{}, slots: make(chan struct{}, forecastsAtOnce)}
	if f.connection, err = c.Connection(def.Connection); err != nil {
		return nil, err
	}
	if f.routes, err = parseRoutes(def, f.connection); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, forecastTimeout)
	defer cancel()
	return f, f.withSource(ctx, func(_ source.Source, streams []string) error {
		for _, stream := range streams {
			if target, settings := f.routes.Route(stream); f.routes.Matches(stream) {
				for _, name := range settings.Rules.Tables(target) {
					f.streams[lowerName(name)] = stream
				}
			}
		}
		return nil
	})
}

func (f *Forecast) withSource(ctx context.Context, work func(opened source.Source, streams []string) error) error {
	opened, err := drivers()[f.connection.Type].Open(f.connection.Options, f.manager.env.Budget)
	if err != nil {
		return withoutSecrets(err, f.connection)
	}
	defer opened.Close()
	streams, err := opened.Discover(ctx)
	if err == nil {
		err = work(opened, streams)
	}
	return withoutSecrets(err, f.connection)
}

// Creates reports whether a stream leads to a table.
func (f *Forecast) Creates(name catalog.Name) bool { return f.streams[lowerName(name)] != "" }

// Columns returns those that a table would have, or nil if they cannot be told. Unless complete, later records may add some.
func (f *Forecast) Columns(ctx context.Context, name catalog.Name) (schema *batch.Schema, complete bool) {
	f.slots <- struct{}{}
	defer func() { <-f.slots }()
	ctx, cancel := context.WithTimeout(ctx, forecastTimeout)
	defer cancel()
	stream := f.streams[lowerName(name)]
	target, settings := f.routes.Route(stream)
	if lowerName(target) != lowerName(name) {
		return nil, false
	}
	if schema, complete = f.describe(ctx, stream, settings), true; schema == nil && !f.routes.Kind.Database {
		schema, complete = f.sample(ctx, stream, settings)
	}
	if schema == nil {
		return nil, false
	}
	for at := range schema.Fields {
		schema.Fields[at].ID = int32(at + 1)
	}
	shaper, err := f.manager.env.Lake.Shaper(ctx, settings.Rules, schema)
	if err != nil {
		return nil, false
	}
	return shaper.Schema(), complete
}

// describe returns nil unless the stream has a source table that can be described.
func (f *Forecast) describe(ctx context.Context, stream string, settings *spec.Settings) *batch.Schema {
	connection, err := f.connection, error(nil)
	if !f.routes.Kind.Database {
		if connection, err = f.manager.database(settings.BackfillFrom(stream)); err != nil {
			return nil
		}
	}
	db, err := sourcedb.Open(connection.Type, connection.Options)
	if err != nil {
		return nil
	}
	defer db.Close()
	described, err := db.Describe(ctx, sourceTable(f.routes, stream))
	if err != nil {
		return nil
	}
	return described.Schema()
}

// sample gathers the columns of a topic's first records.
func (f *Forecast) sample(ctx context.Context, name string, settings *spec.Settings) (schema *batch.Schema, complete bool) {
	schemas, err := registry.Open(f.connection.Options)
	if err != nil {
		return nil, false
	}
	defer schemas.Close()
	decoder := events.NewDecoder(events.Options{
		Format: events.Format(settings.Format), Envelope: events.Envelope(settings.Envelope), Key: settings.Key, Registry: schemas,
	})
	schema = &batch.Schema{}
	err = f.withSource(ctx, func(opened source.Source, _ []string) (err error) {
		complete, err = readFirst(ctx, opened, name, func(record format.Record) {
			if need := decoder.Decode([]format.Record{record}, nil).Evolve; need != nil {
				gather(schema, need)
			}
		})
		return err
	})
	if len(schema.Fields) == 0 {
		return nil, false
	}
	return schema, complete && err == nil
}

func gather(schema *batch.Schema, need *format.Evolution) {
	for _, field := range need.Fields {
		if at := schema.Index(field.Name); at < 0 {
			schema.Fields = append(schema.Fields, field)
		} else if schema.Fields[at].Type.WidensTo(field.Type) {
			schema.Fields[at] = field
		}
	}
	for _, name := range need.Key[min(len(schema.Key), len(need.Key)):] {
		if at := schema.Index(name); at >= 0 {
			schema.Key = append(schema.Key, at)
		}
	}
}

// readFirst visits about sampleRecords of a stream, and reports whether those were all.
func readFirst(ctx context.Context, opened source.Source, name string, visit func(format.Record)) (all bool, err error) {
	ends, err := opened.Ends(ctx, []string{name})
	if err != nil {
		return false, err
	}
	woken := make(chan struct{}, 1)
	stream, err := opened.Open(source.Request{Name: name, Wake: func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}})
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for read := 0; read < sampleRecords && !stream.Reached(ends[name]); {
		chunk, err := stream.Next()
		if err != nil {
			return false, err
		}
		if chunk == nil {
			select {
			case <-woken:
				continue
			case <-ctx.Done():
				return false, ctx.Err()
			}
		}
		records, err := chunk.Records()
		for _, record := range records {
			visit(record)
		}
		chunk.Advance(len(records))
		chunk.Release()
		if read += len(records); err != nil {
			return false, err
		}
	}
	return stream.Reached(ends[name]), nil
}
