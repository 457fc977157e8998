package server

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/quire/quire/llm"
)

// These estimate what a request takes of the Go heap, in bytes, with the spare room of growing slices.
const (
	requestBytes  = 32 << 10
	choiceBytes   = 2 << 10
	responseBytes = 2 << 10
	blockBytes    = 192
	biasBytes     = 48 // for each token with a logit bias

	promptTokenBytes  = 24  // in the engine
	forkTokenBytes    = 16  // in each further sample
	penaltyTokenBytes = 32  // in each sample that counts tokens
	answerTokenBytes  = 32  // in the engine, and as text
	scoredTokenBytes  = 128 // more, with logprobs
	promptScoreBytes  = 72  // of a scored prompt that is kept
	alternativeBytes  = 16
	stringBytes       = 16 // beside its text

	engineTokenBytes = int(unsafe.Sizeof(llm.Token{}) + unsafe.Sizeof(llm.ContentToken{})) // as the engine hands it out
)

const (
	// maxReplyBytes limits a reply that is not streamed, by those estimates.
	maxReplyBytes = 32 << 20
	// maxReplyTokens limits any reply. Four alternatives in logprobs count as one more token.
	maxReplyTokens = 1 << 20
	// A reply starts with room for reservedTokens of each choice, and takes more as it grows.
	reservedTokens = 512
	// unreadBytes is the output that a slow client may leave unread before the engine pauses its request.
	unreadBytes = 32 << 10
	// listBytes bounds the engine's memory for the prompts of one request that run at once.
	listBytes = 8 << 20
	// maxForkTokens is the engine's limit on the prompt tokens of all samples of one prompt.
	maxForkTokens = 1 << 20
	// maxForcedTokens is the engine's limit on the tokens that a grammar or the end of thinking adds to a step.
	maxForcedTokens = 8
)

// keeps reports whether the whole reply is in memory at its end.
func (g *generation) keeps() bool { return !g.streams || g.keepsAnswer }

// tokenBytes returns what each token adds to a reply.
func (g *generation) tokenBytes() int {
	if g.options.LogProbs {
		return answerTokenBytes + scoredTokenBytes + alternativeBytes*g.options.TopLogProbs
	}
	return answerTokenBytes
}

// check validates every prompt before any is answered, and lowers MaxTokens to
// what a reply can hold.
func (s *modelServer) check(ctx context.Context, g *generation) error {
	room := 4 * maxReplyTokens / (4 + g.options.TopLogProbs)
	if g.keeps() {
		room = min(room, maxReplyBytes/g.tokenBytes())
	}
	room /= g.options.Samples // for the tokens of one choice of each prompt
	for i, p := range g.prompts {
		request, tokens := unconstrained(g.options), len(p.request.Tokens)
		request.Tokens = p.request.Tokens
		if g.echo && tokens > s.model.Context {
			reason := fmt.Sprintf("the prompt has %d tokens, but echo takes at most the context's %d",
				tokens, s.model.Context)
			err := &llm.RequestError{Field: "prompt", Reason: reason, Code: llm.ContextLengthExceeded}
			return inList(err, i, len(g.prompts))
		}
		if g.promptOnly && tokens > 1 { // It needs no room for an answer.
			request.Tokens = request.Tokens[:tokens-1]
		}
		if err := s.model.Check(ctx, request); err != nil {
			return inList(err, i, len(g.prompts))
		}
		if g.echo {
			room -= tokens
		}
	}
	room /= len(g.prompts)
	if room < 1 {
		const reason = "the reply would be too large: lower n, logprobs or the number of prompts"
		return &llm.RequestError{Field: "n", Reason: reason}
	}
	g.options.MaxTokens = min(cmp.Or(g.options.MaxTokens, room), room)
	return nil
}

// unconstrained returns options that need no grammar, which reserve checks later.
func unconstrained(r llm.Request) llm.Request {
	r.Schema, r.Regex, r.Choices, r.Grammar = nil, "", nil, ""
	return r
}

// reserve takes a generation's memory, and returns the part that is needed regardless of the answers' lengths.
// It compiles the grammar under that lease, as a client decides how long that takes, and then adds the grammar's bytes.
func (s *modelServer) reserve(x *exchange, g *generation) (fixed int64, err error) {
	hold := func() error {
		var answers int64
		fixed, answers = s.plan(g)
		x.reply.release() // Requests that held some while they waited for more could wait for each other.
		return s.hold(x, g.options.User, min(fixed+answers, max(fixed, s.budget.replies.largest())))
	}
	if err := hold(); err != nil {
		return 0, err
	}
	g.grammarBytes, err = s.model.GrammarBytes(x.ctx, g.prompts[0].request) // A list's prompts have the same.
	if err == nil && g.grammarBytes > 0 {
		err = hold()
	}
	return fixed, err
}

// plan sets how many of a generation's prompts run at once, and how far ahead of the client. It returns the bytes
// needed regardless of the answers' lengths, and the bytes for the first reservedTokens of each answer.
func (s *modelServer) plan(g *generation) (fixed, answers int64) {
	config := s.model.Card
	samples := g.options.Samples
	unreadToken := engineTokenBytes + alternativeBytes*g.options.TopLogProbs
	drafts := config.Speculate
	if g.chat || g.grammarBytes > 0 {
		drafts = max(drafts, maxForcedTokens)
	}
	stepTokens := samples * (1 + drafts)
	g.options.MaxUnread = max(unreadBytes/unreadToken, 2*stepTokens+2)

	longest := 0
	kept := requestBytes + g.keptBytes + 4*g.toolBytes +
		constraintBytes(&g.options) + biasBytes*len(g.options.LogitBias)
	for _, stop := range g.options.Stop {
		kept += len(stop)
	}
	for _, p := range g.prompts {
		tokens := len(p.request.Tokens)
		longest = max(longest, tokens)
		kept += 4*tokens + len(p.text) + samples*choiceBytes
		if g.echo && g.options.LogProbs {
			kept += tokens * g.tokenBytes() / 2 // An echo has no text of its own, and no room to grow.
			kept += tokens * alternativeBytes * g.options.TopLogProbs / 2
		}
	}

	sampleToken := forkTokenBytes
	if sampling := g.options.Sampling; cmp.Or(sampling.RepetitionPenalty, 1) != 1 ||
		sampling.PresencePenalty != 0 || sampling.FrequencyPenalty != 0 {
		sampleToken += penaltyTokenBytes
	}
	unread := min(g.options.MaxUnread+stepTokens, samples*g.options.MaxTokens)
	running := longest*promptTokenBytes + min(samples*longest, maxForkTokens)*sampleToken +
		biasBytes*len(g.options.LogitBias) + unread*unreadToken + g.grammarBytes
	if g.echo && g.options.LogProbs {
		running += longest * engineTokenBytes
	}
	// A list of prompts must leave room for others in the queue too.
	g.parallel = max(min(len(g.prompts), listBytes/running, min(config.MaxQueue, config.MaxSequences/samples)/2), 1)

	perToken := g.tokenBytes()
	if !g.keeps() {
		perToken = answerTokenBytes
	}
	answers = int64(len(g.prompts) * samples * min(g.options.MaxTokens, reservedTokens) * perToken)
	return int64(kept + g.parallel*running), answers
}
