package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/term"

	"tarn/catalog/query/lexer"
)

// keys makes Ctrl-C abandon the statement being typed. The line editor would take it for the end of the input.
type keys struct {
	io.ReadWriter
	unread      []byte
	interrupted bool
}

func (k *keys) Read(p []byte) (int, error) {
	const ctrlC, clearLineAndEnter = "\x03", "\x05\x15\r"
	if len(k.unread) == 0 {
		n, err := k.ReadWriter.Read(p)
		if !bytes.Contains(p[:n], []byte(ctrlC)) {
			return n, err
		}
		k.interrupted, k.unread = true, []byte(clearLineAndEnter)
	}
	n := copy(p, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}

// prompt reads statements from a terminal until quit or Ctrl-D. The server's errors are shown, and it carries on.
func (c *client) prompt(ctx context.Context, keyboard *os.File, screen io.Writer) error {
	input := &keys{ReadWriter: struct {
		io.Reader
		io.Writer
	}{keyboard, screen}}
	editor := term.NewTerminal(input, "")
	var pending string
	for {
		fresh := lexer.IsBlank(pending)
		if editor.SetPrompt("tarn> "); !fresh {
			editor.SetPrompt("   -> ")
		}
		line, err := readLine(editor, int(keyboard.Fd()))
		word := strings.ToLower(strings.Trim(line, " ;"))
		switch {
		case errors.Is(err, io.EOF), fresh && slices.Contains([]string{"quit", "exit", `\q`}, word):
			return nil
		case err != nil:
			return err
		case input.interrupted:
			input.interrupted, pending = false, ""
			continue
		}
		pending, err = c.runComplete(ctx, pending+line+"\n")
		if _, refused := errors.AsType[*mysql.MySQLError](err); refused || errors.Is(err, os.ErrNotExist) {
			err = c.carryOn(ctx, err, screen)
		}
		if err != nil {
			return err
		}
	}
}

// carryOn shows a failure, and connects again if the driver has hung up, as it does after a failed LOAD DATA.
func (c *client) carryOn(ctx context.Context, failure error, screen io.Writer) error {
	if _, err := fmt.Fprintln(screen, Escape(failure.Error())); err != nil || c.connection.PingContext(ctx) == nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	_, err := fmt.Fprintln(screen, "This is a new session: the current database and variables have been reset.")
	return err
}

// readLine leaves the terminal in its usual mode between lines, so that Ctrl-C is a signal while a statement runs.
func readLine(editor *term.Terminal, fd int) (string, error) {
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = editor.SetSize(width, height) // a failed redraw shows in ReadLine
	}
	line, err := editor.ReadLine()
	return line, errors.Join(err, term.Restore(fd, saved))
}
