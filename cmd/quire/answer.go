package main

import (
	"math"

	"github.com/quire/quire/llm"
)

// answerFlags are shared by generate and chat.
type answerFlags struct {
	Raw       bool          `help:"Skip the chat template."`
	System    string        `placeholder:"TEXT" help:"System message."`
	MaxTokens count         `short:"n" placeholder:"N" help:"Most tokens in an answer (default: up to the context)."`
	Stop      []string      `sep:"none" placeholder:"TEXT" help:"End an answer at this text; may be repeated."`
	IgnoreEOS bool          `name:"ignore-eos" help:"Go on past the end-of-sequence token."`
	Beams     count         `placeholder:"N" help:"Search with N beams instead of sampling."`
	Seed      seed          `placeholder:"N" help:"Makes sampling repeatable (default: -1, a random seed)."`
	Sampling  samplingFlags `embed:""`

	ReasoningEffort string `placeholder:"LEVEL" help:"How much to think: none, minimal, low, medium or high."`
	ThinkingBudget  count  `placeholder:"N" help:"End the thinking after N tokens."`
}

// samplingFlags override the model's sampling settings. A flag that is absent overrides nothing.
type samplingFlags struct {
	Temperature       *float64 `placeholder:"T" help:"0 is greedy (default: the model's own, as for those below)."`
	TopK              *int     `placeholder:"K" help:"Sample from the K likeliest tokens."`
	TopP              *float64 `placeholder:"P" help:"Sample from the likeliest tokens whose probabilities sum to P."`
	MinP              *float64 `placeholder:"P" help:"Sample from the tokens at least P times as likely as the best."`
	TemperatureLast   *bool    `negatable:"" help:"Apply the temperature after top-k, top-p and min-p."`
	RepetitionPenalty *float64 `placeholder:"X" help:"Divide the logits of tokens seen before."`
	PresencePenalty   *float64 `placeholder:"X" help:"Subtract from the logits of tokens in the answer."`
	FrequencyPenalty  *float64 `placeholder:"X" help:"Subtract from the logits of tokens in the answer, once per occurrence."`
	PenaltyWindow     *int     `placeholder:"N" help:"Penalize the last N tokens, prompt included (0: no window)."`
}

// request returns the request to answer a conversation.
func (f *answerFlags) request(model *llm.Model, turns []llm.Message) llm.Request {
	s, _ := model.Sampling()
	if f.Beams > 1 {
		s.Temperature = 0
	}
	f.Sampling.apply(&s)
	if f.System != "" {
		turns = append([]llm.Message{{Role: "system", Content: f.System}}, turns...)
	}
	return llm.Request{
		Messages: turns, Raw: f.Raw, MaxTokens: int(f.MaxTokens), Sampling: &s, Seed: f.Seed.fixed,
		Stop: f.Stop, IgnoreEOS: f.IgnoreEOS, Beams: int(f.Beams),
		ReasoningEffort: f.ReasoningEffort, ThinkingBudget: int(f.ThinkingBudget),
	}
}

func (f *samplingFlags) apply(s *llm.Sampling) {
	override(&s.Temperature, f.Temperature)
	override(&s.TopK, f.TopK)
	override(&s.TopP, f.TopP)
	if f.TopP != nil && s.TopP == 0 { // --top-p=0 keeps the likeliest token alone; the library takes 0 for off.
		s.TopP = math.SmallestNonzeroFloat32
	}
	override(&s.MinP, f.MinP)
	override(&s.TemperatureLast, f.TemperatureLast)
	override(&s.RepetitionPenalty, f.RepetitionPenalty)
	override(&s.PresencePenalty, f.PresencePenalty)
	override(&s.FrequencyPenalty, f.FrequencyPenalty)
	override(&s.PenaltyWindow, f.PenaltyWindow)
	if f.Temperature == nil && s.Temperature == 0 && (f.TopK != nil || f.TopP != nil || f.MinP != nil) {
		s.Temperature = 1 // A greedy model would ignore these filters.
	}
}

func override[T any](setting, flag *T) {
	if flag != nil {
		*setting = *flag
	}
}
