// Package demo runs scripts of cache commands on the real runtime, without a
// model. docs/demo.md describes the language.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quire/quire/internal/interrupt"
)

const maxLineBytes = 1 << 20

// Run runs a script in UTF-8 and writes each command's answer as it comes. A
// refusal is an answer too: Run fails only if it cannot read, write or go on.
func Run(ctx context.Context, script io.Reader, out io.Writer) (err error) {
	s, err := newSession(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.runtime.Close()) }()

	lines := bufio.NewReader(script)
	for {
		line, err := interrupt.Do(ctx, func() (string, error) { return readLine(lines) })
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer := s.answer(line)
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := io.WriteString(out, answer); err != nil {
			return err
		}
	}
}

// readLine reads up to a CR or an LF, so CRLF adds an empty line. It truncates an overlong line,
// keeping enough for the caller to see that it is too long.
func readLine(r io.ByteReader) (string, error) {
	var line []byte
	for {
		switch b, err := r.ReadByte(); {
		case errors.Is(err, io.EOF) && len(line) > 0:
			return string(line), nil
		case err != nil, b == '\r', b == '\n':
			return string(line), err
		case len(line) <= maxLineBytes:
			line = append(line, b)
		}
	}
}

// answer runs a line and returns its output, which is empty if the line has no command.
func (s *session) answer(line string) string {
	line, _, _ = strings.Cut(line, "#")
	if len(line) > maxLineBytes {
		return fmt.Sprintf("error: the line is longer than %d bytes\n", maxLineBytes)
	}
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return "error: the line is not text in UTF-8, or in UTF-16 with a byte order mark\n"
	}
	words := strings.FieldsFunc(line, isBlank)
	if len(words) == 0 {
		return ""
	}
	result, err := s.execute(words)
	if err != nil {
		return fmt.Sprintf("error: %v\n", err)
	}
	return strings.TrimSuffix(fmt.Sprint(result), "\n") + "\n"
}

// isBlank reports whether r is white space, or an invisible character left by joining files or pasting from the web.
func isBlank(r rune) bool {
	const byteOrderMark, zeroWidthSpace = '\ufeff', '\u200b'
	return unicode.IsSpace(r) || r == byteOrderMark || r == zeroWidthSpace
}
