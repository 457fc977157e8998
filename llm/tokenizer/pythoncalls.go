package tokenizer

import "github.com/quire/quire/llm/internal/jinja"

// LFM2's templates ignore earlier tool calls: they expect them in the content, as the model wrote them.
const (
	pythonCallsOpener = "<|tool_call_start|>"
	pythonCallsSource = `
{%- for message in messages if message.tool_calls %}
	{%- set content %}<|tool_call_start|>[
		{%- for call in message.tool_calls %}
			{{- call.function.name }}(
			{%- for key, value in call.function.arguments.items() %}
				{{- key }}={{ value | tojson if value is string else value }}{{ ', ' if not loop.last }}
			{%- endfor -%}
			){{ ', ' if not loop.last }}
		{%- endfor -%}
	]<|tool_call_end|>{{ message.content }}{% endset %}
	{%- set _ = message.update(content=content) %}
{%- endfor %}`
)

// moveCallsToContent changes the messages of input, if the model and its template are like LFM2's.
func (t *Tokenizer) moveCallsToContent(template *jinja.Template, input jinja.Input) error {
	if t.vocab.byText[pythonCallsOpener] == nil || template.Names("tool_calls") {
		return nil
	}
	mover, err := t.callMover()
	if err != nil {
		return err
	}
	_, err = mover.Render(input)
	return err
}
