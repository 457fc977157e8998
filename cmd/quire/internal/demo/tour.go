package demo

import (
	"context"
	_ "embed" // for the tour's script
	"errors"
	"fmt"
	"io"
	"strings"
)

//go:embed tour.txt
var tourScript string

// Tour runs the built-in script, showing its comments and commands beside the answers.
func Tour(ctx context.Context, out io.Writer) (err error) {
	s, err := newSession(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.runtime.Close()) }()

	for line := range strings.Lines(tourScript) {
		answer := s.answer(line)
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, narrate(line, strings.TrimRight(answer, "\n"))); err != nil {
			return err
		}
	}
	return nil
}

// narrate lays out a line and its answer. A comment after a command says what
// the answer counts.
func narrate(line, answer string) string {
	const commandWidth, pageWidth, indent = 32, 90, "\n      "
	command, comment, _ := strings.Cut(line, "#")
	command, comment = strings.TrimSpace(command), strings.TrimSpace(comment)
	if command == "" {
		return comment
	}
	beside := strings.TrimRight(fmt.Sprintf("  > %-*s  %s %s", commandWidth, command, answer, comment), " ")
	if len(beside) <= pageWidth && !strings.Contains(answer, "\n") {
		return beside
	}
	return "  > " + command + indent + strings.ReplaceAll(answer, "\n", indent)
}
