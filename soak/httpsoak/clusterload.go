package httpsoak

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const (
	// distinctRequests is how many there are. Each comes several times, through any node.
	distinctRequests = 300
	systemPrompts    = 4
)

// load sends requests through random nodes, one after another, for as long as loading lasts.
func (c *clusterSoak) load(ctx, loading context.Context, random *rand.Rand) error {
	for loading.Err() == nil {
		number, n := random.IntN(distinctRequests), c.nodes[random.IntN(len(c.nodes))]
		r := c.request(number)
		want, err := c.rightAnswer(ctx, number, r)
		if err != nil {
			return fmt.Errorf("the single server: %w", err)
		}
		entry := n.current()
		if entry == nil || n.frozen.Load() {
			continue
		}
		reply, err := entry.expect(ctx, r, http.StatusOK)
		if err == nil {
			err = compareAnswers(want, essenceOf(reply))
		}
		switch {
		case err == nil:
			c.events.add("answers were a single server's")
		case n.current() != entry:
			c.events.add("requests ended with the node that had their client")
		default:
			return fmt.Errorf("request %d to %s through %s: %w", number, r.route, n.name, err)
		}
	}
	return nil
}

func (c *clusterSoak) rightAnswer(ctx context.Context, number int, r request) ([]string, error) {
	if known, found := c.answers.Load(number); found {
		return known.([]string), nil
	}
	reply, err := c.single.expect(ctx, r, http.StatusOK)
	answer := essenceOf(reply)
	if err == nil {
		c.answers.Store(number, answer)
	}
	return answer, err
}

// request returns one of the requests. Most are streamed and sampled, and all share a system prompt with others.
func (c *clusterSoak) request(number int) request {
	random := rand.New(rand.NewPCG(c.Seed, uint64(number)<<8))
	system := words(rand.New(rand.NewPCG(c.Seed, uint64(random.IntN(systemPrompts)))), min(c.context/4, 1400))
	question := words(random, 1+random.IntN(min(c.context/8, 700)))
	chat := []object{{"role": "system", "content": system}, {"role": "user", "content": question}}
	body := object{
		"model": modelName, "stream": random.IntN(6) > 0, "seed": number, "temperature": 1,
		"max_tokens": 1 + random.IntN(400), "ignore_eos": true, "messages": chat,
	}
	route := chatRoute
	switch number % 7 {
	case 0:
		body["n"], body["frequency_penalty"] = 3, 0.5
	case 1:
		body["logprobs"], body["top_logprobs"], body["stop"] = true, 2, "aaaz"
	case 2:
		body["guided_regex"] = "([a-f]{1,6} ){100}end"
	case 3:
		parameters := object{"type": "object", "properties": object{"text": object{"type": "string"}}}
		body["tools"] = []object{{"type": "function", "function": object{"name": "note", "parameters": parameters}}}
		body["tool_choice"] = "required"
	case 4:
		route, body["prompt"], body["logprobs"] = completionRoute, []string{system, system + question}, 1
		delete(body, "messages")
	case 5:
		route, body["messages"] = messageRoute, userSays(question)
		body["system"] = []object{{"type": "text", "text": system, "cache_control": object{"type": "ephemeral"}}}
	case 6:
		route, body["input"] = responseRoute, chat
		delete(body, "messages")
	}
	return post(tenants[random.IntN(2)], route, body)
}

var (
	// incidental matches what two servers need not agree on: ids, times and what was cached. The usage of a stream
	// goes too, as it is on whichever choice ends last.
	incidental = regexp.MustCompile(`(cmpl-|resp_|msg_)[A-Z2-7]{20,}|,"usage":\{"prompt_tokens[^}]*\}\}|` +
		`"(created|created_at|completed_at|cached_tokens|input_tokens|\w+_input_tokens)":\d+`)
	choiceIndex = regexp.MustCompile(`"choices":\[\{"index":\d+`)
)

// essenceOf returns a reply's events without what is incidental, those of each choice together.
func essenceOf(reply []byte) []string {
	byChoice := map[string][]string{}
	for event := range strings.SplitSeq(incidental.ReplaceAllString(string(reply), ""), "\n\n") {
		choice := choiceIndex.FindString(event)
		byChoice[choice] = append(byChoice[choice], event)
	}
	var events []string
	for _, choice := range slices.Sorted(maps.Keys(byChoice)) {
		events = append(events, byChoice[choice]...)
	}
	return events
}

func compareAnswers(want, got []string) error {
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			from := max(commonPrefix(got[i], want[i])-100, 0)
			return fmt.Errorf("event %d differs from a single server's:\n%.300s\n%.300s",
				i, got[i][from:], want[i][from:])
		}
	}
	if len(want) != len(got) {
		return fmt.Errorf("the reply has %d events, and a single server's %d", len(got), len(want))
	}
	return nil
}

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
