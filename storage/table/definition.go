package table

import "tarn/storage/batch"

// CommentProperty holds what SQL's COMMENT says of a table.
const CommentProperty = "comment"

// CheckDefinition reports why Create would refuse a schema and properties.
func CheckDefinition(schema *batch.Schema, properties map[string]string) error {
	numbered, err := firstSchema(schema)
	if err != nil {
		return err
	}
	return checkProperties(numbered, properties)
}
