package main

import (
	"bufio"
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

// decoded returns r as UTF-8 without a byte order mark. UTF-16 is converted if it starts with such a mark.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// maxTextBytes bounds a prompt, a line of a chat, a template or a text to score.
// Tokenizing takes many times as much memory.
const maxTextBytes = 16 << 20

// readText reads all of a text, decoded, and turns CRLF into LF.
func readText(ctx context.Context, r io.Reader, source string) (string, error) {
	scanner := newScanner(decoded(r))
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF {
			return 0, nil, nil
		}
		return len(data), data, bufio.ErrFinalToken
	})
	text, err := scan(ctx, scanner, source)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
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

func newScanner(r io.Reader) *bufio.Scanner {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxTextBytes+1) // It needs one more byte to see where a text ends.
	return scanner
}

// scan returns the next piece of text, or io.EOF.
func scan(ctx context.Context, scanner *bufio.Scanner, source string) (string, error) {
	return interrupt.Do(ctx, func() (string, error) {
		found := scanner.Scan()
		text := scanner.Text()
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return "", tooLong(source)
		case err != nil || !found:
			return "", cmp.Or(err, io.EOF)
		default:
			return text, checkText(text, source)
		}
	})
}

// checkText refuses what is too long, or is not text.
func checkText(text, source string) error {
	if len(text) > maxTextBytes {
		return tooLong(source)
	} else if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not text in UTF-8, or in UTF-16 with a byte order mark", source)
	}
	return nil
}

func tooLong(source string) error {
	return fmt.Errorf("%s is longer than %d MiB", source, maxTextBytes>>20)
}
