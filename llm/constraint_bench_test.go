package llm_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// BenchmarkConstrainedDecoding has the default model decode JSON freely, under a schema, and under the schema
// with drafts of the forced text, in turn. It reports tokens a second.
func BenchmarkConstrainedDecoding(b *testing.B) {
	if os.Getenv("QUIRE_REAL_MODELS") == "" {
		b.Skip("set QUIRE_REAL_MODELS=1 to download the model")
	}
	drafting, plain := open(b, llm.Config{}), open(b, llm.Config{})
	plain.DraftNoForcedText()
	for _, c := range []struct{ name, prompt, schema string }{
		{
			"records", "List three fictional employees in JSON.",
			`{"type": "array", "minItems": 3, "maxItems": 3, "items": {"type": "object", "additionalProperties": false,
				"required": ["first_name", "last_name", "age", "department", "works_remotely"], "properties": {
				"first_name": {"type": "string"}, "last_name": {"type": "string"}, "age": {"type": "integer"},
				"department": {"enum": ["engineering", "marketing", "sales"]},
				"works_remotely": {"type": "boolean"}}}}`,
		},
		{
			"prose", "Write a title and a paragraph about the sea, in JSON.",
			`{"type": "object", "additionalProperties": false, "required": ["title", "paragraph"], "properties": {
				"title": {"type": "string"}, "paragraph": {"type": "string", "minLength": 400, "maxLength": 600}}}`,
		},
	} {
		b.Run(c.name, func(b *testing.B) {
			tokens, seconds := 0, map[string]float64{}
			for b.Loop() {
				r := llm.Request{Messages: []llm.Message{{Role: "user", Content: c.prompt}}, MaxTokens: 400}
				r.Schema = json.RawMessage(c.schema)
				masked, drafted := generate(b, plain, r), generate(b, drafting, r)
				require.Equal(b, answer(masked), answer(drafted))
				r.Schema, r.MaxTokens, r.IgnoreEOS = nil, len(masked.Tokens), true
				seconds["free"] += generate(b, plain, r).Usage.Generation.Seconds()
				seconds["masked"] += masked.Usage.Generation.Seconds()
				seconds["drafted"] += drafted.Usage.Generation.Seconds()
				tokens += len(masked.Tokens) - 1
			}
			for name, took := range seconds {
				b.ReportMetric(float64(tokens)/took, name+"-tokens/s")
			}
		})
	}
}
