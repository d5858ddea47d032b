// Package scalar holds the functions that DuckDB cannot express with MySQL's
// meaning, written over vectors.
package scalar

import (
	"slices"
	"strings"

	"tarn/storage/batch"
)

// Prefix starts the name of every function, to keep them apart from DuckDB's own.
const Prefix = "tarn_"

// maxResultBytes bounds one computed string, as max_allowed_packet does in MySQL: a longer one is NULL.
const maxResultBytes = 64 << 20

// pauseBytes is how much one call of a function produces before it leaves the other rows to the next.
const pauseBytes = 4 << 20

// Function is a deterministic function of fixed types. It may return NULL for any row.
type Function struct {
	Name   string
	Args   []batch.Type
	Result batch.Type
	// Eval appends one cell to out, which has the type Result, for each row of args. It is safe for concurrent use.
	// It may stop after any row once it has made some megabytes; the caller asks again for the rest.
	Eval func(args []batch.Column, out *batch.Column) error
}

// Functions returns every function.
func Functions() []Function {
	return slices.Concat(numberFunctions(), decimalFunctions(), textFunctions(), regexpFunctions(),
		temporalFunctions(), jsonFunctions(), jsonEditFunctions(), encodingFunctions())
}

// row is a function's view of one row: its arguments, none of them NULL, and the column for its result.
type row struct {
	*batch.Column
	args []batch.Column
	at   int
	// compiled keeps the work done on an argument that is usually the same in every row.
	compiledFrom string
	compiled     any
}

func (r *row) bytes(arg int) []byte  { return r.args[arg].Bytes(r.at) }
func (r *row) text(arg int) string   { return string(r.bytes(arg)) }
func (r *row) int(arg int) int64     { return r.args[arg].Words[r.at] }
func (r *row) float(arg int) float64 { return r.args[arg].Float(r.at) }

func (r *row) appendBool(value bool) {
	if value {
		r.AppendWord(1)
	} else {
		r.AppendWord(0)
	}
}

// appendText ends a cell that the caller built by appending to r.Data.
func (r *row) appendText(data []byte) {
	r.Data = data
	r.EndBytes()
}

// compile returns build(source), reusing the last result while source stays the same.
func compile[T any](r *row, source []byte, build func(string) (T, error)) (T, error) {
	if last, ok := r.compiled.(T); ok && r.compiledFrom == string(source) {
		return last, nil
	}
	result, err := build(string(source))
	if err == nil {
		r.compiledFrom, r.compiled = string(source), result
	}
	return result, err
}

// define makes a function whose result is NULL where an argument is, or where eval appends nothing.
func define(name, signature string, eval func(r *row)) Function {
	return defineFallible(name, signature, func(r *row) error { eval(r); return nil })
}

// defineFallible is define for a function that can fail the query. A signature has a letter for each
// argument, then ">" and the result's: String, Binary, Int, Float, Timestamp, Logical, or Wide integer.
func defineFallible(name, signature string, eval func(r *row) error) Function {
	letters := map[rune]batch.Type{
		's': batch.Of(batch.String), 'b': batch.Of(batch.Binary), 'i': batch.Of(batch.Int64), 'f': batch.Of(batch.Float64),
		't': batch.Of(batch.Timestamp), 'l': batch.Of(batch.Bool), 'w': batch.DecimalOf(batch.MaxDigits, 0),
	}
	params, result, _ := strings.Cut(signature, ">")
	f := Function{Name: Prefix + name, Result: letters[rune(result[0])]}
	for _, letter := range params {
		f.Args = append(f.Args, letters[letter])
	}
	f.Eval = func(args []batch.Column, out *batch.Column) error {
		r, held := &row{Column: out, args: args}, len(out.Data)
		for r.at = range args[0].Len() {
			before := out.Len()
			if r.present() {
				if err := eval(r); err != nil {
					return err
				}
			}
			if out.Len() == before {
				out.AppendNull()
			}
			if len(out.Data)-held > pauseBytes {
				break
			}
		}
		return nil
	}
	return f
}

func (r *row) present() bool {
	for i := range r.args {
		if r.args[i].States[r.at] != batch.Present {
			return false
		}
	}
	return true
}
