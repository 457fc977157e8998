package schema_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

type benchResult struct {
	Error    string          `json:"error,omitempty"`
	Compile  time.Duration   `json:"compile_ns"`
	Masks    []time.Duration `json:"mask_ns"`
	Accepted []bool          `json:"accepted"`
}

// TestMaskBench is Quire's half of tools/compare_masks.py, which writes its input and reads its results.
func TestMaskBench(t *testing.T) {
	folder := os.Getenv("QUIRE_MASKBENCH")
	if folder == "" {
		t.Skip("tools/compare_masks.py runs this")
	}
	var work struct {
		Tokens [][]byte
		Cases  []struct {
			Name, Schema string
			Instances    []struct {
				Valid  bool
				Tokens []int32
			}
		}
	}
	input, err := os.ReadFile(filepath.Join(folder, "cases.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(input, &work))
	var tokens []grammar.Token
	for _, text := range work.Tokens {
		tokens = append(tokens, grammar.Token{Text: string(text)})
	}
	vocabulary := grammar.NewVocabulary(append(tokens, grammar.Token{Ends: true}))

	results := make([]benchResult, len(work.Cases))
	for i, c := range work.Cases {
		result := &results[i]
		start := time.Now()
		g, err := compile(t, c.Schema)
		result.Compile = time.Since(start)
		if err != nil {
			result.Error = err.Error()
			continue
		}
		result.Accepted = []bool{}
		for _, instance := range c.Instances {
			accepted, err := result.timeMasks(g.NewMatcher(vocabulary), instance.Tokens)
			if err != nil {
				result.Error = err.Error()
			}
			assert.False(t, accepted && !instance.Valid, "%s accepts an invalid instance", c.Name)
			result.Accepted = append(result.Accepted, accepted)
		}
	}
	output, err := json.Marshal(results)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "results.json"), output, 0o600))
}

func (r *benchResult) timeMasks(m *grammar.Matcher, tokens []int32) (accepted bool, err error) {
	for _, token := range tokens {
		start := time.Now()
		allowed := false
		err := m.Mask(func(mask grammar.Mask) { allowed = mask.Allows(token) })
		if allowed {
			err = m.Accept(token)
		}
		r.Masks = append(r.Masks, time.Since(start))
		if !allowed || err != nil {
			return false, err
		}
	}
	return m.CanEnd(), nil
}
