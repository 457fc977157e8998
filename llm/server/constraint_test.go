package server_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// content returns the text of the first choice of either kind of completion.
func (s *site) content(r route, fields string) string {
	s.t.Helper()
	choice := get[struct {
		Choices []struct {
			Text    string
			Message struct{ Content string }
		}
	}](s, r.path, r.with(fields)).Choices[0]
	return choice.Text + choice.Message.Content
}

func TestEverySpellingOfAConstraintHolds(t *testing.T) {
	s := launchShort(t, llm.Config{})
	const schema, grammar, matching = `{"enum": [417, 418]}`, `"root ::= \"41\" [78]"`, `^\s*41[78]\s*$`
	quoted, err := json.Marshal(schema)
	require.NoError(t, err)
	for fields, want := range map[string]string{
		`"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": ` + schema + `}}`: matching,

		`"response_format": {"type": "json_schema", "schema": ` + schema + `}`: matching,
		`"response_format": {"type": "json_object", "schema": ` + schema + `}`: matching,
		`"response_format": {"type": "json_object"}, "json_schema": ` + schema: matching,
		`"response_format": {"type": "text"}, "grammar": ` + grammar:           matching,
		`"response_format": {"type": "json_object"}`:                           `^\s*\{`,
		`"structured_outputs": {"json_object": true}`:                          `^\s*\{`,
		`"json_schema": {}`: `^\s*\{`,
		`"structured_outputs": {"json": ` + schema + `}`:     matching,
		`"structured_outputs": {"regex": "41[78]"}`:          matching,
		`"structured_outputs": {"choice": ["417", "418"]}`:   matching,
		`"structured_outputs": {"grammar": ` + grammar + `}`: matching,
		`"guided_json": ` + string(quoted):                   matching,
		`"guided_regex": "41[78]", "grammar": ""`:            matching,
		`"guided_choice": ["417", "418"]`:                    matching,
		`"guided_grammar": ` + grammar:                       matching,
	} {
		for _, r := range answerRoutes {
			assert.Regexp(t, want, s.content(r, fields), fields)
		}
	}
}

func TestABadConstraintIsNamedAsTheClientSentIt(t *testing.T) {
	s := launchShort(t, llm.Config{})
	for fields, param := range map[string]string{
		`"guided_json": {"$ref": "#/none"}`:                    "guided_json",
		`"guided_json": "{"`:                                   "guided_json",
		`"structured_outputs": {"regex": "("}, "stream": true`: "structured_outputs.regex",
		`"structured_outputs": {"choice": []}`:                 "structured_outputs.choice",
		`"guided_choice": [null]`:                              "guided_choice",
		`"guided_regex": ""`:                                   "guided_regex",
		`"grammar": "root ::= other"`:                          "grammar",
		`"guided_regex": "a", "json_schema": {}`:               "json_schema",
		`"grammar": "root ::= [a]", "grammar_lazy": true`:      "grammar_lazy",
		`"response_format": {"type": "structural_tag"}`:        "response_format.type",
		`"stop_token_ids": [301]`:                              "stop_token_ids",

		`"structured_outputs": {"json": {}, "whitespace_pattern": " "}`: "structured_outputs.whitespace_pattern",
	} {
		for _, r := range answerRoutes {
			s.assertRefuses(r, fields, param)
		}
	}
}

func TestAStopTokenEndsTheAnswer(t *testing.T) {
	s := launchShort(t, llm.Config{})
	for _, r := range answerRoutes {
		ids := func(fields string) []int32 {
			return get[struct {
				Choices []struct {
					IDs []int32 `json:"token_ids"`
				}
			}](s, r.path, r.with(`"return_token_ids": true, "ignore_eos": false`+fields)).Choices[0].IDs
		}
		free := ids("")
		require.Greater(t, len(free), 3)
		require.Equal(t, free[:3], ids(fmt.Sprintf(`, "stop_token_ids": [%d]`, free[2])))
	}
}

func TestAConstrainedAnswerHoldsItsGrammarsMemory(t *testing.T) {
	s := launch(t, endless, server.Options{})
	regex := strings.Repeat("[ab]c", 2000) + "[ab]*"
	bytes, err := s.model.GrammarBytes(t.Context(), llm.Request{Text: "a", Regex: regex})
	require.NoError(t, err)
	s.hold(`"prompt": "a", "logit_bias": {"a": 100}, "guided_regex": "` + regex + `"`)
	require.Greater(t, s.metric(`request_memory_bytes{stage="replies"}`), float64(bytes))
}

func TestAChatWithoutAGenerationPromptEndsWithItsLastMessage(t *testing.T) {
	s := launchShort(t, llm.Config{
		ChatTemplate: `{{ messages[0].content }}.{% if add_generation_prompt %}Go{% endif %}`,
	})
	tokens := get[struct{ Tokens []int32 }](s, "/tokenize", `{"add_generation_prompt": false, `+someMessages+`}`).Tokens
	require.Equal(t, "the page.", s.model.Tokenizer().Decode(tokens))
}
