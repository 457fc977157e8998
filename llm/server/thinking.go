package server

import (
	"math"

	"github.com/quire/quire/llm"
)

// readThinking reads whether and for how long the model thinks, and how much it then says.
func readThinking(b *body, r *llm.Request) {
	b.flatten("reasoning")
	efforts := []string{"reasoning_effort", "reasoning.effort", "output_config.effort"}
	switches := []string{"enable_thinking", "reasoning.enabled"}
	if b.is("think", new(string)) { // Ollama's field takes either.
		efforts = append(efforts, "think")
	} else {
		switches = append(switches, "think")
	}
	if b.is("thinking", new(bool)) {
		switches = append(switches, "thinking")
	} else {
		b.flatten("thinking")
	}
	b.read(b.nameOf(efforts...), &r.ReasoningEffort, "a string")
	b.read(b.nameOf(switches...), &r.Think, "true or false")
	readThinkingType(b, r)
	readThinkingBudget(b, r)
	b.read(b.nameOf("verbosity", "text.verbosity"), &r.Verbosity, "a string")
}

// readThinkingType reads the switch of Anthropic and DeepSeek.
func readThinkingType(b *body, r *llm.Request) {
	const field = "thinking.type"
	if !b.has(field) {
		return
	}
	b.only(field, "enabled", "adaptive", "disabled")
	thinks := b.text(field) != "disabled"
	if r.Think != nil && *r.Think != thinks {
		b.fail(field, "disagrees with another field that turns thinking on or off")
	}
	r.Think = &thinks
}

// readThinkingBudget reads the most tokens of thinking. As in vLLM and llama-server, -1 is no limit and 0 is none.
func readThinkingBudget(b *body, r *llm.Request) {
	field := b.nameOf("thinking_budget", "thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens",
		"thinking.budget_tokens", "reasoning.max_tokens")
	var budget int
	present := b.count(field, &budget, -1, math.MaxInt)
	r.ThinkingBudget = max(budget, 0)
	if present && budget == 0 {
		r.Think = new(false)
	}
}
