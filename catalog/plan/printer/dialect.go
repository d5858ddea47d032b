package printer

import (
	"fmt"
	"math"
	"strings"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// Dialect is how one engine's SQL differs from the other's. Its forms are written like those of the function table.
type Dialect struct {
	callForm      func(*tree.Call) (form, separator string)
	reductionForm func(*tree.Reduction) (form string, casts bool)
	// castsNumbers gives each exact result of a call its type in the tree.
	castsNumbers bool
	// onceForm, if set, evaluates the record $1 once, under the name $2, for the expression $3.
	onceForm string
	// expressionBytesMax bounds one printed expression. Some forms repeat an argument, so nesting them doubles the text.
	expressionBytesMax int

	types     [tree.JSON + 1]string
	nameQuote string
	// integerSuffix is empty where a bare integer takes the type of the column that it is compared with.
	integerSuffix string
	// special has the printable characters that a quoted string may not hold.
	special                   string
	bytesFormat, decodeFormat string

	// anyForm compares $1 by the operator $2 with the column $4 of the rows $3. inForm, if set, does for = in a filter.
	anyForm, inForm string
	// rollsUpValues says that ROLLUP takes its keys spelled out, and not by their positions.
	rollsUpValues bool
	// strictWindows says that a window needs an order, and a ranking function takes no frame.
	strictWindows bool
	// distances are the forms of a frame's edge. $2 is the distance in bare digits, and $3 the same in days, for a DATE.
	distances struct{ rows, months, days, micros string }
	// fence, if set, is a clause that keeps every row and lets no condition past, in place of a LIMIT of tree.EveryRow.
	fence string
	// bare leaves out the parentheses of an argument that stands alone. At each pair, Spark's parser reads ahead to its end.
	bare bool
	// ordersBesideDistincts says that an aggregate can have an order where several others are DISTINCT.
	ordersBesideDistincts bool
	// limitMax is the last row that LIMIT and OFFSET can reach.
	limitMax        int64
	recursion, json bool
	// plain leaves out the spellings that are only for speed.
	plain bool
}

// DuckDB is the dialect that can say every tree.
var DuckDB = &Dialect{
	callForm:           funcs.DuckDBCall,
	reductionForm:      funcs.DuckDBReduction,
	expressionBytesMax: 16 << 20,
	types: [...]string{
		tree.Null: "VARCHAR", tree.Bool: "BOOLEAN", tree.Int: "BIGINT", tree.Float: "FLOAT", tree.Double: "DOUBLE",
		tree.Date: "DATE", tree.Time: "BIGINT", tree.Datetime: "TIMESTAMP", tree.Instant: "TIMESTAMPTZ",
		tree.Text: "VARCHAR", tree.Binary: "BLOB", tree.JSON: "VARCHAR",
	},
	nameQuote:    `"`,
	bytesFormat:  "from_hex('%s')",
	decodeFormat: "decode(%s)",
	anyForm:      "($1 $2 ANY $3)",
	distances:    struct{ rows, months, days, micros string }{"$1", "to_months($1)", "to_microseconds($1)", "to_microseconds($1)"},
	limitMax:     math.MaxInt64,
	recursion:    true,
	json:         true,

	ordersBesideDistincts: true,
}

// Plain is for telling queries apart, and names each column that is read. Marts store a digest of its text, and are rebuilt if that changes.
var Plain = func() *Dialect {
	plain := *DuckDB
	plain.plain = true
	return &plain
}()

// Spark is the dialect of Spark 4, under the settings that package spark gives each session.
var Spark = &Dialect{
	callForm:           funcs.Spark,
	reductionForm:      funcs.SparkReduction,
	castsNumbers:       true,
	onceForm:           "transform(array($1), $2 -> $3)[0]",
	expressionBytesMax: 4 << 20,
	types: [...]string{
		tree.Null: "STRING", tree.Bool: "BOOLEAN", tree.Int: "BIGINT", tree.Float: "FLOAT", tree.Double: "DOUBLE",
		tree.Date: "DATE", tree.Time: "BIGINT", tree.Datetime: "TIMESTAMP_NTZ", tree.Instant: "TIMESTAMP_LTZ",
		tree.Text: "STRING", tree.Binary: "BINARY", tree.JSON: "STRING",
	},
	nameQuote:     "`",
	integerSuffix: "L",
	special:       `'\$`,
	bytesFormat:   "X'%s'",
	decodeFormat:  "CAST(%s AS STRING)",
	// Spark has no ANY, and outside a filter its IN gives false for NULL.
	anyForm: "(CASE WHEN EXISTS (SELECT 1 FROM $3 WHERE $1 $2 $4) THEN true " +
		"WHEN $1 IS NULL AND EXISTS $3 OR EXISTS (SELECT 1 FROM $3 WHERE $4 IS NULL) THEN NULL ELSE false END)",
	inForm:        "($1 IN $3)",
	fence:         " WHERE monotonically_increasing_id() >= 0",
	bare:          true,
	rollsUpValues: true,
	strictWindows: true,
	distances:     struct{ rows, months, days, micros string }{"$2", "INTERVAL $2 MONTH", "$3", "INTERVAL $2 MICROSECOND"},
	limitMax:      math.MaxInt32,
}

// TypeName returns the engine's type that holds values of t.
func (d *Dialect) TypeName(t tree.Type) string {
	if t.Kind == tree.Decimal {
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Digits(), t.Held())
	}
	return d.types[t.Kind]
}

// QuoteName returns an identifier.
func (d *Dialect) QuoteName(name string) string {
	return d.nameQuote + strings.ReplaceAll(name, d.nameQuote, d.nameQuote+d.nameQuote) + d.nameQuote
}

// Text returns a string constant.
func (d *Dialect) Text(value string) string { return d.stringLiteral(tree.Text, value) }

// need refuses a feature unless the dialect has it. Only Spark lacks any.
func (*Dialect) need(has bool, feature string) {
	if !has {
		funcs.RefuseOnSpark(feature)
	}
}
