package llm

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"time"
)

// Finish says why an answer ended.
type Finish string

// The reasons, as the OpenAI API spells them.
const (
	Stopped Finish = "stop"   // at an end-of-sequence token or a stop string
	Length  Finish = "length" // at MaxTokens, or the end of the context or of memory
)

// NoToken is the ID of a streamed Token that only ends its answer. That happens
// when an eviction policy cannot free the memory to go on from a token already sent.
const NoToken = -1

// Token is one generated token.
type Token struct {
	ID     int32
	Sample int // which of the request's answers it belongs to
	// Text is what became certain with this token, always valid UTF-8. It is
	// empty within a character, or within what may become a stop string.
	Text string
	// Content, Reasoning and Calls are what became certain of a chat's answer with this token, without the
	// markup that Text has. For any other prompt, Content is Text.
	Content, Reasoning string
	Calls              []CallDelta

	Offset  int         // characters decoded before this token, held back or not
	LogProb float64     // if asked for
	Top     []Candidate // if asked for, the likeliest first
	// ContentTokens, in a chat with LogProbs, are the tokens that are now known to make up the content.
	ContentTokens []ContentToken

	Finish Finish  // set on the last token
	Stop   string  // the stop string that ended the answer, if one did
	Score  float64 // on a beam's last token, as in Result
	Usage  Usage   // so far
}

// CallDelta is a piece of a tool call. A call's first piece has its ID and Name, and the Arguments of its
// pieces join to a JSON object, unless the answer is cut off or the model writes them wrong.
type CallDelta struct {
	Index               int // among the answer's calls
	ID, Name, Arguments string
}

// Candidate is a token that the model considered.
type Candidate struct {
	ID      int32
	LogProb float64
}

// Usage is what an answer took. The answers to one request share their prompt.
type Usage struct {
	PromptTokens    int
	CachedTokens    int // of the prompt, reused instead of computed
	GeneratedTokens int
	DroppedTokens   int           // by context shifts; those of the prompt are not in PromptTokens
	EvictedTokens   int           // of the prompt and the answer, whose keys an eviction policy took
	Queued          time.Duration // from the request until it started
	FirstToken      time.Duration // from the request to its first token
	Generation      time.Duration // from the first token to the latest
}

// Result is a whole answer.
type Result struct {
	Text string
	// Content, Reasoning and Calls are the parts of Text, as in Token.
	Content, Reasoning string
	Calls              []ToolCall

	Tokens []Token // with the end-of-sequence token, if there was one
	Finish Finish
	Score  float64 // of a beam: its log-probability over its length
	Usage  Usage
}

// Message returns the answer as a message, for the next turn of its chat.
func (r Result) Message() Message {
	return Message{Role: "assistant", Content: r.Content, Reasoning: r.Reasoning, ToolCalls: r.Calls}
}

// Generate returns a whole answer: of several the first, or the best beam.
func (m *Model) Generate(ctx context.Context, request Request) (Result, error) {
	results, err := m.GenerateAll(ctx, request)
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// GenerateAll returns each of a request's Samples.
func (m *Model) GenerateAll(ctx context.Context, request Request) ([]Result, error) {
	return collect(m.Stream(ctx, request))
}

func collect(stream iter.Seq2[Token, error]) ([]Result, error) {
	var answers [][]Token
	for token, err := range stream {
		if err != nil {
			return nil, err
		}
		for len(answers) <= token.Sample {
			answers = append(answers, nil)
		}
		answers[token.Sample] = append(answers[token.Sample], token)
	}
	results := make([]Result, len(answers))
	for i, tokens := range answers {
		results[i] = join(tokens)
	}
	return results, nil
}

func join(tokens []Token) Result {
	last := tokens[len(tokens)-1]
	if last.ID == NoToken {
		tokens = tokens[:len(tokens)-1]
		end := &tokens[len(tokens)-1]
		end.Text += last.Text
		end.Content += last.Content
		end.Reasoning += last.Reasoning
		end.Calls = slices.Concat(end.Calls, last.Calls)
		end.ContentTokens = slices.Concat(end.ContentTokens, last.ContentTokens)
		end.Finish, end.Stop = last.Finish, last.Stop
	}
	var text, content, reasoning strings.Builder
	for _, token := range tokens {
		text.WriteString(token.Text)
		content.WriteString(token.Content)
		reasoning.WriteString(token.Reasoning)
	}
	return Result{
		Text: text.String(), Content: content.String(), Reasoning: reasoning.String(), Calls: joinCalls(tokens),
		Tokens: tokens, Finish: last.Finish, Score: last.Score, Usage: last.Usage,
	}
}

func joinCalls(tokens []Token) (calls []ToolCall) {
	var arguments [][]byte
	for _, token := range tokens {
		for _, delta := range token.Calls {
			if delta.Index == len(calls) {
				calls = append(calls, ToolCall{ID: delta.ID, Name: delta.Name})
				arguments = append(arguments, nil)
			}
			arguments[delta.Index] = append(arguments[delta.Index], delta.Arguments...)
		}
	}
	for i := range calls {
		calls[i].Arguments = string(arguments[i])
	}
	return calls
}

// Stream yields tokens as they come, until each answer has had one whose Finish
// is set, or an error. Samples come interleaved; beams come whole when the search
// ends, the best first. Leaving the loop cancels the request, as the context does.
// A slow reader holds up nobody: its tokens queue, up to MaxUnread.
func (m *Model) Stream(ctx context.Context, request Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		j, err := m.answerJob(ctx, request)
		if err == nil {
			err = m.engine.inbox.put(j)
		}
		if err != nil {
			yield(Token{}, err)
			return
		}
		j.stream(yield)
	}
}

func (j *job) stream(yield func(Token, error) bool) {
	for {
		token, err := j.outbox.take(j.ctx)
		if errors.Is(err, io.EOF) || !yield(token, err) || err != nil {
			return
		}
	}
}
