package demo

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the answers in testdata")

// answerMark begins the comment that holds a command's answer, so a golden file
// is a script as it stands. An answer of several lines goes below its command.
const answerMark = "#="

func TestScripts(t *testing.T) {
	for path, script := range goldenScripts(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := startSession(t)
			var got strings.Builder
			for line := range strings.Lines(script) {
				if !strings.HasPrefix(line, answerMark) {
					got.WriteString(annotate(line, s.answer(line)))
				}
			}
			requireGolden(t, path, got.String())
		})
	}
}

func TestTour(t *testing.T) {
	var got strings.Builder
	require.NoError(t, Tour(t.Context(), &got))
	requireGolden(t, "testdata/tour.out", got.String())
}

func annotate(line, answer string) string {
	command, _, _ := strings.Cut(line, answerMark)
	command = strings.TrimSpace(command)
	if strings.Count(answer, "\n") == 1 {
		return fmt.Sprintf("%-32s %s %s", command, answerMark, answer)
	}
	text := command + "\n"
	for line := range strings.Lines(answer) {
		text += answerMark + " " + line
	}
	return text
}

func goldenScripts(t testing.TB) map[string]string {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	scripts := map[string]string{}
	for _, path := range paths {
		scripts[path] = readText(t, path)
	}
	return scripts
}

func requireGolden(t *testing.T, path, got string) {
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	require.Equal(t, readText(t, path), got)
}

// readText undoes what a checkout on Windows does to line ends.
func readText(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func startSession(t *testing.T) *session {
	s, err := newSession(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.runtime.Close()) })
	return s
}
