package httpsoak

import (
	"context"
	"math/rand/v2"
	"strings"

	"github.com/quire/quire/soak/tiny"
)

const pinRoute = "/cache/pin"

var floods = []flood{
	{name: "logprobs", clients: 8, prepare: logProbs},
	{name: "huge-bodies", clients: 300, prepare: bodiesOf(8_000_000)},
	{name: "large-bodies", clients: 200, prepare: bodiesOf(250_000)},
	{name: "huge-chat", clients: 2, prepare: hugeChat},
	{name: "huge-tokenize", clients: 2, prepare: hugeTokenize},
	{name: "samples", clients: 3, prepare: samplesBehindLongAnswer},
	{name: "endless", clients: 80, prepare: endlessChats, shifts: true},
	{name: "unread", clients: 100, prepare: unreadStreams},
	{name: "pins", clients: 16, prepare: pins},
	{name: "slow-bodies", clients: 300, prepare: slowBodies},
	{name: "slow-headers", clients: 1500, prepare: slowHeaders},
	{name: "dumps", clients: 32, prepare: dumps},
	{name: "schemas", clients: 32, prepare: schemas},
	{name: "stored", clients: 16, prepare: storedResponses},
	{name: "guesses", clients: 4, prepare: guesses},
	{name: "texts", clients: 48, prepare: texts, encodes: true},
}

// tokens returns random ids.
func (s *soak) tokens(random *rand.Rand, count int) []int {
	ids := make([]int, count)
	for i := range ids {
		ids[i] = random.IntN(s.vocabulary)
	}
	return ids
}

// words returns random text.
func words(random *rand.Rand, bytes int) string {
	const alphabet = tiny.Letters + "     "
	var text strings.Builder
	text.Grow(bytes)
	for range bytes {
		text.WriteByte(alphabet[random.IntN(len(alphabet))])
	}
	return text.String()
}

// sendAny returns the action that sends one of some requests.
func (f *flooder) sendAny(requests ...request) action {
	return func(ctx context.Context, _ int, random *rand.Rand) error {
		return f.send(ctx, requests[random.IntN(len(requests))])
	}
}

// logProbs sends tiny requests with replies of up to hundreds of megabytes.
func logProbs(f *flooder) action {
	return func(ctx context.Context, client int, random *rand.Rand) error {
		body := object{"echo": true, "n": 64, "ignore_eos": true, "stream": random.IntN(4) == 0}
		if client%2 == 0 {
			body["prompt"], body["logprobs"], body["max_tokens"] = f.tokens(random, 15), min(1024, f.vocabulary), 16
		} else {
			body["prompt"], body["logprobs"], body["max_tokens"] = f.tokens(random, 400), 20, 200
		}
		return f.send(ctx, f.post(completionRoute, body))
	}
}

func bodiesOf(bytes int) func(*flooder) action {
	return func(f *flooder) action {
		text := words(f.random, bytes)
		return f.sendAny(
			f.post(completionRoute, object{"prompt": text, "max_tokens": 1}),
			f.post(chatRoute, object{"messages": userSays(text), "max_tokens": 1}),
		)
	}
}

// hugeChat sends 8 MB as one message, or as many.
func hugeChat(f *flooder) action {
	var many []object
	for i := range 20_000 {
		many = append(many, object{"role": []string{"user", "assistant"}[i%2], "content": words(f.random, 365)})
	}
	return f.sendAny(
		f.post(chatRoute, object{"messages": userSays(words(f.random, 8_000_000)), "max_tokens": 1}),
		f.post(chatRoute, object{"messages": many, "max_tokens": 1}),
	)
}

// hugeTokenize sends 8 MB of words, of one letter, or of digits, which are a token each.
func hugeTokenize(f *flooder) action {
	const bytes = 8_000_000
	return f.sendAny(
		f.post("/tokenize", object{"prompt": words(f.random, bytes)}),
		f.post("/tokenize", object{"prompt": strings.Repeat("a", bytes)}),
		f.post("/tokenize", object{"messages": userSays(strings.Repeat("1", bytes))}),
	)
}

func samplesBehindLongAnswer(f *flooder) action {
	return func(ctx context.Context, client int, random *rand.Rand) error {
		body := object{"prompt": f.tokens(random, 8), "max_tokens": f.context - 8, "ignore_eos": true}
		if client > 0 {
			body["n"], body["max_tokens"] = 64, 256
		}
		return f.send(ctx, f.post(completionRoute, body))
	}
}

// endlessChats sends more chats than the server can run at once. Some start beyond the context, so that
// they are cut right away.
func endlessChats(f *flooder) action {
	return func(ctx context.Context, client int, random *rand.Rand) error {
		bytes := 20
		if client%40 == 0 {
			bytes = 3 * f.context
		}
		body := object{"messages": userSays(words(random, bytes)), "ignore_eos": true, "stream": client%4 != 1}
		return f.send(ctx, f.post(chatRoute, body))
	}
}

func pins(f *flooder) action {
	return func(ctx context.Context, _ int, random *rand.Rand) error {
		if random.IntN(20) == 0 {
			return f.send(ctx, f.post("/cache/unpin", object{"all": true}))
		}
		return f.send(ctx, f.post(pinRoute, object{"prompt": f.tokens(random, 1+random.IntN(f.context/8))}))
	}
}

// dumps requests every kind of cache dump, while a few clients fill it.
func dumps(f *flooder) action {
	look := f.sendAny(
		request{tenant: f.tenant, route: "/cache"}, request{tenant: f.tenant, route: "/cache?format=text"},
		request{tenant: f.tenant, route: "/cache/live"},
	)
	return func(ctx context.Context, client int, random *rand.Rand) error {
		if client >= 4 {
			return look(ctx, client, random)
		}
		prompts := make([][]int, 32)
		for i := range prompts {
			prompts[i] = f.tokens(random, f.context/32)
		}
		return f.send(ctx, f.post(completionRoute, object{"prompt": prompts, "max_tokens": 1}))
	}
}
