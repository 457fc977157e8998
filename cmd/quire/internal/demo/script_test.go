package demo

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/messages"
)

func run(t *testing.T, script string) string {
	var out strings.Builder
	require.NoError(t, Run(t.Context(), strings.NewReader(script), &out))
	return out.String()
}

func TestScriptsAsPeopleTypeThem(t *testing.T) {
	for _, script := range []string{
		"cache block=4\nappend A 9\ncount A 2 end",
		"cache block=4\r\n\r\nappend A 9\r\ncount A 2 end\r\n",
		"cache block=4\rappend A 9\rcount A 2 end\r",
		"CACHE Block=4\nAppend A 9 AT 0\nCOUNT A +2 End\n",
		"# first\n  cache\tblock=4 # small\n\ufeffappend\u00a0A  9#nine\ncount A 2 end\n \n",
		"cache block=4 #" + strings.Repeat("x", 2*maxLineBytes) + "\nappend A 9\ncount A 2 end\n",
	} {
		require.Equal(t, "ok\n9\n7\n", run(t, script), "%.80q", script)
	}
}

func TestAnotherEncodingIsNamedAsSuch(t *testing.T) {
	for _, script := range []string{"p\x00o\x00o\x00l\x00", "append caf\xe9 1"} {
		require.Contains(t, run(t, script), "error: the line is not text in UTF-8")
	}
	require.Equal(t, "1\n", run(t, "append A 1 # caf\xe9"))
}

func TestAnOverlongLineIsOneError(t *testing.T) {
	script := "append A 1" + strings.Repeat(" ", maxLineBytes) + "2\nappend A 3\n"
	require.Equal(t, "error: the line is longer than 1048576 bytes\n3\n", run(t, script))
}

func TestAFailedReadRunsNoHalfLine(t *testing.T) {
	script := io.MultiReader(strings.NewReader("append A 1\nappend A 2"), iotest.ErrReader(io.ErrUnexpectedEOF))
	var out strings.Builder
	require.ErrorIs(t, Run(t.Context(), script, &out), io.ErrUnexpectedEOF)
	require.Equal(t, "1\n", out.String())
}

func TestTheCacheHasExactlyItsBlocks(t *testing.T) {
	for _, layers := range []string{"", "window=9", "full window=9 chunk=9", "full window=9 chunk=9 keep-windows"} {
		for block := 4; block <= 256; block *= 2 {
			script := fmt.Sprintf("cache block=%d blocks=7 %s\npool", block, layers)
			require.Contains(t, run(t, script), " free=7 ", script)
		}
	}
}

func TestCopiesCannotGrowASequenceWithoutBound(t *testing.T) {
	s := startSession(t)
	s.maxTokens = 15
	for _, line := range []string{"append A 8", "copy A B 0 end", "shift B 0 end 8"} {
		require.Equal(t, "8\n", s.answer(line))
	}
	require.Equal(t, "error: a sequence in a script has at most 15 tokens\n", s.answer("copy B A 0 end"))
	require.Equal(t, "7\n", s.answer("copy B A 0 15"))
}

func TestAScriptsSequencesAreBounded(t *testing.T) {
	s := startSession(t)
	for i := len(s.sequences); i < maxSequences; i++ {
		require.NotContains(t, s.answer(fmt.Sprintf("open s%d 1", i)), "error")
	}
	require.Equal(t, "error: 1024 sequences are open, which is the limit\n", s.answer("fork s1000 more"))
}

func TestEveryCommandIsDocumented(t *testing.T) {
	reference := readText(t, "../../../../docs/demo.md")
	for _, c := range commands {
		require.Contains(t, reference, "`"+c.usage+"`")
	}
}

// FuzzScript checks that a command prints one line, that a refused one changes
// no sequence, and that no block is lost.
func FuzzScript(f *testing.F) {
	f.Add(tourScript)
	for _, script := range goldenScripts(f) {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		s := startSession(t)
		s.maxTokens = 512 // to keep each run short
		for line := range strings.Lines(script) {
			before := contents(t, s)
			answer := s.answer(line)
			require.NotContains(t, answer, "error: panic", line)
			if strings.HasPrefix(answer, "error: ") {
				require.Equal(t, before, contents(t, s), line)
			}
			if lower := strings.ToLower(line); !strings.Contains(lower, "dump") && !strings.Contains(lower, "crowd") {
				require.LessOrEqual(t, strings.Count(answer, "\n"), 1, line)
			}
		}
		for _, pin := range s.pins {
			pin.Unpin()
		}
		require.NotContains(t, s.answer("clear"), "error")
		require.Contains(t, s.answer("pool"), "held=0 shared=0 cached=0")
	})
}

func contents(t *testing.T, s *session) map[string][]messages.Token {
	all := map[string][]messages.Token{}
	for name, sequence := range s.sequences {
		tokens, err := sequence.Tokens(t.Context(), 0, messages.End)
		require.NoError(t, err)
		all[name] = tokens
	}
	stats, err := s.runtime.Stats(t.Context())
	require.NoError(t, err)
	require.Len(t, all, stats.Sequences, "every sequence has a name")
	return all
}
