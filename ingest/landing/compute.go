package landing

import (
	"context"
	"errors"
	"slices"

	"tarn/storage/batch"
)

// verdict is what a transform's query made of a row.
type verdict uint8

const (
	passed verdict = iota
	filtered
	failed
)

// computation is a transform's result for every row of a batch.
type computation struct {
	// rows are shaped. Computed cells are NULL in those that did not pass, or were not asked for.
	rows     *batch.Batch
	verdicts []verdict
	failures []Failure

	results *batch.Batch
}

// compute runs the transform on some rows. Those that passes marks, if it is given, pass whatever the WHERE says.
func (s *Shaper) compute(ctx context.Context, rows *batch.Batch, some []uint32, passes []int64) (*computation, error) {
	c := &computation{rows: rows, verdicts: make([]verdict, rows.Len())}
	if s.rules.transform == nil {
		return c, nil
	}
	if s.query != "" && len(some) > 0 {
		for _, row := range some {
			c.verdicts[row] = filtered
		}
		if err := s.evaluate(ctx, s.queryInput(rows, passes), some, c); err != nil {
			return nil, err
		}
	}
	resultOf := c.resultRows()
	c.rows = batch.New(s.shaped)
	c.rows.Ops, c.rows.Orders = rows.Ops, rows.Orders
	for at, o := range s.outputs {
		column := &c.rows.Columns[at]
		switch {
		case o.from >= 0:
			*column = rows.Columns[o.from]
		case o.result < 0 || c.results == nil || !slices.Contains(c.results.Columns[o.result].States, batch.Present):
			column.AppendNulls(rows.Len())
		default:
			result := &c.results.Columns[o.result]
			if result.AppendNull(); column.Type != result.Type {
				c.rows.Schema = &batch.Schema{Fields: slices.Clone(c.rows.Schema.Fields), Key: s.shaped.Key}
				c.rows.Schema.Fields[at].Type, column.Type = result.Type, result.Type
			}
			column.AppendRows(result, resultOf)
		}
	}
	return c, nil
}

// resultRows notes which rows passed, and returns each row's place among the results, or the place after them.
func (c *computation) resultRows() []uint32 {
	if c.results == nil {
		return nil
	}
	numbers := c.results.Columns[len(c.results.Columns)-1].Words
	places := slices.Repeat([]uint32{uint32(len(numbers))}, len(c.verdicts))
	for place, row := range numbers {
		places[row], c.verdicts[row] = uint32(place), passed
	}
	return places
}

// queryInput returns the table that the query reads. An unchanged cell is NULL in it.
func (s *Shaper) queryInput(rows *batch.Batch, passes []int64) *batch.Batch {
	input := &batch.Batch{Schema: &batch.Schema{Fields: ownInputs()}}
	input.Columns = []batch.Column{repeatedWord(batch.Int64, 0, rows.Len()), repeatedWord(batch.Bool, 0, rows.Len())}
	for row := range rows.Len() {
		input.Columns[0].Words[row] = int64(row)
	}
	copy(input.Columns[1].Words, passes)
	for _, at := range s.inputs {
		field, column := s.source.Fields[at], unchangedAsNull(rows.Columns[at])
		field.NotNull = false
		input.Schema.Fields, input.Columns = append(input.Schema.Fields, field), append(input.Columns, column)
	}
	return input
}

// evaluate adds the results of some rows. A query fails as a whole, so it halves them until those at fault are alone.
func (s *Shaper) evaluate(ctx context.Context, input *batch.Batch, some []uint32, c *computation) error {
	results, err := s.evaluator.SelectBatch(ctx, s.query, pick(input, some))
	failure, isQuery := errors.AsType[QueryError](err)
	switch {
	case err == nil && c.results == nil:
		c.results = results
	case err == nil:
		for at := range results.Columns {
			c.results.Columns[at].AppendRange(&results.Columns[at], 0, results.Len())
		}
	case !isQuery || failure.Transient():
		return err
	case len(some) == 1:
		c.verdicts[some[0]] = failed
		c.failures = append(c.failures, Failure{Row: int(some[0]), Cause: "the transform failed: " + err.Error()})
	default:
		if err := s.evaluate(ctx, input, some[:len(some)/2], c); err != nil {
			return err
		}
		return s.evaluate(ctx, input, some[len(some)/2:], c)
	}
	return nil
}
