package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quire/quire/internal/interrupt"
)

const standardInput = "standard input"

// decoded drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// maxTextBytes bounds a prompt, a line of a chat, a template or a text to score.
// Tokenizing takes many times as much.
const maxTextBytes = 16 << 20

// readText reads all of a text, decoded, and turns CRLF into LF.
func readText(ctx context.Context, r io.Reader, source string) (string, error) {
	text, err := interrupt.Do(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(decoded(r), maxTextBytes+1)) })
	if err = cmp.Or(err, checkText(text, source)); err != nil {
		return "", err
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// readFile is readText for a file.
func readFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	text, err := readText(ctx, file, path)
	return text, cmp.Or(err, file.Close())
}

// readLine reads a line without its end. After the last it returns io.EOF.
func readLine(ctx context.Context, lines *bufio.Scanner) (string, error) {
	return interrupt.Do(ctx, func() (string, error) {
		if lines.Scan() {
			return lines.Text(), checkText(lines.Bytes(), "a line of "+standardInput)
		} else if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return "", tooLong("a line of " + standardInput)
		}
		return "", cmp.Or(lines.Err(), io.EOF)
	})
}

func checkText(text []byte, source string) error {
	switch {
	case len(text) > maxTextBytes:
		return tooLong(source)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark", source)
	}
	return nil
}

func tooLong(source string) error {
	return fmt.Errorf("%s is longer than %d MiB", source, maxTextBytes>>20)
}
