package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/gguf"
)

// byteLevelKind is what some names in tokenizer.ggml.pre stand for.
type byteLevelKind struct {
	names        string   // with spaces between them
	cuts         []string // patterns that cut text into words, one after the other
	ignoreMerges bool

	nfc, addBOS, addEOS bool // unless the file says otherwise
}

var byteLevelKinds = []byteLevelKind{
	{names: "gpt-2 gigachat granite-docling trillion a.x-4.0 mellum phi-2 exaone4 jais", cuts: []string{gpt2Words}},
	{names: "mpt olmo", cuts: []string{gpt2Words}, nfc: true},
	{names: "roberta-bpe", cuts: []string{gpt2Words}, addBOS: true, addEOS: true},
	{names: "smollm starcoder refact minerva-7b codeshell exaone", cuts: []string{digit, gpt2Words}},
	{names: "command-r", cuts: []string{digit, gpt2Words}, nfc: true},
	{names: "falcon", cuts: []string{`[\p{P}$+<=>^~|\x60]+`, gpt2Words, `[0-9]{3}`}},
	{names: "viking", cuts: []string{` ?[^(\s|.,!?…。，、।۔،)]+`, digit}},

	{
		names: "llama-bpe llama3 llama-v3 lfm2 falcon3 falcon-h1 midm-2.0 jina-v5-nano",
		cuts:  []string{llama3Words}, ignoreMerges: true, addBOS: true,
	},
	{names: "smaug-bpe dbrx chatglm-bpe", cuts: []string{llama3Words}},
	{names: "glm4", cuts: []string{llama3Words}, ignoreMerges: true},
	{names: "minicpm5", cuts: []string{threeDigits, llama3Words}, ignoreMerges: true},

	{names: "qwen2 deepseek-r1-qwen f2llmv2", cuts: []string{qwen2Words}, nfc: true},
	{names: "megrez kormo stablelm2 hunyuan grok-2", cuts: []string{qwen2Words}},
	{names: "qwen35", cuts: []string{qwen35Words}, nfc: true},
	{names: "ufakzeka", cuts: []string{letters + digit + signs + spaceRuns}},
	{names: "seed-coder", cuts: []string{contraction + `|` + letters + digit + `| ?[^\s\p{L}\p{N}]+` + spaceRuns}},

	{names: "tekken pixtral", cuts: []string{tekkenWords}, ignoreMerges: true, addBOS: true},
	{names: "tekken-num3", cuts: []string{tekkenThousandsWords}, ignoreMerges: true, addBOS: true},
	{names: "gpt-4o llama4", cuts: []string{o200kWords}, ignoreMerges: true},
	{names: "kanana2 minimax-m2", cuts: []string{o200kWords}},
	{names: "youtu", cuts: []string{youtuScripts, youtuWords}, ignoreMerges: true},
	{names: "kimi-k2", cuts: []string{kimiWords}, ignoreMerges: true},

	{names: "deepseek-v3 joyai-llm hunyuan-dense", cuts: []string{threeDigits, hanAndKana, deepseekV3Words}},
	{names: "deepseek-coder", cuts: []string{`[\r\n]`, `\s?\p{L}+`, `\s?\p{P}+`, deepseekScripts, digit}},
	{
		names: "deepseek-llm",
		cuts:  []string{`[\r\n]`, deepseekLetters, deepseekSigns, `\s+$`, deepseekScripts, `\p{N}+`},
	},
}

// impliedPre lists the pre-tokenizers of files that name none, as old ones and many of Ollama's do. The first
// entry counts whose architecture the file has, and whose token, if it names one.
var impliedPre = []struct{ architectures, token, pre string }{
	{"gpt-oss gptoss", "", "gpt-4o"},
	{"lfm2 lfm2moe", "", "lfm2"},
	{"qwen2 qwen2moe qwen3 qwen3moe qwen3next", "<|endoftext|>", "qwen2"},
	{"qwen35 qwen35moe", "", "qwen35"},
	{"llama", "<|eot_id|>", "llama-bpe"},
	{"llama mistral3", "[INST]", "tekken"},
	{"llama", "<|LDWANG|>", "gpt-2"}, // Aquila
	{"gpt2", "", "gpt-2"},
	{"gptneox", "", "mpt"},
}

func listed(name, names string) bool { return slices.Contains(strings.Fields(names), name) }

func (k *ggufKeys) architecture() string {
	name, err := gguf.GetOr(k.metadata, "general.architecture", "")
	k.fail(err)
	return name
}

// findByteLevelKind returns the kind that the file names or implies.
func findByteLevelKind(k *ggufKeys, v *ggufVocabulary) byteLevelKind {
	name := ggufKey(k, "pre", "default")
	for _, implied := range impliedPre {
		fits := listed(k.architecture(), implied.architectures) && (implied.token == "" || v.has(implied.token))
		if name == "default" && fits {
			name = implied.pre
		}
	}
	for _, kind := range byteLevelKinds {
		if listed(name, kind.names) {
			return kind
		}
	}
	if name == "default" {
		k.fail(fmt.Errorf("%spre does not say how text is cut into words: "+
			"convert the model again with a current llama.cpp", ggufPrefix))
	}
	k.fail(unsupported(ggufPrefix+"pre", name))
	return byteLevelKind{}
}
