package reply

import "github.com/quire/quire/llm/internal/schema"

// thinkingTags stand round a reply's thinking.
type thinkingTags struct {
	opener, closer string
	// The white space before and after the closer, unless the template shows other.
	before, after string
}

var knownThinkingTags = []thinkingTags{
	{"<think>", "</think>", "\n", "\n\n"},
	{"[THINK]", "[/THINK]", "", ""},               // Mistral
	{"<|channel>thought", "<channel|>", "\n", ""}, // Gemma 4
	{"<|START_THINKING|>", "<|END_THINKING|>", "", ""},
	{"<seed:think>", "</seed:think>", "", ""},
	{"<mm:think>", "</mm:think>", "", ""},
	{"<think:opensource>", "</think:opensource>", "", ""},
}

// The ways to write arguments.
var (
	spacedJSON = &schema.Notation{Null: "null", True: "true", False: "false", Comma: ", ", Colon: ": "}

	jsonArguments = argumentSyntax{open: "{", close: "}", Arguments: schema.Arguments{
		Values: spacedJSON, BeforeName: `"`, AfterName: `": `, Separator: ", ",
	}}
	pythonArguments = argumentSyntax{open: "(", close: ")", Arguments: schema.Arguments{
		Values: spacedJSON, AfterName: "=", Separator: ", ", NotInNames: keyEnders,
	}}
	gemmaArguments = argumentSyntax{open: "{", close: "}", sorted: true, Arguments: schema.Arguments{
		Values:    &schema.Notation{Null: "null", True: "true", False: "false", Comma: ",", Colon: ":", Quote: `<|"|>`},
		AfterName: ":", Separator: ",", NotInNames: keyEnders,
	}}
	qwenElements = elements("<parameter=", ">", "</parameter>")
)

