package client

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/term"

	"tarn/catalog/query/lexer"
)

const (
	// progressEvery is also how long a statement runs before any progress is shown.
	progressEvery = time.Second
	clearLine     = "\r\x1b[K"
	// jobQuery finds the newest job on a target, which the statement may have named without its database.
	jobQuery = "SELECT kind, target, progress FROM tarn.jobs WHERE state = 'running' AND " +
		"LOWER(?) IN (LOWER(target), LOWER(SUBSTRING_INDEX(target, '.', -1))) ORDER BY id DESC LIMIT 1"
)

// jobTarget returns what the job of a long statement is about: a procedure's first argument, or a mart's name.
func jobTarget(statement string) (target string) {
	var previous lexer.Token
	var isCall, inName bool
	for token := range lexer.Tokens(statement) {
		switch {
		case previous.Text == "" && !token.Is("CALL") && !token.Is("CREATE") && !token.Is("ALTER"):
			return ""
		case previous.Text == "":
			isCall = token.Is("CALL")
		case isCall && token.Kind == lexer.String:
			return strings.ReplaceAll(token.Text[1:len(token.Text)-1], "`", "")
		case !inName:
			inName = !isCall && (token.Is("MART") || token.Is("VIEW") && previous.Is("MATERIALIZED"))
		case token.Is("IF"), token.Is("NOT"), token.Is("EXISTS"):
		case target == "" || token.Is(".") || previous.Is("."):
			target += strings.Trim(token.Text, "`")
		default:
			return target
		}
		previous = token
	}
	return target
}

// showProgress keeps one line of the terminal up to date with a running statement, until stop wipes it.
func (c *client) showProgress(ctx context.Context, target string) (stop func()) {
	if c.screen == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	started, finished := time.Now(), make(chan struct{})
	go func() {
		defer close(finished)
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for shown := false; ; shown = true {
			select {
			case <-ticker.C:
				c.showLine(fmt.Sprintf("[%s] %s (Ctrl-C stops it)", time.Since(started).Round(time.Second), c.progressOf(ctx, target)))
			case <-ctx.Done():
				if shown {
					c.showLine("")
				}
				return
			}
		}
	}()
	return func() {
		cancel()
		<-finished
	}
}

// progressOf asks on a connection of its own. A user who may not see the job gets only the time.
func (c *client) progressOf(ctx context.Context, target string) string {
	var kind string
	var progress sql.NullString
	if target == "" || c.pool.QueryRowContext(ctx, jobQuery, target).Scan(&kind, &target, &progress) != nil {
		return "running"
	}
	if progress.Valid {
		return kind + " " + target + ": " + progress.String
	}
	return kind + " " + target
}

// showLine cuts the line to fit, as one that wrapped could not be wiped.
func (c *client) showLine(line string) {
	shown := []rune(Escape(line))
	if width, _, err := term.GetSize(int(c.screen.Fd())); err == nil && width > 0 {
		for shown = shown[:min(len(shown), width)]; displayWidth(string(shown)) >= width; {
			shown = shown[:len(shown)-1]
		}
	}
	_, _ = io.WriteString(c.screen, clearLine+string(shown)) // the result's own write reports a broken terminal
}

// Fetch runs one long statement and gives visit each row, with NULL as empty text. SIGINT cancels it.
// If status is a terminal, it shows the progress of the job on target meanwhile.
func Fetch(ctx context.Context, serverURL, statement, target string, status io.Writer, visit func(cells []string)) error {
	c, err := open(ctx, serverURL, status)
	if err != nil {
		return err
	}
	defer c.close()
	ctx, stop := c.cancelOnInterrupt(ctx)
	defer stop()
	rows, err := c.query(ctx, statement, target)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // rows.Err has the outcome
	cells, err := rows.Columns()
	if err != nil {
		return err
	}
	values := make([]any, len(cells))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		for i, value := range values {
			cells[i] = value.(*sql.NullString).String
		}
		visit(cells)
	}
	return rows.Err()
}

// query shows progress until the answer begins.
func (c *client) query(ctx context.Context, statement, target string) (*sql.Rows, error) {
	defer c.showProgress(ctx, target)()
	return c.connection.QueryContext(ctx, statement)
}
