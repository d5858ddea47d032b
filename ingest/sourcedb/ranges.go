package sourcedb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Order is an order of rows in which a table is split.
type Order uint8

const (
	// SourceOrder is that of the key under the source's collations. Without a key it is Physical. Tarn may
	// order the same keys otherwise, so only the source can say which range a key is in.
	SourceOrder Order = iota
	// Physical is where Postgres stores rows. It is the fastest to read, but an update moves
	// a row, so the ranges must be read under one snapshot.
	Physical
)

const (
	// maxScans bounds the ranges of a table where no index serves them, so that each reads the whole table.
	maxScans = 16
	// samplesPerRange spans dozens of pages, which keeps ranges within a third or so of their size.
	samplesPerRange = 5000
)

// Range is the rows from one bound up to, and without, another. It can be stored as
// JSON. A bound is the text of leading key columns, or nil. The zero Range is every row.
type Range struct {
	Order Order    `json:"order,omitempty"`
	From  [][]byte `json:"from,omitempty"`
	To    [][]byte `json:"to,omitempty"`
}

// Split divides every possible key among ranges that hold about the given number of rows now.
func (r *Reader) Split(ctx context.Context, rows int64, order Order) ([]Range, error) {
	rows = max(rows, 1)
	pg, hasPages := r.db.dialect.(*postgres)
	if order == SourceOrder && len(r.into.Key) == 0 || order == Physical {
		if order = SourceOrder; hasPages {
			order = Physical
		}
	}
	var bounds [][][]byte
	err := r.db.read(ctx, r.table, r.options.Snapshot, func(s *session) (err error) {
		if order == Physical {
			bounds, err = pg.pageRanges(s.ctx, s.conn, r.table, rows)
		} else {
			bounds, err = r.keyBounds(s, rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	ranges := []Range{{Order: order}}
	for i, bound := range bounds {
		ranges[i].To = bound
		ranges = append(ranges, Range{Order: order, From: bound})
	}
	return ranges, nil
}

// keyBounds prefers the leading columns that the primary key's index has.
func (r *Reader) keyBounds(s *session, rows int64) (bounds [][][]byte, err error) {
	terms, indexed := r.terms(SourceOrder), 0
	for indexed < min(len(terms), len(r.table.Key)) && !terms[indexed].asBytes && terms[indexed].column.Name == r.table.Key[indexed] {
		indexed++
	}
	if indexed > 0 {
		bounds, err = r.sampleBounds(s, terms[:indexed], rows)
	}
	if err != nil || indexed == len(terms) || len(bounds) >= maxScans-1 {
		return bounds, err
	}
	if bounds, err = r.sampleBounds(s, terms, rows); len(bounds) < maxScans {
		return bounds, err
	}
	few := make([][][]byte, maxScans-1)
	for i := range few {
		few[i] = bounds[(i+1)*len(bounds)/maxScans]
	}
	return few, err
}

func (r *Reader) sampleBounds(s *session, terms []term, rows int64) (bounds [][][]byte, err error) {
	step := min(rows, samplesPerRange)
	columns := r.columns[:len(terms)]
	var names, expressions []string
	for _, term := range terms {
		names, expressions = append(names, r.db.dialect.quote(term.column.Name)), append(expressions, term.expression)
	}
	sample := r.filtered(r.db.dialect.sample(r.table, float64(step)/float64(rows)))
	query := fmt.Sprintf(`SELECT %s FROM (SELECT %s, ROW_NUMBER() OVER (ORDER BY %s) - 1 AS tarn_place FROM %s) AS sampled
		WHERE tarn_place > 0 AND tarn_place %% %d = 0 ORDER BY tarn_place`,
		strings.Join(r.asText(columns), ", "), strings.Join(names, ", "), strings.Join(expressions, ", "), sample, step)
	err = r.db.dialect.scan(s.ctx, s.conn, query, columns, func(cells [][]byte) error {
		bound := make([][]byte, len(cells))
		for i, value := range cells {
			if bound[i] = bytes.Clone(value); value == nil {
				return nil
			}
		}
		if len(bounds) == 0 || !slices.EqualFunc(bound, bounds[len(bounds)-1], bytes.Equal) {
			bounds = append(bounds, bound)
		}
		return nil
	})
	return bounds, err
}

// term is a column of the key as the source is to compare it.
type term struct {
	column     *Column
	expression string
	asBytes    bool
}

// terms returns what ranges in an order are bounded by.
func (r *Reader) terms(order Order) (terms []term) {
	if order == Physical {
		return []term{{column: &Column{Form: &Form{}, NotNull: true}, expression: "ctid"}}
	}
	for _, column := range r.columns[:len(r.into.Key)] {
		// MySQL sorts an enum by its number but compares it as text.
		terms = append(terms, r.term(column, column.Form.Class == classEnum && r.db.Kind() == MySQL))
	}
	return terms
}

func (r *Reader) term(column *Column, asBytes bool) term {
	if asBytes {
		return term{column: column, expression: r.db.dialect.asBytes(column), asBytes: true}
	}
	return term{column: column, expression: r.db.dialect.quote(column.Name)}
}

func (r *Reader) literal(t term, text []byte) string {
	if t.asBytes {
		return r.db.dialect.literal(&Column{Form: &Form{Class: classBytes}}, appendHex(nil, text))
	}
	return r.db.dialect.literal(t.column, text)
}

// condition returns the SQL for a range. Rows with NULL in a bound's column are in the first.
func (r *Reader) condition(within Range) (string, error) {
	terms, width := r.terms(within.Order), max(len(within.From), len(within.To))
	if width > len(terms) {
		return "", errors.New("the range was made for another key")
	}
	condition := "true"
	for _, side := range []struct {
		operator string
		bound    [][]byte
	}{{">=", within.From}, {"<", within.To}} {
		var left, right []string
		for i, text := range side.bound {
			left, right = append(left, terms[i].expression), append(right, r.literal(terms[i], text))
		}
		if left != nil {
			condition += " AND " + r.db.dialect.compare(left, side.operator, right)
		}
	}
	for _, term := range terms[:width] {
		if !term.column.NotNull && within.From == nil {
			condition = fmt.Sprintf("(%s OR %s IS NULL)", condition, term.expression)
		} else if !term.column.NotNull {
			condition += fmt.Sprintf(" AND %s IS NOT NULL", term.expression)
		}
	}
	return condition, nil
}
