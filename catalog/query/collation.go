package query

import (
	"strings"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// foldedCollation is MySQL's default, which ignores case and accents. tarn's own compares bytes.
const foldedCollation = sql.Collation_utf8mb4_0900_ai_ci

// storedCollation returns the collation that text has when a definition names one that checkOption allows.
func storedCollation(name string) sql.CollationID {
	if strings.EqualFold(name, foldedCollation.Name()) {
		return foldedCollation
	}
	return sql.Collation_Default
}

// tableCollation returns the collation of those new columns of a table that name none.
func tableCollation(properties map[string]string) sql.CollationID {
	return storedCollation(properties[table.CollationProperty])
}

func collationOf(t sql.Type) sql.CollationID {
	if text, ok := t.(sql.TypeWithCollation); ok {
		return storedCollation(text.Collation().Name())
	}
	return sql.Collation_Default
}

// checkKeyCollation refuses a key that would hold both 'a' and 'A' although queries take them for equal.
func checkKeyCollation(field batch.Field) error {
	if collationOf(plan.SQLType(field)) != foldedCollation {
		return nil
	}
	return unsupported("A PRIMARY KEY with the collation "+foldedCollation.Name(),
		"keys are unique by their bytes, so give column "+field.Name+" COLLATE "+sql.Collation_Default.Name())
}
