package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quire/quire/internal/interrupt"
)

// decoded drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// readText reads all of a text, decoded, and turns CRLF into LF.
func readText(ctx context.Context, r io.Reader) (string, error) {
	text, err := interrupt.Do(ctx, func() ([]byte, error) { return io.ReadAll(decoded(r)) })
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// readFile is readText for a file.
func readFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	text, err := readText(ctx, file)
	return text, cmp.Or(err, file.Close(), checkText(text, path))
}

func checkText(text, source string) error {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark", source)
	}
	return nil
}
