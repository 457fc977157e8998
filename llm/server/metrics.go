package server

import (
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/quire/quire/llm"
)

// metrics have a registry of their own, so that a program can mount several servers.
type metrics struct {
	handler                          http.Handler
	requests                         *prometheus.CounterVec
	queue, firstToken, betweenTokens prometheus.Histogram
}

func newMetrics(model *llm.Model) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(modelCollector{model}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	seconds := func(name, help string) prometheus.Histogram {
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "quire_" + name + "_seconds", Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 19),
		})
	}
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: promauto.With(registry).NewCounterVec(
			prometheus.CounterOpts{Name: "quire_http_requests_total", Help: "Requests that have ended."}, []string{"route", "status"}),
		queue:         seconds("queue_time", "From a prompt's arrival until it starts."),
		firstToken:    seconds("time_to_first_token", "From a prompt's arrival to its first token."),
		betweenTokens: seconds("time_between_tokens", "From one token of an answer to the next."),
	}
}

func (m *metrics) serve(x *exchange) error {
	m.handler.ServeHTTP(x, x.request)
	return nil
}

// modelCollector reads the cache's and the engine's own figures at each scrape.
type modelCollector struct{ model *llm.Model }

// Describe implements prometheus.Collector. Saying nothing leaves the metrics unchecked.
func (modelCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c modelCollector) Collect(out chan<- prometheus.Metric) {
	report := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("quire_"+name, help, nil, labels), kind, float64(value))
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

	engine := c.model.Counters()
	report(gauge, "requests_running", "Requests that are being computed.", engine.Running, nil)
	report(gauge, "queue_length", "Requests that wait to start.", engine.Waiting, nil)
	report(counter, "steps_total", "Passes of a batch through the model.", engine.Steps, nil)
	report(counter, "computed_tokens_total", "Tokens taken through the model.", engine.ComputedTokens, nil)
	report(counter, "generated_tokens_total", "Tokens in answers.", engine.GeneratedTokens, nil)
	report(counter, "draft_tokens_total", "Tokens drafted by speculation.", engine.DraftedTokens, nil)
	report(counter, "draft_tokens_accepted_total", "Drafted tokens that were right.", engine.AcceptedTokens, nil)
	report(counter, "preemptions_total", "Times that a running request made way for older ones.", engine.Preemptions, nil)

	stats, err := c.model.Stats(context.Background())
	if err != nil { // The model is closed.
		return
	}
	report(gauge, "cache_budget_bytes", "The cache's budget.", stats.Budget, nil)
	report(gauge, "cache_free_bytes", "What is free of it.", stats.Free, nil)
	report(gauge, "sequences", "Sequences in the cache.", int64(stats.Sequences), nil)
	report(counter, "prompt_tokens_total", "Tokens in prompts.", stats.PromptTokens, nil)
	report(counter, "cached_tokens_total", "Tokens of prompts that were found in the cache.", stats.ReusedTokens, nil)
	report(counter, "sparse_tokens_total", "Tokens that were prefilled sparsely.", stats.SparseTokens, nil)
	for g, group := range stats.Groups {
		labels := prometheus.Labels{"group": strconv.Itoa(g), "kind": group.Name}
		report(gauge, "cache_shared_blocks", "Held blocks that have several holders.", int64(group.Shared), labels)
		report(counter, "cache_hits_total", "Blocks reused from the prefix cache.", group.Hits, labels)
		report(counter, "cache_evictions_total", "Blocks evicted from the prefix cache.", group.Evictions, labels)
		report(counter, "cache_lost_blocks_total", "Blocks that an eviction policy took from running sequences.", group.Lost, labels)
		for state, blocks := range map[string]int{"held": group.Held, "cached": group.Evictable} {
			labels["state"] = state
			report(gauge, "cache_blocks", "Blocks that sequences or pins hold, or that are only cached.", int64(blocks), labels)
			report(gauge, "cache_bytes", "Their bytes.", int64(blocks)*int64(group.BlockBytes), labels)
		}
	}
}
