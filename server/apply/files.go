package apply

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tarn/catalog/query/lexer"
	"tarn/sqlfuncs/manifest"
)

// reader gathers the statements of files.
type reader struct {
	variable func(name string) (string, bool)
	// database is the current one at the start of each file.
	database   string
	statements []manifest.Statement
	// seen holds real paths, so that links neither loop nor declare a file twice.
	seen         map[string]bool
	files, bytes int
}

func (r *reader) readAll(path string) error {
	r.seen = map[string]bool{}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return r.readFile(path)
	}
	if err := r.walk(path); err != nil || r.files > 0 {
		return err
	}
	return fmt.Errorf("%s holds no .sql file", path)
}

// walk follows links, as a mounted ConfigMap is made of them, and leaves out hidden files and folders.
func (r *reader) walk(path string) error {
	isSQL := strings.EqualFold(filepath.Ext(path), ".sql")
	info, err := os.Stat(path)
	if !isSQL && (os.IsNotExist(err) || err == nil && !info.IsDir()) {
		return nil
	} else if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil || r.seen[target] {
		return err
	}
	if r.seen[target] = true; !info.IsDir() {
		return r.readFile(path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			err = r.walk(filepath.Join(path, entry.Name()))
		}
	}
	return err
}

func (r *reader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, int64(manifest.BytesMax-r.bytes+1)))
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if r.files, r.bytes = r.files+1, r.bytes+len(data); r.bytes > manifest.BytesMax {
		return fmt.Errorf("the files hold more than %d MB", manifest.BytesMax>>20)
	}
	// Line ends are made alike even inside strings, so that checkouts on different systems apply the same.
	r.split(path, string(bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))))
	return nil
}

// split adds a file's statements. A fault is sent along with its statement, so that one run reports all.
func (r *reader) split(path, text string) {
	line, database := 1, r.database
	for !lexer.IsBlank(text) {
		statement, rest, _ := lexer.Cut(text)
		start := 0
		for token := range lexer.Tokens(text) {
			if start = token.Start; !token.Is(";") {
				break
			}
		}
		s := manifest.Statement{File: path, Line: line + strings.Count(text[:start], "\n"), Database: database}
		line, text = line+strings.Count(text[:len(text)-len(rest)], "\n"), rest
		// Files that were joined have their marks in the middle.
		if s.Text, s.Fault = expand(strings.TrimPrefix(statement, "\uFEFF"), r.variable); !utf8.ValidString(s.Text) || strings.ContainsRune(s.Text, 0) {
			s.Fault = "the statement is not UTF-8 text"
		}
		if name, isUse := databaseUsed(s.Text); isUse && s.Fault == "" {
			database = name
		} else {
			r.statements = append(r.statements, s)
		}
	}
}

func databaseUsed(statement string) (name string, isUse bool) {
	var tokens []lexer.Token
	for token := range lexer.Tokens(statement) {
		if tokens = append(tokens, token); len(tokens) > 2 {
			break
		}
	}
	if len(tokens) != 2 || !tokens[0].Is("USE") || !slices.Contains([]lexer.Kind{lexer.Word, lexer.Name}, tokens[1].Kind) {
		return "", false
	}
	if name = tokens[1].Text; tokens[1].Kind == lexer.Name {
		name = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	return name, true
}
