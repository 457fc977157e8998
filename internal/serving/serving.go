// Package serving is what a server and its node of a cluster know of each other. The server reads requests
// and writes replies, wherever their model runs. The node chooses where, and carries them there.
package serving

import (
	"context"
	"iter"
	"time"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// Card is what it takes to read the requests for a model, and to list it.
type Card struct {
	Name   string
	Family string // in a cluster, as in llm.Replica
	Task   llm.Task

	Context, Vocabulary, Dimensions   int
	Normalized                        bool
	MaxSequences, MaxQueue, Speculate int
	ContextShift, NoPrefixCache       bool

	// These are the defaults of its server.
	Sampling  llm.Sampling
	MaxTokens int
}

// Model is the calls that a server makes of a model. But for Pin they are those of an llm.Model.
type Model interface {
	Tokenizer() *tokenizer.Tokenizer
	Encode(context.Context, llm.Request) ([]int32, error)
	Prepare(context.Context, llm.Request) (llm.Request, error)
	Check(context.Context, llm.Request) error
	GrammarBytes(context.Context, llm.Request) (int, error)
	PrepareTexts(context.Context, llm.TextRequest) (llm.TextRequest, int, error)

	// These take prepared requests.
	Stream(context.Context, llm.Request) iter.Seq2[llm.Token, error]
	ScorePrompt(ctx context.Context, request llm.Request, known int) ([]llm.Token, error)
	Explain(context.Context, llm.Request) (messages.Reuse, error)
	Pin(context.Context, llm.Request, Pin) (tokens int, err error)
	Embed(context.Context, llm.TextRequest) (llm.Embeddings, error)
	Rerank(context.Context, llm.TextRequest) (llm.Ranking, error)
}

// Pin names a pin. One with a lifetime expires, and pinning it again renews it.
type Pin struct {
	ID       string
	Lifetime time.Duration
}

// Caller is the holder of an API key. An admin's orders cover all tenants.
type Caller struct {
	Tenant string
	Admin  bool
}

// Unpin is an order to end one pin, or all.
type Unpin struct {
	Caller
	ID  string
	All bool
}

// Unpinned counts the pins that were ended, and the tokens that they held.
type Unpinned struct{ Pins, Tokens int }

// Failure is an error with the status and code that a client gets for it.
type Failure struct {
	Status        int
	Code, Message string
	Field         *string // of the request, if that is at fault
}

func (f *Failure) Error() string { return f.Message }

// Err returns the failure as an error, which is an *llm.RequestError if the request is at fault.
func (f *Failure) Err() error {
	if f.Field != nil {
		return &llm.RequestError{Field: *f.Field, Reason: f.Message, Code: f.Code}
	}
	return f
}

// Hosted is one of a server's own models.
type Hosted struct {
	Card   Card
	Engine *llm.Model
	// Own is for the server's own requests, which hold their memory already. Guest returns a Model for
	// another node's request of some bytes, whose calls take theirs from the server's budget.
	Own   Model
	Guest func(requestBytes int) Model
}

// Server is a server, as its node uses it.
type Server interface {
	Models() []Hosted
	Describe(error) *Failure

	// Clear carries out an order that was given at some time. Responses that were stored since then stay.
	Clear(ctx context.Context, by Caller, given time.Time) error
	Unpin(Unpin) Unpinned
	// MovePins pins again, through the cluster, all that it has pinned.
	MovePins(context.Context)

	// Recall answers another server's query about a stored response.
	Recall(ctx context.Context, query []byte) ([]byte, error)
	// Records yields each stored response for another server's Inherit, with the keeper that its id names.
	Records() iter.Seq2[string, []byte]
	// Inherit drops a response that is older than the last time that its tenant's were cleared.
	Inherit(record []byte, cleared func(tenant string) time.Time) error
}

// Cluster is a node, as its server uses it.
type Cluster interface {
	// Name is for people. ID is random, has IDLength letters and digits, and names the node as a keeper.
	Name() string
	ID() string
	// Cards returns the models of the other nodes, the most capable of a name first,
	// and those that they no longer have.
	Cards() (present, absent []Card)
	// Route returns a model for the calls of one request. If nodes differ, its card may be another of the same name.
	Route(context.Context, Card) (Route, error)

	// Clear and Unpin reach all other nodes.
	Clear(context.Context, Caller) error
	Unpin(context.Context, Unpin) (Unpinned, error)
	// Recall goes to a keeper, or to the node that has inherited from it. If there is neither, it returns nil.
	Recall(ctx context.Context, keeper string, query []byte) ([]byte, error)

	// Status returns the JSON value for GET /cluster, and Metrics the node's own figures.
	Status(context.Context) any
	Metrics() []Metric
	// Drain begins to hand the node's work over, and returns at once.
	Drain()
}

// IDLength is that of a node's id.
const IDLength = 12

// Route is a model whose calls each go to the node that suits them.
type Route interface {
	Model
	Card() Card
	// Node returns the name of the first node that has computed for it, or "".
	Node() string
}

// Metric is one figure for Prometheus. A name that ends in _total is a counter's.
type Metric struct {
	Name, Help string
	Value      int64
}
