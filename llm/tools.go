package llm

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/tokenizer"
)

// ToolCall is a whole call of a tool.
type ToolCall = tokenizer.ToolCall

// ToolChoice says whether an answer calls tools.
type ToolChoice string

// The choices, as the OpenAI API spells them.
const (
	ToolsAuto     ToolChoice = "auto"     // the model decides; the default
	ToolsNone     ToolChoice = "none"     // it sees the tools, but calls none
	ToolsRequired ToolChoice = "required" // it calls at least one, and has no content
)

// chooseTools adds to the rules which of a prepared request's tools its answer may call.
func chooseTools(r *Request, rules *reply.Rules) error {
	rules.Tools, rules.OneCall = r.promptTools, r.OneCall
	switch cmp.Or(r.ToolChoice, ToolsAuto) {
	case ToolsNone:
		return nil
	case ToolsAuto:
	case ToolsRequired:
		rules.MustCall = true
	default:
		return refuse("tool_choice", "tool_choice is %.20q, but must be auto, none or required", r.ToolChoice)
	}
	if rules.MustCall && len(rules.Tools) == 0 {
		return refuse("tool_choice", "tool_choice requires a call, but the request has no tools")
	}
	if len(r.AllowedTools) == 0 {
		rules.Callable = rules.Tools
		return nil
	}

	byName := map[string]json.RawMessage{}
	for _, tool := range rules.Tools {
		byName[reply.ToolName(tool)] = tool
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.AllowedTools))) {
		if byName[name] == nil {
			return refuse("tool_choice", "tool_choice names %.64q, which is not among the tools", name)
		}
		rules.Callable = append(rules.Callable, byName[name])
	}
	return nil
}

// callIDs names the calls of a request's answers. Like the answers, the ids depend on the prompt and the
// seed alone.
type callIDs [sha256.Size]byte

func newCallIDs(prompt []int32, seed uint64) *callIDs {
	data, _ := binary.Append(binary.LittleEndian.AppendUint64(nil, seed), binary.LittleEndian, prompt)
	return new(callIDs(sha256.Sum256(data)))
}

func (c *callIDs) of(sample, call int) string {
	sum := sha256.Sum256(binary.AppendUvarint(binary.AppendUvarint(c[:], uint64(sample)), uint64(call)))
	return "call_" + base32.StdEncoding.EncodeToString(sum[:15])
}
