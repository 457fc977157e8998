package jinja

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// FuzzRender checks that no template trips the interpreter, and that marks stay in order within valid text.
func FuzzRender(f *testing.F) {
	for _, c := range pythonCases(f) {
		f.Add(c.Source)
	}
	markFirstA := func(text, _ string) []Range {
		if at := strings.Index(text, "a"); at >= 0 {
			return []Range{{at, at + 1}}
		}
		return nil
	}
	f.Fuzz(func(t *testing.T, source string) {
		input := greeting(2)
		input.Timeout = time.Second
		input.FromJSON = func(string) (Value, error) { return new(Dict), nil }
		var text Text
		template, err := Compile(strings.ToValidUTF8(source, "é"), markFirstA)
		if err == nil {
			text, err = template.Render(input)
		}
		if err != nil {
			require.NotContains(t, err.Error(), "internal error")
		}
		require.True(t, utf8.ValidString(text.String))
		done := 0
		for _, mark := range text.Marks {
			require.GreaterOrEqual(t, mark.Start, done)
			require.Equal(t, "a", text.String[mark.Start:mark.End])
			done = mark.End
		}
	})
}
