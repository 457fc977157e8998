package client

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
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

	s := launch(t, llm.Config{Model: dir, ChatTemplate: string(template)}, server.Options{MaxTokens: 200})
	s.steering = map[string]any{"logit_bias": bias, "repetition_penalty": 100, "temperature": 0, "stop": "STOP"}
	return s, setting(s.steering, option.WithJSONSet)
}

// setting returns a client's options that add fields to a request.
func setting[Option any](fields map[string]any, set func(string, any) Option) (options []Option) {
	for name, value := range fields {
		options = append(options, set(name, value))
	}
	return slices.Clip(options)
}

// weatherScript thinks, says a word, and makes two calls. Its tokens cut the markup.
var weatherScript = []string{
	"<think>\nIt may ", "rain.\n</think>\n\nWait.\n<tool_", `call>` + "\n" + `{"name": "weather", "arguments": {"ci`,
	`ty": "Oslo"}}` + "\n</tool_call>\n<tool_call>\n" + `{"name": "weather", "arguments": {}}` + "\n</tool_call>",
	"STOP",
}

// citySchema has only two values, so that a model of random weights soon ends.
var citySchema = map[string]any{
	"type": "object", "required": []string{"city"}, "additionalProperties": false,
	"properties": map[string]any{"city": map[string]any{"enum": []string{"Oslo", "Rome"}}},
}

const cityPattern = `^\s*\{\s*"city"\s*:\s*"(Oslo|Rome)"\s*\}\s*$`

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
	none := s.chat(params, append(steer, option.WithJSONSet("tool_choice", "none"))...)
	require.Empty(t, none.Choices[0].Message.ToolCalls)
	require.Equal(t, none.Usage.PromptTokens-1, none.Usage.PromptTokensDetails.CachedTokens, "the prompt is the same")

	result := openai.ToolMessage("It pours.", whole.Message.ToolCalls[0].ID)
	params.Messages = append(params.Messages, whole.Message.ToParam(), result)
	body, err := params.MarshalJSON()
	require.NoError(t, err)
	prompt := s.model.Tokenizer().Decode(post[struct{ Tokens []int32 }](s, "/tokenize", string(body)).Tokens)
	require.Regexp(t, `(?s)"name": "weather".*Coat\?.*<tool_call>.*\{"city": "Oslo"\}.*It pours\.`, prompt)
}

func TestAForcedCallHasItsToolsNameAndSchemaOnEveryRoute(t *testing.T) {
	s, _ := scripted(t)
	const wanted = "second"
	type object = map[string]any
	var chatTools, responseTools, messageTools []object
	for _, name := range []string{"first", wanted, "third"} {
		function := object{"name": name, "parameters": citySchema, "strict": true}
		chatTools = append(chatTools, object{"type": "function", "function": function})
		responseTools = append(responseTools,
			object{"type": "function", "name": name, "parameters": citySchema, "strict": true})
		messageTools = append(messageTools, object{"name": name, "input_schema": citySchema, "strict": true})
	}
	check := func(name, arguments string) {
		t.Helper()
		require.Equal(t, wanted, name)
		require.Regexp(t, cityPattern, arguments)
	}
	forcing := func(tools []object, choice any) []option.RequestOption {
		fields := object{"tools": tools, "tool_choice": choice, "parallel_tool_calls": false, "think": false}
		return setting(fields, option.WithJSONSet)
	}

	named := object{"type": "function", "function": object{"name": wanted}}
	allowed := object{"type": "allowed_tools", "allowed_tools": object{"mode": "required", "tools": []any{named}}}
	for _, options := range [][]option.RequestOption{
		forcing(chatTools, named), forcing(chatTools, allowed), forcing(chatTools[1:2], "required"),
	} {
		params := chatAbout("Where?", 1)
		params.MaxCompletionTokens = openai.Int(200)
		joined, chunks := s.streamChat(params, options...)
		call := joined.Choices[0].Message.ToolCalls[0].Function
		check(call.Name, call.Arguments)
		require.Greater(t, len(chunks), 4, "the arguments come as they are written")
	}

	named = object{"type": "function", "name": wanted}
	for _, choice := range []object{named, {"type": "allowed_tools", "mode": "required", "tools": []any{named}}} {
		call := s.respond(responseTo("Where?"), forcing(responseTools, choice)...).Output[0].AsFunctionCall()
		check(call.Name, call.Arguments)
	}

	choice := object{"type": "tool", "name": wanted, "disable_parallel_tool_use": true}
	call := s.message(messageOf("Where?"), object{"tools": messageTools, "tool_choice": choice}).Content[0].AsToolUse()
	check(call.Name, string(call.Input))
}
