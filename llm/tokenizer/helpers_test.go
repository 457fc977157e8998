package tokenizer

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// TestMain seeds the property tests; -rapid.seed=0 draws a new seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func familyDir(name string) string { return filepath.Join("testdata", "families", name) }

func loadFamily(t testing.TB, name string) *Tokenizer {
	t.Helper()
	tok, err := Load(familyDir(name))
	require.NoError(t, err)
	return tok
}

// files is a model's folder: each file's name and text.
type files map[string]string

func load(t *testing.T, folder files) (*Tokenizer, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range folder {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return Load(dir)
}

func mustLoad(t *testing.T, folder files) *Tokenizer {
	t.Helper()
	tok, err := load(t, folder)
	require.NoError(t, err)
	return tok
}

// tiny returns testdata/tiny.json with some of its fields, and of its model's, replaced.
// Its first tokens are <unk>, <x>, a and b.
func tiny(t *testing.T, fields string) string {
	t.Helper()
	var base, changes map[string]any
	readJSON(t, "testdata/tiny.json", &base)
	require.NoError(t, json.Unmarshal([]byte(fields), &changes))
	if model, ok := changes["model"].(map[string]any); ok {
		maps.Copy(base["model"].(map[string]any), model)
		delete(changes, "model")
	}
	maps.Copy(base, changes)
	text, err := json.Marshal(base)
	require.NoError(t, err)
	return string(text)
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

func encode(t require.TestingT, tok *Tokenizer, text string) []int32 {
	ids, err := tok.Encode(text)
	require.NoError(t, err)
	return ids
}

func withTemplate(t *testing.T, tok *Tokenizer, source string) *Tokenizer {
	t.Helper()
	tok, err := tok.WithTemplate("test", source)
	require.NoError(t, err, source)
	return tok
}

func chatTemplate(t *testing.T, name string) string {
	t.Helper()
	source, err := os.ReadFile(filepath.Join("testdata", "chats", name+".jinja"))
	require.NoError(t, err)
	return string(source)
}

func rawJSON(texts ...string) []json.RawMessage {
	var values []json.RawMessage
	for _, text := range texts {
		values = append(values, json.RawMessage(text))
	}
	return values
}
