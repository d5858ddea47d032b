// Package transcript replays statements on a MySQL connection, so that one text can check both tarn and MySQL.
//
// A transcript has a statement on each line, and its answer on the following lines that start with ">":
// an error's code, rows, or the count of affected rows and the codes of any warnings. A line that starts
// with "<" is a quoted Go string, which the next LOAD DATA LOCAL INFILE 'file' reads. Other lines are
// blank, or comments that start with "#".
package transcript

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"github.com/google/uuid"
)

// Replay returns the transcript with the answers that a connection gives.
func Replay(ctx context.Context, conn *sql.Conn, transcript string) (string, error) {
	var out strings.Builder
	var file string
	reader := uuid.NewString()
	mysql.RegisterReaderHandler(reader, func() io.Reader { return strings.NewReader(file) })
	defer mysql.DeregisterReaderHandler(reader)
	for line := range strings.Lines(transcript) {
		var answers []string
		var err error
		switch line[0] {
		case '>':
			continue
		case '#', '\n':
		case '<':
			file, err = strconv.Unquote(strings.TrimSpace(line[1:]))
		default:
			answers, err = Answer(ctx, conn, strings.Replace(line, "INFILE 'file'", "INFILE 'Reader::"+reader+"'", 1))
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", line, err)
		}
		out.WriteString(line)
		for _, answer := range answers {
			out.WriteString("> " + answer + "\n")
		}
	}
	return out.String(), nil
}

// Answer returns the lines of one statement's answer.
func Answer(ctx context.Context, conn *sql.Conn, statement string) (lines []string, err error) {
	if strings.HasPrefix(statement, "SELECT") {
		lines, err = rowsOf(ctx, conn, statement)
	} else {
		lines, err = outcomeOf(ctx, conn, statement)
	}
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return []string{fmt.Sprintf("error %d (%s)", refusal.Number, refusal.SQLState[:])}, nil
	}
	return lines, err
}

func outcomeOf(ctx context.Context, conn *sql.Conn, statement string) ([]string, error) {
	result, err := conn.ExecContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	affected, err := result.RowsAffected()
	if err != nil {
		return nil, err
	}
	warnings, err := rowsOf(ctx, conn, "SHOW WARNINGS")
	var codes []string
	for _, warning := range warnings {
		if cells := strings.Split(warning, " | "); cells[0] == "Warning" && cells[1] != "1287" { // that one only says that syntax is old
			codes = append(codes, cells[1])
		}
	}
	if slices.Sort(codes); len(codes) > 0 {
		return []string{fmt.Sprintf("%d, warnings %s", affected, strings.Join(slices.Compact(codes), " "))}, err
	}
	if affected > 0 {
		return []string{strconv.FormatInt(affected, 10)}, err
	}
	return nil, err
}

func rowsOf(ctx context.Context, conn *sql.Conn, statement string) (lines []string, err error) {
	rows, err := conn.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err has said what went wrong
	cells, err := rows.Columns()
	values := make([]any, len(cells))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for err == nil && rows.Next() {
		err = rows.Scan(values...)
		for i, value := range values {
			cells[i] = show(value.(*sql.NullString))
		}
		lines = append(lines, strings.Join(cells, " | "))
	}
	return lines, errors.Join(err, rows.Err())
}

func show(cell *sql.NullString) string {
	switch text := cell.String; {
	case !cell.Valid:
		return "NULL"
	case text == "" || text == "NULL" || text != strings.TrimSpace(text) || !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' }):
		return strconv.Quote(text)
	default:
		return text
	}
}
