package schema_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

// TestSuite runs the JSON-Schema-Test-Suite. No invalid instance may be accepted.
func TestSuite(t *testing.T) {
	folder := os.Getenv("QUIRE_SCHEMA_SUITE")
	if folder == "" {
		t.Skip("set QUIRE_SCHEMA_SUITE to a folder of the suite, such as tests/draft2020-12")
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	require.NoError(t, err)
	formats, err := filepath.Glob(filepath.Join(folder, "optional", "format", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)

	counts := map[string]int{}
	for _, file := range append(files, formats...) {
		var groups []struct {
			Description string
			Schema      json.RawMessage
			Tests       []struct {
				Data  json.RawMessage
				Valid bool
			}
		}
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &groups))
		for _, group := range groups {
			g, err := compile(t, string(group.Schema))
			if err != nil && !errors.Is(err, grammar.ErrUnsatisfiable) {
				counts["schemas refused"]++
				continue
			}
			counts["schemas compiled"]++
			for _, test := range group.Tests {
				var instance bytes.Buffer
				require.NoError(t, json.Compact(&instance, test.Data))
				accepted := g != nil && accepts(g, instance.String())
				name := filepath.Base(file) + ", " + group.Description
				assert.False(t, accepted && !test.Valid, "%s: accepts %s", name, &instance)
				switch {
				case !test.Valid:
					counts["invalid instances"]++
				case accepted:
					counts["valid instances accepted"]++
				default:
					counts["valid instances refused"]++
					t.Logf("%s: refuses %.80s", name, &instance)
				}
			}
		}
	}
	t.Log(counts)
}
