package llm_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestABadEndTokenIsToldBothForms(t *testing.T) {
	for _, value := range []string{`2.0`, `"2"`, `[1,2.5]`} {
		dir := edited(t, "generation_config.json", map[string]any{"eos_token_id": json.RawMessage(value)})
		_, err := llm.Open(t.Context(), llm.Config{Model: dir})
		const reason = "it must be a token id, written in digits alone, or a list of them"
		require.ErrorContains(t, err, "generation_config.json: eos_token_id is "+value+", but "+reason)
	}
}
