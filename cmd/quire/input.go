package main

import (
	"context"
	"io"
	"strings"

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
