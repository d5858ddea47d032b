package landing

import (
	"errors"
	"fmt"
	"strings"

	"tarn/catalog"
)

// Deletes says what a source's deletes and truncates do to the table.
type Deletes uint8

// The values of the option deletes.
const (
	ApplyDeletes Deletes = iota
	SoftDeletes
	IgnoreDeletes
)

// Rules are a table's parsed options. They are immutable, and the zero value lands rows as they come.
type Rules struct {
	Deletes Deletes
	orderBy string
	// bronze and history may hold {database} and {table}.
	bronze, history string
}

// OptionNames lists the options that ParseRules reads.
func OptionNames() []string { return []string{"deletes", "order_by", "transform", "bronze", "history"} }

// ParseRules reads the options that OptionNames lists, and ignores all others.
func ParseRules(options map[string]string) (*Rules, error) {
	r := new(Rules)
	for _, name := range OptionNames() {
		if value, given := options[name]; given {
			if err := r.set(name, strings.TrimSpace(value)); err != nil {
				return nil, fmt.Errorf("option %s: %w", name, err)
			}
		}
	}
	return r, nil
}

func (r *Rules) set(name, value string) error {
	if name == "deletes" && strings.EqualFold(value, "apply") {
		return nil
	}
	return errors.New("not supported")
}

// Tables returns the tables that rows for a target land in, the target first.
func (r *Rules) Tables(target catalog.Name) []catalog.Name { return []catalog.Name{target} }

func (r *Rules) plain() bool { return *r == Rules{} }
