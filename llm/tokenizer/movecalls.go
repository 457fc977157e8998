package tokenizer

import (
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// Some templates ignore earlier tool calls: they expect them in the content, as the model wrote them.
const (
	// LFM2
	pythonCallsOpener = "<|tool_call_start|>"
	pythonCalls       = `<|tool_call_start|>[
		{%- for call in message.tool_calls %}
			{{- call.function.name }}(
			{%- if call.function.arguments is string %}{{ call.function.arguments }}{% else %}
				{%- for key, value in call.function.arguments.items() %}
					{{- key }}={{ value | tojson if value is string else value }}{{ ', ' if not loop.last }}
				{%- endfor %}
			{%- endif -%}
			){{ ', ' if not loop.last }}
		{%- endfor -%}
	]<|tool_call_end|>{{ message.content }}`

	// Granite 3
	listedCallsOpener = "<|tool_call|>"
	listedCalls       = `{{ message.content }}<|tool_call|>
		{{- message.tool_calls | map(attribute='function') | list | tojson }}`

	// SmolLM3
	taggedCallsOpener = "<tool_call>"
	taggedCalls       = `{{ message.content }}
		{%- for call in message.tool_calls %}
			{{- '\n' if message.content or not loop.first }}
			{{- '<tool_call>\n' + call.function | tojson + '\n</tool_call>' }}
		{%- endfor %}`
)

// newCallMovers returns templates that write each message's calls into its content, by their opener.
func (t *Tokenizer) newCallMovers() map[string]*template {
	movers := map[string]*template{}
	for opener, content := range map[string]string{
		pythonCallsOpener: pythonCalls, listedCallsOpener: listedCalls, taggedCallsOpener: taggedCalls,
	} {
		movers[opener] = t.newTemplate("the writer of calls", "{% for message in messages if message.tool_calls %}"+
			"{% set content %}"+content+"{% endset %}{% set _ = message.update(content=content) %}{% endfor %}")
	}
	return movers
}

// moveCallsToContent changes the messages of input, if the template ignores calls and their format is known.
func (t *Tokenizer) moveCallsToContent(chosen *template, input jinja.Input) error {
	compiled, err := chosen.compile()
	if err != nil || compiled.Names("tool_calls") {
		return err
	}
	var opener string
	switch {
	case t.vocab.byText[pythonCallsOpener] != nil:
		opener = pythonCallsOpener
	case strings.Contains(chosen.source, listedCallsOpener):
		opener = listedCallsOpener
	case strings.Contains(chosen.source, taggedCallsOpener):
		opener = taggedCallsOpener
	default:
		return nil
	}
	mover, err := t.callMovers[opener].compile()
	if err != nil {
		return err
	}
	_, err = mover.Render(input)
	return err
}