func elements(beforeName, afterName, afterValue string) argumentSyntax {
	return argumentSyntax{Arguments: schema.Arguments{
		Values: spacedJSON, BeforeName: beforeName, AfterName: afterName, AfterValue: afterValue,
		BareStringsEndAt: afterValue, NotInNames: elementNameEnders + `\`,
	}}
}

// objects returns a syntax whose calls are JSON objects.
func objects(s syntax) syntax {
	s.isObject, s.arguments = true, jsonArguments
	if s.head == "" {
		s.head = `{"name": "$name", "arguments":`
	}
	if s.tail == "" {
		s.tail = "}"
	}
	return s
}

// glm returns the syntax of GLM, whose relatives add a suffix to the names of its tags.
func glm(name, suffix string, s syntax) syntax {
	opener := func(tag string) string { return "<" + tag + suffix + ">" }
	closer := func(tag string) string { return "</" + tag + suffix + ">" }
	s.name, s.before, s.head, s.after = name, opener("tool_call"), nameHole+s.head, closer("tool_call")
	s.arguments = elements(opener("arg_key"), closer("arg_key")+opener("arg_value"), closer("arg_value"))
	return s
}

// dsml returns the syntax of DeepSeek V3.2 and later, given the start of its tags' names and the outermost name.
func dsml(prefix, outermost string) syntax {
	arguments := elements("<"+prefix+`parameter name="`, `" string="false">`, "</"+prefix+"parameter>")
	arguments.AfterStringName = `" string="true">`
	return syntax{
		name: "DSML", open: "<" + prefix + outermost + ">", close: "</" + prefix + outermost + ">",
		head: "<" + prefix + `invoke name="$name">`, arguments: arguments, tail: "</" + prefix + "invoke>",
	}
}

const mistralID = `[a-zA-Z0-9]{9}`

// knownSyntaxes are tried in order.
var knownSyntaxes = []syntax{
	objects(syntax{name: "Hermes", before: "<tool_call>", after: "</tool_call>"}),
	{
		name: "Qwen XML", before: "<tool_call>", after: "</tool_call>",
		head: "<function=$name>", arguments: qwenElements, tail: "</function>",
	},
	{
		name: "LFM2", open: "<|tool_call_start|>[", separator: ",", close: "]<|tool_call_end|>",
		head: "$name", arguments: pythonArguments,
	},
	{name: "Gemma 4", before: "<|tool_call>", head: "call:$name", arguments: gemmaArguments, after: "<tool_call|>"},
	objects(syntax{name: "Granite 3", open: "<|tool_call|>[", separator: ",", close: "]"}),

	objects(syntax{
		name: "Mistral list", open: "[TOOL_CALLS][", separator: ",", close: "]", tail: `, "id": "$id"}`, id: mistralID,
	}),
	objects(syntax{name: "Mistral list", open: "[TOOL_CALLS][", separator: ",", close: "]"}),
	{
		name: "Mistral id", before: "[TOOL_CALLS]", head: "$name[CALL_ID]$id[ARGS]", id: mistralID,
		arguments: jsonArguments,
	},
	{name: "Mistral", before: "[TOOL_CALLS]", head: "$name[ARGS]", arguments: jsonArguments},

	{
		name: "DeepSeek V3", open: "<｜tool▁calls▁begin｜>", close: "<｜tool▁calls▁end｜>",
		before: "<｜tool▁call▁begin｜>", after: "<｜tool▁call▁end｜>",
		head: "function<｜tool▁sep｜>$name\n```json", arguments: jsonArguments, tail: "```",
	},
	{
		name: "DeepSeek V3.1", open: "<｜tool▁calls▁begin｜>", close: "<｜tool▁calls▁end｜>",
		before: "<｜tool▁call▁begin｜>", after: "<｜tool▁call▁end｜>",
		head: "$name<｜tool▁sep｜>", arguments: jsonArguments,
	},
	dsml("｜DSML｜", "function_calls"),
	dsml("｜DSML｜", "tool_calls"),
	dsml("｜DSML｜ ", "calls"),

	glm("GLM", "", syntax{}),
	glm("Hy3", ":opensource", syntax{
		open: "<tool_calls:opensource>", head: "<tool_sep:opensource>", close: "</tool_calls:opensource>",
	}),
	{
		name: "Kimi K2", open: "<|tool_calls_section_begin|>", close: "<|tool_calls_section_end|>",
		before: "<|tool_call_begin|>", after: "<|tool_call_end|>",
		head: "functions.$name:$id<|tool_call_argument_begin|>", arguments: jsonArguments, id: `\d{1,4}`,
	},
	{
		name: "Seed", before: "<seed:tool_call>", after: "</seed:tool_call>",
		head: "<function=$name>", arguments: qwenElements, tail: "</function>",
	},
	{
		name: "MiniMax M2", open: "<minimax:tool_call>", close: "</minimax:tool_call>",
		head: `<invoke name="$name">`, tail: "</invoke>",
		arguments: elements(`<parameter name="`, `">`, "</parameter>"),
	},
	{
		name: "MiniCPM", head: `<function name="$name">`, tail: "</function>",
		arguments: elements(`<param name="`, `">`, "</param>"),
	},
	{name: "Functionary", head: "<function=$name>", arguments: jsonArguments, tail: "</function>"},
	{name: "OLMo 3", open: "<function_calls>", head: "$name", arguments: pythonArguments, close: "</function_calls>"},
	{
		name: "Apertus", open: "<|tools_prefix|>[", separator: ",", close: "]<|tools_suffix|>",
		head: `{"$name":`, arguments: jsonArguments, tail: "}",
	},
	{
		name: "Solar", open: "<|tool_calls|>", before: "<|tool_call:begin|>", after: "<|tool_call:end|>",
		head: "$id<|tool_call:name|>$name<|tool_call:args|>", arguments: jsonArguments, id: `\w{1,32}`,
	},
	objects(syntax{
		name: "Command", open: "<|START_ACTION|>[", separator: ",", close: "]<|END_ACTION|>",
		head: `{"tool_call_id": "$id", "tool_name": "$name", "parameters":`, id: `\d{1,4}`,
	}),
	objects(syntax{name: "Nemotron", open: "<TOOLCALL>[", separator: ",", close: "]</TOOLCALL>"}),
	objects(syntax{
		name: "Apriel", open: "<tool_calls>[", separator: ",", close: "]</tool_calls>",
		tail: `, "id": "$id"}`, id: `\w{1,32}`,
	}),
	objects(syntax{name: "MiniMax M1", open: "<tool_calls>", close: "</tool_calls>"}),
	objects(syntax{name: "GigaChat", before: "<|function_call|>"}),

	objects(syntax{
		name: "Llama 3", optionalOpen: "<|python_tag|>", separator: ";", head: `{"name": "$name", "parameters":`,
	}),
	objects(syntax{name: "bare JSON", separator: ";"}),
}

// callEnders are special tokens with which a model ends its turn after calls.
var callEnders = []string{"<|call|>", "<|eom_id|>", "<|tool_response>", "<|observation|>", "<|calls|>"}
