package sqlfuncs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/catalog"
	"tarn/ingest/pipeline"
	"tarn/ingest/spec"
)

// awaitTableEvery is how often the catalog, which is in memory, is asked for a table that is awaited.
const awaitTableEvery = 50 * time.Millisecond

var (
	errUnforeseen = errors.New("its columns are not known until the pipeline has run")
	placeholders  = regexp.MustCompile(`\\\{\w+\\\}`)
)

// applyFeeder is a declared pipeline, as the maker of tables that others read.
type applyFeeder struct {
	run    *applyRun
	object *applyObject
	def    catalog.Pipeline
	// databases matches the names of those that its tables may be in.
	databases *regexp.Regexp
	// caughtUp returns when it has committed what its source held, or the run has waited long enough.
	caughtUp func() (deadline time.Time, err error)
	forecast func() (*pipeline.Forecast, error)
}

// applyAwaited is a table that only a pipeline can create.
type applyAwaited struct {
	once sync.Once
	err  error
	// sampled says that a dry run took its columns from only some of its records.
	sampled bool
}

// matcherOf matches the names that templates stand for, in any letter case.
func matcherOf(templates ...string) *regexp.Regexp {
	for i, template := range templates {
		templates[i] = placeholders.ReplaceAllString(regexp.QuoteMeta(strings.ToValidUTF8(template, "")), ".*")
	}
	return regexp.MustCompile(`(?i)^(` + strings.Join(templates, "|") + `)$`)
}

// prepare checks the options, which needs no source, and finds the connections that a template names.
func (f *applyFeeder) prepare(ctx context.Context) {
	r := f.run
	connection, _ := r.catalog.Connection(f.def.Connection) // one that is missing is reported in its turn
	if declared := r.declared[applyRef{kind: connectionKind, name: f.def.Connection}.key()]; declared != nil {
		connection = *declared.connection
	}
	if err := pipeline.CheckOptions(f.def, connection); err != nil {
		f.object.fail(err)
	}
	databases := []string{f.def.Into}
	for _, t := range append(slices.Collect(maps.Values(f.def.Tables)), catalog.PipelineTable{Options: f.def.Options}) {
		for _, layer := range []string{t.Options["bronze"], t.Options["history"]} {
			database, _, _ := strings.Cut(layer, ".")
			databases = append(databases, database)
		}
		if template := t.Options["backfill_from"]; strings.Contains(template, "{") {
			matcher := matcherOf(template)
			for _, o := range r.objects {
				if o.connection != nil && matcher.MatchString(o.ref.name) {
					f.object.uses = append(f.object.uses, o.ref)
				}
			}
		}
	}
	f.databases = matcherOf(databases...)
	f.forecast = sync.OnceValues(func() (*pipeline.Forecast, error) { return r.live.Pipelines.Foresee(ctx, r.catalog, f.def) })
	f.caughtUp = sync.OnceValues(func() (time.Time, error) {
		deadline := time.Now().Add(r.Wait)
		bounded, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if _, err := r.live.Pipelines.Sync(bounded, f.def.Name); bounded.Err() == nil {
			return deadline, err
		}
		return deadline, nil
	})
}

func (f *applyFeeder) mayFeed(name catalog.Name) bool { return f.databases.MatchString(name.Database) }

func (r *applyRun) feedersOf(name catalog.Name) []*applyFeeder {
	return slices.DeleteFunc(slices.Clone(r.feeders), func(f *applyFeeder) bool { return !f.mayFeed(name) })
}

func (r *applyRun) awaited(name catalog.Name) *applyAwaited {
	found, _ := r.tables.LoadOrStore(relationRef(tableKind, name).key(), &applyAwaited{})
	return found.(*applyAwaited)
}

// awaitTable returns once a pipeline has created a table, or in a dry run, once the rehearsal has its columns.
func (r *applyRun) awaitTable(ctx context.Context, name catalog.Name) error {
	awaited := r.awaited(name)
	awaited.once.Do(func() {
		if r.DryRun {
			awaited.sampled, awaited.err = r.foreseeTable(ctx, name)
		} else {
			awaited.err = r.waitForTable(ctx, name)
		}
	})
	return awaited.err
}

func (r *applyRun) waitForTable(ctx context.Context, name catalog.Name) error {
	var deadline time.Time
	var pipelines []string
	var cause error
	for _, feeder := range r.feedersOf(name) {
		until, err := feeder.caughtUp()
		if def, _ := r.catalog.Pipeline(feeder.def.Name); !def.Paused && until.After(deadline) {
			deadline = until
		}
		pipelines, cause = append(pipelines, feeder.def.Name), cmp.Or(cause, err)
	}
	ticker := time.NewTicker(awaitTableEvery)
	defer ticker.Stop()
	for r.kindOfRelation(name) == "" {
		if time.Now().After(deadline) || ctx.Err() != nil {
			missing := fmt.Errorf("table %s %w, and pipeline %s did not create it within %s", name, catalog.ErrNotFound, spec.Abridge(pipelines, " or "), r.Wait)
			if cause != nil {
				return fmt.Errorf("%w: %w", missing, cause)
			}
			return missing
		}
		<-ticker.C
	}
	return nil
}

func (r *applyRun) foreseeTable(ctx context.Context, name catalog.Name) (sampled bool, err error) {
	var pipelines []string
	for _, feeder := range r.feedersOf(name) {
		forecast, err := feeder.forecast()
		if err != nil {
			return false, fmt.Errorf("table %s would come from pipeline %s, whose source does not answer: %w", name, feeder.def.Name, err)
		}
		if !forecast.Creates(name) {
			pipelines = append(pipelines, feeder.def.Name)
			continue
		}
		schema, complete := forecast.Columns(ctx, name)
		if schema == nil {
			return false, fmt.Errorf("pipeline %s would create %s, and %w", feeder.def.Name, name, errUnforeseen)
		}
		if err := r.catalog.CreateDatabase(ctx, name.Database); err != nil && !errors.Is(err, catalog.ErrExists) {
			return false, err
		}
		return !complete, r.rehearsal.PlanTable(ctx, catalog.Table{Database: name.Database, Name: name.Table}, schema, nil)
	}
	return false, fmt.Errorf("table %s %w, and the source of pipeline %s has nothing that would become it", name, catalog.ErrNotFound, spec.Abridge(pipelines, " or "))
}

// sampledAmong names a table that an object reads, and whose later records may have more columns than a dry run saw.
func (r *applyRun) sampledAmong(o *applyObject) string {
	if at := slices.IndexFunc(o.awaits, func(name catalog.Name) bool { return r.awaited(name).sampled }); at >= 0 {
		return o.awaits[at].String()
	}
	return ""
}
