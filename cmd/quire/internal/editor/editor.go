// Package editor reads messages from a terminal, with editing, history and pasted text of several lines.
package editor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
)

// Prompt is what a message is typed after.
const Prompt = "> "

// indent stands before a message's later lines.
const indent = "  "

// Editor reads messages one after another. Its history is only in memory.
type Editor struct {
	in      io.Reader
	out     io.Writer
	history []string // as shown, with long pastes folded
	pastes  pastes
}

// New returns an editor for a terminal.
func New(in io.Reader, out io.Writer) *Editor { return &Editor{in: in, out: out} }

// Read returns the next message, or io.EOF after Ctrl-D. The terminal is in raw mode only during the call.
func (e *Editor) Read(ctx context.Context) (string, error) {
	d := newDraft(e.history, &e.pastes)
	program := tea.NewProgram(d, tea.WithInput(e.in), tea.WithOutput(e.out), tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, program.Quit)()
	if _, err := program.Run(); err != nil || ctx.Err() != nil {
		return "", cmp.Or(ctx.Err(), err)
	} else if !d.sent {
		return "", io.EOF
	}

	shown := d.area.Value()
	if strings.TrimSpace(shown) != "" {
		e.history = slices.Compact(append(e.history, shown))
	}
	// The draft showed only the rows that fit. This leaves the whole message in the terminal's scrollback.
	_, err := fmt.Fprintln(e.out, Prompt+strings.ReplaceAll(shown, "\n", "\n"+indent))
	return e.pastes.unfold(shown), err
}
