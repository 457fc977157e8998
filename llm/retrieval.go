package llm

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/quire/quire/llm/internal/scheduler"
)

// TextRequest asks Embed for the vectors of some texts, or Rerank for their relevance to a query.
type TextRequest struct {
	Texts  []string
	Tokens [][]int32 // in place of Texts, for Embed; they are used as they are
	Query  string    // for Rerank

	// PromptName picks one of the model's own prompts to go before each text, or before the query. "query",
	// "document" and "passage" suit any model: without such a prompt they add none. With "" the default applies.
	PromptName string
	// Prompt is one of your own instead, such as an instruction.
	Prompt string

	// Truncate cuts a text that is too long, as transformers would. Without it such a text is an error.
	Truncate bool
	// MaxTokens lowers the limit for each text from the model's ContextLength.
	MaxTokens int
	// MaxTotalTokens limits the tokens of all texts together; 0 means no limit.
	MaxTotalTokens int

	// Dimensions keeps only the first values of each vector. If the model normalizes, those are normalized again.
	Dimensions int
	// Normalize scales vectors to length 1 even if the model does not.
	Normalize bool

	// These are as in Request. The model's own prompts are shared between users, as system messages are.
	Tenant, User, CacheKey, Salt string
	CoarseReuse                  bool
	Priority                     int
	Label                        string

	// After PrepareTexts, in place of Texts or Tokens.
	prepared   []encodedText
	preparedBy *Model
}

// Len returns the number of the request's texts, prepared or not.
func (r *TextRequest) Len() int { return len(r.Texts) + len(r.Tokens) + len(r.prepared) }

// Embeddings is the result of Embed.
type Embeddings struct {
	Vectors [][]float32 // in the order of the texts
	Usage   TextUsage
}

// Ranking is the result of Rerank.
type Ranking struct {
	Results []Relevance // the most relevant first
	Usage   TextUsage
}

// Relevance is how well one text answers a query.
type Relevance struct {
	Index int     // among the request's texts
	Score float64 // Logit after the model's own activation: a sigmoid, or none
	Logit float64
}

// TextUsage is what a TextRequest took.
type TextUsage struct {
	Tokens         int // of all texts, with their prompts and special tokens
	CachedTokens   int // those that came from the prefix cache
	TruncatedTexts int
	Queued         time.Duration // until its first step
}

// Dimensions returns the length of an embedding model's vectors, and whether it scales them to length 1.
func (m *Model) Dimensions() (_ int, normalized bool) {
	return m.weights.Dimensions, m.weights.Normalized
}

// Embed returns a vector for each text. A vector has the same bits whatever is computed beside it.
func (m *Model) Embed(ctx context.Context, request TextRequest) (Embeddings, error) {
	outputs, usage, err := m.pool(ctx, Embedding, request)
	if err != nil {
		return Embeddings{}, err
	}
	vectors := slices.Collect(slices.Chunk(outputs, m.weights.Dimensions))
	for i, vector := range vectors {
		kept := cmp.Or(request.Dimensions, len(vector))
		vectors[i] = vector[:kept:kept]
		if m.weights.Normalized && kept < len(vector) || request.Normalize {
			normalize(vectors[i])
		}
	}
	return Embeddings{vectors, usage}, nil
}

func normalize(vector []float32) {
	squares := 0.0
	for _, value := range vector {
		squares += float64(value) * float64(value)
	}
	length := math.Sqrt(squares)
	for i := 0; length > 0 && i < len(vector); i++ {
		vector[i] = float32(float64(vector[i]) / length)
	}
}

// Rerank scores each text against the query. Texts with equal scores keep their order.
func (m *Model) Rerank(ctx context.Context, request TextRequest) (Ranking, error) {
	logits, usage, err := m.pool(ctx, Reranking, request)
	if err != nil {
		return Ranking{}, err
	}
	results := make([]Relevance, len(logits))
	for i, logit := range logits {
		results[i] = Relevance{Index: i, Score: float64(logit), Logit: float64(logit)}
		if m.weights.Pipeline.Sigmoid {
			results[i].Score = 1 / (1 + math.Exp(-float64(logit)))
		}
	}
	slices.SortStableFunc(results, func(a, b Relevance) int { return cmp.Compare(b.Logit, a.Logit) })
	return Ranking{results, usage}, nil
}

// pool returns the model's outputs for a request's texts, one after another.
func (m *Model) pool(ctx context.Context, task Task, r TextRequest) ([]float32, TextUsage, error) {
	if err := m.require(task); err != nil {
		return nil, TextUsage{}, err
	}
	r, _, err := m.PrepareTexts(ctx, r)
	if err != nil || len(r.prepared) == 0 {
		return nil, TextUsage{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	list := m.newTextList(&r)
	j := &job{
		ctx: ctx, runtime: m.runtime, label: r.Label, strategy: list, texts: list,
		owner:  scheduler.Owner{Tenant: r.Tenant, User: r.User, Priority: r.Priority},
		shares: !m.config.NoPrefixCache, started: time.Now(), outbox: outbox{ready: make(chan struct{}, 1)},
	}
	list.next(j)
	if err := m.engine.await(j); err != nil {
		return nil, TextUsage{}, err
	}
	usage := TextUsage{Queued: j.usage.Queued}
	for i, text := range r.prepared {
		usage.Tokens += len(text.IDs)
		usage.CachedTokens += list.cached[i]
		if text.Truncated {
			usage.TruncatedTexts++
		}
	}
	return list.outputs, usage, nil
}

// owner returns a Request that says whose this one is.
func (r *TextRequest) owner() *Request {
	return &Request{Tenant: r.Tenant, User: r.User, CacheKey: r.CacheKey, Salt: r.Salt, CoarseReuse: r.CoarseReuse}
}
