package client

import (
	"context"
	"fmt"
	"slices"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/go-sql-driver/mysql"

	"tarn/catalog/query/lexer"
)

// isWrite reports whether a statement answers with a count of rows.
func isWrite(statement string) bool {
	for first := range lexer.Tokens(statement) {
		return slices.ContainsFunc([]string{"INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD"}, first.Is)
	}
	return false
}

// fileToLoad returns the file that a LOAD DATA names, or nothing.
func fileToLoad(statement string) string {
	var before lexer.Token
	for token := range lexer.Tokens(statement) {
		if token.Start == 0 && !token.Is("LOAD") {
			break
		}
		if before.Is("INFILE") && token.Kind == lexer.String {
			_, name := ast.NewStringTokenizer(token.Text).Scan()
			return string(name)
		}
		before = token
	}
	return ""
}

// write lets the server have the one file that the statement names, and only while it runs.
func (c *client) write(ctx context.Context, statement string) (summary string, err error) {
	if file := fileToLoad(statement); file != "" {
		mysql.RegisterLocalFile(file)
		defer mysql.DeregisterLocalFile(file)
	}
	defer c.showProgress(ctx, "")()
	result, err := c.connection.ExecContext(ctx, statement)
	if err != nil {
		return "", err
	}
	count, err := result.RowsAffected()
	return fmt.Sprintf("OK, %s affected", countRows(count)), err
}
