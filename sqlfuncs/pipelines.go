package sqlfuncs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tarn/catalog"
	"tarn/ingest/pipeline"
	"tarn/storage/batch"
)

type createPipeline struct {
	mode createMode
	def  catalog.Pipeline
}

func (s createPipeline) String() string {
	var b strings.Builder
	b.WriteString(s.mode.print(pipelineObject, s.def.Name) + " FROM " + quoteName(s.def.Connection) + " INTO " + quoteName(s.def.Into))
	b.WriteString(withClause(printChecked(s.def.Options)))
	for _, name := range slices.Sorted(maps.Keys(s.def.Tables)) {
		if options := s.def.Tables[name].Options; len(options) > 0 {
			b.WriteString(" TABLE " + quoteName(name) + withClause(printChecked(options)))
		}
	}
	return b.String()
}

func (s createPipeline) run(ctx context.Context, f *funcs) (*batch.Batch, error) {
	return nil, f.define(ctx, func() error {
		old, lookup := f.Catalog.Pipeline(s.def.Name)
		if ok, err := s.mode.proceeds(pipelineObject, s.def.Name, lookup); !ok {
			return err
		}
		// Pauses are no part of the definition, so replacing it does not undo them.
		def := s.def
		def.Paused, def.Tables = old.Paused, maps.Clone(def.Tables)
		for name, t := range old.Tables {
			setTable(&def, name, catalog.PipelineTable{Options: def.Tables[name].Options, Paused: t.Paused})
		}
		if err := f.checkPipeline(def); err != nil {
			return err
		}
		// A name with placeholders stands for databases that appear with their tables.
		if !strings.Contains(def.Into, "{") {
			if err := f.Catalog.CreateDatabase(ctx, def.Into); err != nil && !errors.Is(err, catalog.ErrExists) {
				return err
			}
		}
		return f.Catalog.PutPipeline(ctx, def)
	})
}

func (f *funcs) checkPipeline(def catalog.Pipeline) error {
	connection, err := f.Catalog.Connection(def.Connection)
	if err != nil {
		return err
	}
	return pipeline.CheckPipeline(def, connection)
}

// setTable stores a table's overrides, leaving no entry where there are none.
func setTable(def *catalog.Pipeline, name string, t catalog.PipelineTable) {
	if len(t.Options) == 0 && !t.Paused {
		delete(def.Tables, name)
		return
	}
	if def.Tables == nil {
		def.Tables = map[string]catalog.PipelineTable{}
	}
	def.Tables[name] = t
}

// What an ALTER PIPELINE can do.
const (
	actionSet    = "SET"
	actionPause  = "PAUSE"
	actionResume = "RESUME"
)

type alterPipeline struct {
	target
	table   string // empty for the whole pipeline
	action  string
	options optionChanges
}

func (s alterPipeline) String() string {
	printed := "ALTER " + s.target.String()
	if s.table != "" {
		printed += " TABLE " + quoteName(s.table)
	}
	if s.action == actionSet {
		return printed + " SET (" + s.options.print(pipeline.IsSecret) + ")"
	}
	return printed + " " + s.action
}

func (s alterPipeline) run(ctx context.Context, f *funcs) (*batch.Batch, error) {
	return nil, f.define(ctx, func() error {
		def, err := f.Catalog.Pipeline(s.name)
		if err != nil {
			return s.excuse(err)
		}
		if s.table != "" && s.action != actionSet && !f.hasTable(def, s.table) {
			return fmt.Errorf("pipeline %q has no table %q", def.Name, s.table)
		}
		if s.table == "" {
			s.change(&def.Options, &def.Paused)
		} else {
			t := def.Tables[s.table]
			s.change(&t.Options, &t.Paused)
			setTable(&def, s.table, t)
		}
		if s.action == actionSet {
			if err := f.checkPipeline(def); err != nil {
				return err
			}
		}
		if err := f.Catalog.PutPipeline(ctx, def); err != nil {
			return err
		}
		if s.action == actionResume {
			f.Pipelines.Retry(def.Name, s.table)
		}
		return nil
	})
}

func (s alterPipeline) change(options *map[string]string, paused *bool) {
	if s.action == actionSet {
		*options = s.options.applyTo(*options)
	} else {
		*paused = s.action == actionPause
	}
}

// hasTable keeps a misspelt PAUSE from passing while the real table runs on.
func (f *funcs) hasTable(def catalog.Pipeline, name string) bool {
	if _, ok := def.Tables[name]; ok {
		return true
	}
	return slices.ContainsFunc(f.statuses(), func(s pipeline.Status) bool {
		return s.Name == def.Name && slices.ContainsFunc(s.Tables, func(t pipeline.TableStatus) bool { return strings.EqualFold(t.Table, name) })
	})
}

// statuses describes every pipeline. One that is not in touch with its source, being paused
// or cut off, is given the tables that the catalog says it feeds.
func (f *funcs) statuses() []pipeline.Status {
	statuses := f.Pipelines.Status()
	unaware := map[string]*pipeline.Status{}
	for i, s := range statuses {
		if len(s.Tables) == 0 {
			unaware[strings.ToLower(s.Name)] = &statuses[i]
		}
	}
	for _, def := range f.Catalog.AllTables() {
		if s := unaware[strings.ToLower(def.Pipeline)]; s != nil {
			s.Tables = append(s.Tables, pipeline.TableStatus{Database: def.Database, Table: def.Name, Source: def.Source, State: s.State})
		}
	}
	return statuses
}

type showPipelines struct{}

func (showPipelines) String() string { return "SHOW PIPELINES" }

func (showPipelines) run(ctx context.Context, f *funcs) (*batch.Batch, error) {
	return f.pipelineRows(ctx)
}
