package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/ingest/format"
	"tarn/ingest/format/debezium"
	"tarn/storage/table"
)

const defaultCommitInterval = 10 * time.Second

// settings are the options that apply to one table. Tables with no overrides share theirs.
type settings struct {
	table          string // a template
	key            []string
	latest         bool
	since          time.Time
	once           bool
	paused         bool
	stopOnError    bool
	commitInterval time.Duration
	properties     map[string]string

	decoders sync.Pool // so that an idle table holds none
}

func (s *settings) takeDecoder() format.Decoder {
	if decoder, pooled := s.decoders.Get().(format.Decoder); pooled {
		return decoder
	}
	return debezium.NewDecoder(debezium.Options{Key: s.key})
}

// choice is an option with a few values, of which the later ones are not built.
type choice struct{ supported, unsupported []string }

func choices() map[string]choice {
	return map[string]choice{
		"format":   {[]string{"json"}, []string{"avro", "protobuf", "csv", "tsv", "jsonl", "parquet", "xlsx"}},
		"envelope": {[]string{"debezium"}, []string{"none", "unwrapped"}},
		"deletes":  {[]string{"apply"}, []string{"soft", "ignore"}},
		"on_gap":   {[]string{"stop"}, []string{"backfill"}},
		"on_error": {supported: []string{"reject", "stop"}},
		"mode":     {supported: []string{"continuous", "once"}},
		"size":     {supported: []string{"auto", "small", "medium", "large"}},
	}
}

// parseSettings reads options, leaving out those that choose streams, which it is given only to suggest.
func parseSettings(options map[string]string, selectors []string) (*settings, error) {
	s := &settings{table: "{table}", commitInterval: defaultCommitInterval, properties: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if slices.Contains(selectors, name) {
			continue
		}
		known, err := s.set(name, options[name])
		if err != nil {
			return nil, fmt.Errorf("option %s: %w", name, err)
		}
		if !known {
			supported := slices.Concat(selectors, []string{"table", "key", "start", "commit_interval", "freshness", "group"},
				slices.Sorted(maps.Keys(choices())), table.PropertyNames)
			return nil, refuse("option", name, supported, []string{
				"tables", "path", "order_by", "bronze", "history", "transform", "schedule", "expect_every", "timestamp_column",
				"alert_to", "backfill_from", "verify_every", "publish", "publish_interval", "publish_to",
			})
		}
	}
	return s, nil
}

func (s *settings) set(name, value string) (known bool, err error) {
	if c, isChoice := choices()[name]; isChoice {
		if value = strings.ToLower(value); !slices.Contains(c.supported, value) {
			return true, refuse("value", value, c.supported, c.unsupported)
		}
		s.once = s.once || name == "mode" && value == "once"
		s.stopOnError = s.stopOnError || name == "on_error" && value == "stop"
		return true, nil
	}
	switch name {
	case "table":
		s.table, err = value, checkTemplate(value)
	case "key":
		s.key, err = parseKey(value)
	case "start":
		err = s.setStart(value)
	case "commit_interval":
		s.commitInterval, err = parsePositiveDuration(value)
	case "freshness":
		_, err = parsePositiveDuration(value)
	case "group":
		if value == "" || strings.ContainsAny(value, ", ") {
			err = errors.New("a group's name is one word")
		}
	default:
		if !slices.Contains(table.PropertyNames, name) {
			return false, nil
		}
		s.properties[name], err = value, table.CheckProperty(name, value)
	}
	return true, err
}

func (s *settings) setStart(value string) error {
	if s.latest = strings.EqualFold(value, "latest"); s.latest || strings.EqualFold(value, "earliest") {
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.Parse(layout, value); err == nil {
			s.since = at
			return nil
		}
	}
	return fmt.Errorf("%q is not earliest, latest or a timestamp such as '2027-01-01 12:00:00'", value)
}

func parseKey(value string) ([]string, error) {
	columns := splitList(value)
	if len(columns) == 0 {
		return nil, errors.New("it names no column")
	}
	for i, column := range columns {
		if slices.ContainsFunc(columns[:i], func(earlier string) bool { return strings.EqualFold(earlier, column) }) {
			return nil, fmt.Errorf("it names column %s twice", column)
		}
	}
	return columns, nil
}

func parsePositiveDuration(value string) (time.Duration, error) {
	duration, err := table.ParseDuration(value)
	if err == nil && duration <= 0 {
		err = errors.New("it must be above zero")
	}
	return duration, err
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
