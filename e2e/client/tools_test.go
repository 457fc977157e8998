package client

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// scripted returns a server whose model has each text of script as a token, and the options that
// make it generate them in order: logit biases rank them, and a penalty keeps each from repeating.
func scripted(t *testing.T, script ...string) (*site, []option.RequestOption) {
	text, err := os.ReadFile(tiny + "/tokenizer.json")
	require.NoError(t, err)
	var own struct {
		Model struct{ Vocab map[string]int }
	}
	require.NoError(t, json.Unmarshal(text, &own))
	const first = 290 // The script's tokens replace the merged tokens from this id on.
	maps.DeleteFunc(own.Model.Vocab, func(_ string, id int) bool { return id >= first })

	added := map[string]any{}
	bias := map[string]int{}
	for i, text := range script {
		id := strconv.Itoa(first + i)
		added[id], bias[id] = map[string]any{"content": text, "special": false}, 100-15*i
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tiny)))
	bpe := map[string]any{"type": "BPE", "vocab": own.Model.Vocab, "merges": []string{}}
	setKey(t, filepath.Join(dir, "tokenizer.json"), "model", bpe)
	setKey(t, filepath.Join(dir, "tokenizer_config.json"), "added_tokens_decoder", added)
	setKey(t, filepath.Join(dir, "config.json"), "max_position_embeddings", 4096)
	template, err := os.ReadFile("../../llm/tokenizer/testdata/chats/tools.jinja")
	require.NoError(t, err)

	return launch(t, llm.Config{Model: dir, ChatTemplate: string(template)}, server.Options{}), []option.RequestOption{
		option.WithJSONSet("logit_bias", bias), option.WithJSONSet("repetition_penalty", 100),
		option.WithJSONSet("temperature", 0), option.WithJSONSet("max_completion_tokens", len(script)+1),
		option.WithJSONSet("stop", "STOP"),
	}
}

// setKey sets a key of the JSON object in a file.
func setKey(t *testing.T, path, key string, value any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var object map[string]any
	require.NoError(t, json.Unmarshal(text, &object))
	object[key] = value
	text, err = json.Marshal(object)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
}

func TestThinkingAndToolCalls(t *testing.T) {
	s, steer := scripted(t, "<think>\nIt may ", "rain.\n</think>\n\n<tool_",
		`call>`+"\n"+`{"name": "weather", "arguments": {"ci`,
		`ty": "Oslo"}}`+"\n</tool_call>\n<tool_call>\n"+`{"name": "weather", "arguments": {}}`+"\n</tool_call>",
		"STOP")
	params := chatAbout("Coat?", 1)
	params.Tools = []openai.ChatCompletionToolUnionParam{
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather"}),
	}

	whole := s.chat(params, steer...).Choices[0]
	joined, chunks := s.streamChat(params, steer...)
	for _, got := range []openai.ChatCompletionChoice{whole, joined.Choices[0]} {
		require.Equal(t, "tool_calls", got.FinishReason)
		require.Empty(t, got.Message.Content)
		require.Len(t, got.Message.ToolCalls, 2)
		require.Equal(t, "weather", got.Message.ToolCalls[0].Function.Name)
		require.JSONEq(t, `{"city": "Oslo"}`, got.Message.ToolCalls[0].Function.Arguments)
		require.NotEqual(t, got.Message.ToolCalls[0].ID, got.Message.ToolCalls[1].ID)
	}
	reasoning := ""
	for _, chunk := range chunks {
		reasoning += strings.Trim(chunk.Choices[0].Delta.JSON.ExtraFields["reasoning_content"].Raw(), `"`)
	}
	require.Equal(t, "It may rain.", reasoning)
	require.Contains(t, whole.Message.RawJSON(), `"content":null,"reasoning_content":"It may rain."`)

	one := s.chat(params, append(steer, option.WithJSONSet("parallel_tool_calls", false))...).Choices[0]
	require.Len(t, one.Message.ToolCalls, 1)
	none := s.chat(params, append(steer, option.WithJSONSet("tool_choice", "none"))...).Choices[0]
	require.Contains(t, none.Message.Content, "<tool_call>")

	result := openai.ToolMessage("It pours.", one.Message.ToolCalls[0].ID)
	params.Messages = append(params.Messages, one.Message.ToParam(), result)
	body, err := params.MarshalJSON()
	require.NoError(t, err)
	prompt := s.model.Tokenizer().Decode(post[struct{ Tokens []int32 }](s, "/tokenize", string(body)).Tokens)
	require.Regexp(t, `(?s)"name": "weather".*Coat\?.*<tool_call>.*\{"city": "Oslo"\}.*It pours\.`, prompt)
}
