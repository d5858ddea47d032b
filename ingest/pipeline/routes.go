package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"tarn/catalog"
	"tarn/ingest/source"
)

// routes is a parsed pipeline: which streams it reads, and into which tables, with which settings.
type routes struct {
	def              catalog.Pipeline
	driver           source.Driver
	include, exclude []string
	defaults         *settings
	overrides        map[string]*settings // by table name, in lower case
}

// CheckPipeline validates a pipeline's options, and those of its tables.
func CheckPipeline(def catalog.Pipeline, connection catalog.Connection) error {
	_, err := parseRoutes(def, connection.Type)
	return err
}

func parseRoutes(def catalog.Pipeline, connectionType string) (*routes, error) {
	driver, err := driverOf(connectionType)
	if err != nil {
		return nil, err
	}
	r := &routes{
		def: def, driver: driver, overrides: map[string]*settings{},
		include: splitList(def.Options[driver.Selector]), exclude: splitList(def.Options["exclude"]),
	}
	selectors := []string{driver.Selector, "exclude"}
	if r.defaults, err = parseSettings(def.Options, selectors); err != nil {
		return nil, err
	}
	if len(r.include) == 0 {
		return nil, fmt.Errorf("the pipeline needs the option %s, such as %[1]s = 'pg.public.*'", driver.Selector)
	}
	for _, glob := range slices.Concat(r.include, r.exclude) {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, fmt.Errorf("%q is not a valid glob", glob)
		}
	}
	if err := checkTemplate(def.Into); err != nil {
		return nil, fmt.Errorf("INTO: %w", err)
	}
	if err := catalog.CheckDatabaseName(expand(def.Into, "prefix.schema.table")); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(def.Tables)) {
		if r.overrides[strings.ToLower(name)], err = r.parseOverride(def.Tables[name], selectors); err != nil {
			return nil, fmt.Errorf("TABLE %s: %w", name, err)
		}
	}
	return r, nil
}

func (r *routes) parseOverride(override catalog.PipelineTable, selectors []string) (*settings, error) {
	for _, name := range append(selectors, "table") {
		if _, given := override.Options[name]; given {
			return nil, fmt.Errorf("option %s decides which tables there are, so it belongs to the whole pipeline", name)
		}
	}
	options := maps.Clone(r.def.Options)
	maps.Copy(options, override.Options)
	s, err := parseSettings(options, selectors)
	if err == nil {
		s.paused = override.Paused
	}
	return s, err
}

// route returns where a stream lands.
func (r *routes) route(stream string) (catalog.Name, *settings) {
	target := catalog.Name{Database: expand(r.def.Into, stream), Table: expand(r.defaults.table, stream)}
	if s := r.overrides[strings.ToLower(target.Table)]; s != nil {
		return target, s
	}
	return target, r.defaults
}

// leads reports whether the pipeline puts a stream into a table.
func (r *routes) leads(stream string, to catalog.Name) bool {
	target, _ := r.route(stream)
	return r.matches(stream) && strings.EqualFold(target.Database, to.Database) && strings.EqualFold(target.Table, to.Table)
}

// any reports whether the settings of some table may pass a test.
func (r *routes) any(test func(*settings) bool) bool {
	return test(r.defaults) || slices.ContainsFunc(slices.Collect(maps.Values(r.overrides)), test)
}

func (r *routes) matches(stream string) bool {
	matches := func(glob string) bool {
		matched, _ := path.Match(glob, stream) // checked when parsed
		return matched
	}
	return slices.ContainsFunc(r.include, matches) && !slices.ContainsFunc(r.exclude, matches)
}

// choose returns those of a source's streams that are to be tables.
func (r *routes) choose(streams []string) map[string]bool {
	prefixes := map[string]bool{}
	for _, stream := range streams {
		if prefix, _, _ := splitName(stream); prefix != "" {
			prefixes[prefix] = true
		}
	}
	chosen := map[string]bool{}
	for _, stream := range streams {
		if r.matches(stream) && (!isCompanion(stream, prefixes) || slices.Contains(r.include, stream)) {
			chosen[stream] = true
		}
	}
	return chosen
}

// isCompanion reports whether a name is that of a topic that Debezium keeps beside its tables':
// heartbeats, transaction boundaries in <prefix>.transaction, and schema changes in <prefix>.
func isCompanion(stream string, prefixes map[string]bool) bool {
	prefix, isTransaction := strings.CutSuffix(stream, ".transaction")
	if isTransaction && !strings.Contains(prefix, ".") {
		return true
	}
	return strings.HasPrefix(stream, "__debezium") || prefixes[prefix] && (isTransaction || strings.Count(stream, ".") < 2)
}

// splitName reads a stream's name as prefix.schema.table. Missing parts are empty, and the prefix may hold dots.
func splitName(stream string) (prefix, schema, table string) {
	cut := func(name string) (string, string) {
		dot := strings.LastIndexByte(name, '.')
		return name[:max(dot, 0)], name[dot+1:]
	}
	rest, table := cut(stream)
	prefix, schema = cut(rest)
	return prefix, schema, table
}

func expand(template, stream string) string {
	prefix, schema, table := splitName(stream)
	for _, pair := range [][2]string{{"{prefix}", prefix}, {"{schema}", schema}, {"{table}", table}} {
		template = strings.ReplaceAll(template, pair[0], pair[1])
	}
	return template
}

func checkTemplate(template string) error {
	if template == "" {
		return errors.New("the name is empty")
	}
	if strings.ContainsAny(expand(template, ""), "{}") {
		return fmt.Errorf("%q may hold only {prefix}, {schema} and {table} in braces", template)
	}
	return nil
}
