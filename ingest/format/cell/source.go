package cell

import "tarn/storage/batch"

// SuitsSource reports whether a field can hold values of its source column's type as that type. One
// that took another kind of type from JSON cannot: its stored values would not compare with later ones.
func SuitsSource(field batch.Field, source batch.Type) bool {
	from, to := source.Kind, field.Type.Kind
	return to == from || field.Declared != "" || from.IsInteger() && to.IsInteger() || field.Type.WidensTo(source)
}

// TakesSourceType reports whether a value that comes with no schema is read by its source column's type. A declared
// field's own type says what it means, except for the unit of a time and the scale of a decimal.
func TakesSourceType(field batch.Field, source batch.Type) bool {
	needsUnit := source.Kind >= batch.Decimal && source.Kind <= batch.TimestampTZ && !field.Type.Kind.IsText()
	return SuitsSource(field, source) && (field.Declared == "" || needsUnit)
}
