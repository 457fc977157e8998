package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/quire/quire/internal/allocs"
)

var readers = [][]string{{"generate", tiny, "-n", "4"}, {"chat", tiny, "-n", "4"}, {"eval", "perplexity", tiny, "-"}}

func utf16(t *testing.T, text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestEveryCommandReadsTextAsPeopleSaveIt(t *testing.T) {
	const clean, windows = "the café\nthe page\n", "the café\r\nthe page\r\n"
	for _, args := range readers {
		want := quire(t, clean, args...)
		require.Zero(t, want.status, want.errOut)
		for _, input := range []string{
			"\ufeff" + windows,
			utf16(t, windows, unicode.LittleEndian, unicode.UseBOM),
			utf16(t, clean, unicode.BigEndian, unicode.UseBOM),
		} {
			require.Equal(t, want.out, quire(t, input, args...).out, "%s of %q", args[0], input)
		}
		for _, input := range []string{"caf\xe9\n", utf16(t, "the page\n", unicode.LittleEndian, unicode.IgnoreBOM)} {
			require.Contains(t, quire(t, input, args...).errOut, "standard input is not text in UTF-8",
				"%s of %q", args[0], input)
		}
	}
}

func TestATemplateAsWindowsSavesIt(t *testing.T) {
	answer := func(source string) string {
		path := filepath.Join(t.TempDir(), "my template.JINJA")
		require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
		got := quire(t, "", "generate", tiny, "-n", "8", "--chat-template", path, "hi")
		require.Zero(t, got.status, got.errOut)
		return got.out
	}
	const source = "Q:\n{{ messages[0].content }}\nA:"
	require.Equal(t, answer(source),
		answer(utf16(t, strings.ReplaceAll(source, "\n", "\r\n"), unicode.LittleEndian, unicode.UseBOM)))
	require.NotEqual(t, answer(source), answer("{{ messages[0].content }}"))
}

// endlessLine is input that never ends.
type endlessLine struct{}

func (endlessLine) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, args := range readers {
		var output bytes.Buffer
		var status int
		allocated := allocs.Bytes(func() {
			status = run(args, &console{ctx: t.Context(), in: endlessLine{}, out: &output, errOut: &output})
		})
		require.Equal(t, exitFailure, status)
		require.Contains(t, output.String(), "standard input is longer than 16 MiB")
		require.Less(t, allocated, uint64(6*maxTextBytes), args[0])
	}
}
