package plan

import (
	"fmt"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/types"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// shortTime is TIME with fewer than six digits of fraction, which go-mysql-server lacks.
type shortTime struct {
	types.TimeType
	fraction int
}

func timeOf(fraction int) sql.Type {
	if fraction >= tree.MaxFraction {
		return types.Time
	}
	return shortTime{types.Time, fraction}
}

// Precision returns the digits of fraction.
func (t shortTime) Precision() int { return t.fraction }

func (t shortTime) String() string {
	if t.fraction == 0 {
		return "time"
	}
	return fmt.Sprintf("time(%d)", t.fraction)
}

// declaredTime returns the short TIME that a field was declared as, or nil.
func declaredTime(field batch.Field) sql.Type {
	for fraction := 0; field.Type.Kind == batch.Time && fraction < tree.MaxFraction; fraction++ {
		if t := timeOf(fraction); t.String() == field.Declared {
			return t
		}
	}
	return nil
}

// DeclaredType returns the type that a column's definition names.
func DeclaredType(definition *ast.ColumnType) (sql.Type, error) {
	if fraction := size(definition.Length, 0); strings.EqualFold(definition.Type, "time") && fraction <= tree.MaxFraction {
		return timeOf(fraction), nil
	}
	return types.ColumnTypeToType(definition)
}

// FractionOf returns how many digits of fractional seconds a temporal type has.
func FractionOf(t sql.Type) int {
	if temporal, ok := t.(interface{ Precision() int }); ok {
		return temporal.Precision()
	}
	return tree.MaxFraction
}
