package query

import (
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/types"
	"github.com/dolthub/vitess/go/sqltypes"

	"tarn/catalog/plan"
	"tarn/storage/batch"
)

// retyped returns a field under a new declaration, which must hold every value of the old one unchanged.
func retyped(old, declared batch.Field) (batch.Field, error) {
	from, to := plan.SQLType(old), plan.SQLType(declared)
	declared.ID, declared.Physical = old.ID, old.Physical
	switch {
	case from.String() == to.String():
		declared.Type, declared.Declared = old.Type, old.Declared // a UUID stays one, though it shows as CHAR(36)
	case old.Type.Kind == batch.Unknown:
	case !old.Type.WidensTo(declared.Type) || !holdsAll(from, to):
		return declared, unsupported("Changing column "+old.Name+" from "+from.String()+" to "+to.String(),
			"a type can only widen; add a column, UPDATE it with a CAST, and drop the old one")
	}
	return declared, nil
}

// holdsAll applies the limits that MySQL's types add to those of the types that store them.
func holdsAll(from, to sql.Type) bool {
	switch to := to.(type) {
	case sql.DatetimeType:
		old, ok := from.(sql.DatetimeType)
		return ok && old.Precision() <= to.Precision()
	case types.TimeType:
		return plan.FractionOf(from) <= plan.FractionOf(to)
	case sql.StringType:
		return holdsAllStrings(from, to)
	}
	if !sqltypes.IsIntegral(to.Type()) {
		return true
	}
	bits, unsigned := integerRange(from)
	widerBits, widerUnsigned := integerRange(to)
	return bits > 0 && to.Type() != sqltypes.Year && bits <= widerBits && (unsigned || !widerUnsigned)
}

// integerRange returns the bits that an integer type has besides its sign, or zero for another type.
func integerRange(t sql.Type) (bits int, unsigned bool) {
	switch t.Type() {
	case sqltypes.Int8, sqltypes.Uint8:
		bits = 7
	case sqltypes.Int16, sqltypes.Uint16:
		bits = 15
	case sqltypes.Int24, sqltypes.Uint24:
		bits = 23
	case sqltypes.Int32, sqltypes.Uint32:
		bits = 31
	case sqltypes.Int64, sqltypes.Uint64:
		bits = 63
	case sqltypes.Year:
		return 12, true
	}
	if sqltypes.IsUnsigned(t.Type()) {
		return bits + 1, true
	}
	return bits, false
}

func holdsAllStrings(from sql.Type, to sql.StringType) bool {
	const longTextBytes = 1<<32 - 1
	old, isString := from.(sql.StringType)
	switch {
	case !isString: // JSON
		return to.MaxByteLength() >= longTextBytes
	case to.Type() == sqltypes.Binary, to.Type() == sqltypes.Char && old.Type() != sqltypes.Char: // these pad and trim
		return false
	case to.Type() == sqltypes.Text || to.Type() == sqltypes.Blob:
		return old.MaxByteLength() <= to.MaxByteLength()
	case old.Type() == sqltypes.Text: // its limit is in bytes, each of which may be a character
		return old.MaxByteLength() <= to.MaxCharacterLength()
	}
	return old.MaxCharacterLength() <= to.MaxCharacterLength()
}
