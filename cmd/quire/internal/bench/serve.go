package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// ServeOptions describe a server, and the loads to put on it.
type ServeOptions struct {
	URL, APIKey, Model string

	Clients, Turns            int
	SystemWords, MessageWords int
	MaxTokens                 int
}

// Load is a server's results under one load.
type Load struct {
	Name            string  `json:"name"`
	Requests        int     `json:"requests"`
	Seconds         float64 `json:"seconds"`
	PromptTokens    int     `json:"prompt_tokens"`
	CachedTokens    int     `json:"cached_tokens"`
	Tokens          int     `json:"completion_tokens"`
	TokensPerSecond float64 `json:"tokens_per_second"`

	FirstToken      Percentiles `json:"first_token_ms"`
	LaterFirstToken Percentiles `json:"later_first_token_ms"` // without each client's first request
	BetweenTokens   Percentiles `json:"between_tokens_ms"`
	Latency         Percentiles `json:"latency_ms"`
}

// Percentiles are in milliseconds, by nearest rank.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

func percentiles(times []time.Duration) Percentiles {
	if len(times) == 0 {
		return Percentiles{}
	}
	slices.Sort(times)
	at := func(percent int) float64 {
		return 1e3 * times[int(math.Ceil(float64(percent*len(times))/100))-1].Seconds()
	}
	return Percentiles{at(50), at(90), at(99)}
}

func (l Load) String() string {
	text := fmt.Sprintf("%s: %d requests in %.1f s, %d tokens at %.1f a second; %d of %d prompt tokens cached\n",
		l.Name, l.Requests, l.Seconds, l.Tokens, l.TokensPerSecond, l.CachedTokens, l.PromptTokens)
	text += fmt.Sprintf("%-22s %9s %9s %9s\n", "  ms", "p50", "p90", "p99")
	names := []string{"first token", "  on later turns", "between tokens", "whole request"}
	for i, p := range []Percentiles{l.FirstToken, l.LaterFirstToken, l.BetweenTokens, l.Latency} {
		text += fmt.Sprintf("  %-20s %9.1f %9.1f %9.1f\n", names[i], p.P50, p.P90, p.P99)
	}
	return text
}

// Serve drives a chat server with two loads, and reports each as it ends. In the first load all
// requests share a system prompt; in the second each client holds its own conversation. Every run
// uses new texts, so it cannot hit an earlier run's prefix cache.
func Serve(ctx context.Context, options ServeOptions, report func(Load) error) error {
	c, err := connect(ctx, options)
	if err != nil {
		return err
	}
	defer c.http.CloseIdleConnections()
	system := []message{{"system", words(options.SystemWords)}}
	for _, load := range []struct {
		name string
		// past returns what precedes a client's next message, given its last request and answer.
		past func(last []message) []message
	}{
		{"shared system prompt", func([]message) []message { return system }},
		{"multi-turn", func(last []message) []message { return last }},
	} {
		result, err := c.drive(ctx, load.past)
		result.Name = load.name
		if err == nil {
			err = report(result)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", load.name, err)
		}
	}
	return nil
}

func (c *client) drive(ctx context.Context, past func([]message) []message) (Load, error) {
	turns := make([][]turn, c.Clients)
	started := time.Now()
	clients, ctx := errgroup.WithContext(ctx)
	for i := range turns {
		clients.Go(func() error {
			var last []message
			for range c.Turns {
				last = append(slices.Clone(past(last)), message{"user", words(c.MessageWords)})
				t, err := c.chat(ctx, last)
				if err != nil {
					return err
				}
				turns[i] = append(turns[i], t)
				last = append(last, message{"assistant", t.text})
			}
			return nil
		})
	}
	if err := clients.Wait(); err != nil {
		return Load{}, err
	}
	return summarize(turns, time.Since(started)), nil
}

func summarize(clients [][]turn, took time.Duration) Load {
	load := Load{Seconds: took.Seconds()}
	var first, later, between, whole []time.Duration
	for _, turns := range clients {
		for i, t := range turns {
			load.Requests++
			load.Tokens += t.usage.Completion
			load.PromptTokens += t.usage.Prompt
			load.CachedTokens += t.usage.Details.Cached
			first = append(first, t.arrivals[0])
			whole = append(whole, t.took)
			if i > 0 {
				later = append(later, t.arrivals[0])
			}
			for j, arrival := range t.arrivals[1:] {
				between = append(between, arrival-t.arrivals[j])
			}
		}
	}
	load.TokensPerSecond = float64(load.Tokens) / load.Seconds
	load.FirstToken = percentiles(first)
	load.LaterFirstToken = percentiles(later)
	load.BetweenTokens = percentiles(between)
	load.Latency = percentiles(whole)
	return load
}

// commonWords are one token each in the usual vocabularies.
var commonWords = strings.Fields(`time year people way day man thing woman life child world school
	state family student group country problem hand part place case week company system program
	question work number night point home water room mother area`)

func words(n int) string {
	picked := make([]string, n)
	for i := range picked {
		picked[i] = commonWords[rand.IntN(len(commonWords))]
	}
	return strings.Join(picked, " ")
}
