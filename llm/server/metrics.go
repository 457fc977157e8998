package server

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/quire/quire/llm"
)

// maxScrapes bounds the memory of concurrent scrapes, each of which may compress its reply.
const maxScrapes = 8

// metrics have a registry of their own, so that a program can mount several servers.
type metrics struct {
	handler                          http.Handler
	requests, texts                  *prometheus.CounterVec
	queue, firstToken, betweenTokens prometheus.Histogram
	tokens                           sync.Map // a *tokenCounts for each tenant
}

// tokenCounts sums the usage of a tenant's replies.
type tokenCounts struct{ prompt, cached, generated atomic.Int64 }

func (m *metrics) tokensOf(tenant string) *tokenCounts {
	counts, _ := m.tokens.LoadOrStore(tenant, &tokenCounts{})
	return counts.(*tokenCounts)
}

// counters returns the engine's counters as a tenant with some sequences may see them.
func (c *tokenCounts) counters(sequences int) llm.Counters {
	generated, cached := c.generated.Load(), c.cached.Load()
	return llm.Counters{
		GeneratedTokens: generated, ComputedTokens: c.prompt.Load() - cached + generated, Running: int64(sequences),
	}
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		modelCollector{s},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	seconds := func(name, help string) prometheus.Histogram {
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "quire_" + name + "_seconds", Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 2, 19),
		})
	}
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		requests: promauto.With(registry).NewCounterVec(
			prometheus.CounterOpts{Name: "quire_http_requests_total", Help: "Requests that have ended."},
			[]string{"route", "status"}),
		texts: promauto.With(registry).NewCounterVec(
			prometheus.CounterOpts{Name: "quire_texts_total", Help: "Texts that have been embedded or reranked."},
			[]string{"task"}),
		queue:         seconds("queue_time", "From a prompt's arrival until it starts."),
		firstToken:    seconds("time_to_first_token", "From a prompt's arrival to its first token."),
		betweenTokens: seconds("time_between_tokens", "From one token of an answer to the next."),
	}
}

// serve gives an admin all metrics. A tenant gets only its own tokens, as the rest would reveal others' activity.
func (m *metrics) serve(x *exchange) error {
	if x.caller.Admin {
		m.handler.ServeHTTP(x, x.request)
		return nil
	}
	own := m.tokensOf(x.caller.Tenant)
	registry := prometheus.NewRegistry()
	for name, count := range map[string]*atomic.Int64{
		"prompt": &own.prompt, "cached": &own.cached, "generated": &own.generated,
	} {
		options := prometheus.CounterOpts{
			Name: "quire_" + name + "_tokens_total",
			Help: "This tenant's " + name + " tokens.",
		}
		promauto.With(registry).NewCounter(options).Add(float64(count.Load()))
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(x, x.request)
	return nil
}

// modelCollector reads the cache's, the engine's and the server's own figures at each scrape.
type modelCollector struct{ *Server }

// Describe implements prometheus.Collector. Sending nothing makes it an unchecked collector.
func (modelCollector) Describe(chan<- *prometheus.Desc) {}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

// reporter sends one figure.
type reporter func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels)

// reporterTo returns a reporter that gives every figure some labels more.
func reporterTo(out chan<- prometheus.Metric, common prometheus.Labels) reporter {
	return func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		all := prometheus.Labels{}
		maps.Copy(all, common)
		maps.Copy(all, labels)
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("quire_"+name, help, nil, all), kind, float64(value))
	}
}

// Collect implements prometheus.Collector. The figures of a model beside the server's own have its task as a label.
func (c modelCollector) Collect(out chan<- prometheus.Metric) {
	c.reportServer(reporterTo(out, nil))
	reportModel(reporterTo(out, nil), c.own)
	c.reportToRouters(out)
	for _, m := range c.models[1:] {
		reportModel(reporterTo(out, prometheus.Labels{"task": string(m.Task())}), m.Model)
	}
}

// reportToRouters sends the gauges that llm-d and Kubernetes' inference gateway read, under vLLM's names.
func (c modelCollector) reportToRouters(out chan<- prometheus.Metric) {
	send := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("vllm:"+name, help, nil, labels), gauge, value)
	}
	labels := prometheus.Labels{"model_name": strings.ToValidUTF8(c.models[0].card.Name, "?")}
	engine := c.own.Counters()
	send("num_requests_running", "Requests that are being computed.", float64(engine.Running), labels)
	send("num_requests_waiting", "Requests that wait, to start or for their turn.", float64(engine.Waiting), labels)
	stats, err := c.own.Stats(context.Background())
	if err != nil { // The model is closed.
		return
	}
	send("kv_cache_usage_perc", "The share of the cache that sequences and pins hold, from 0 to 1.",
		float64(stats.Held)/float64(stats.Budget), labels)
	blockSize := c.own.Config().BlockSize
	send("cache_config_info", "The size of the cache, in its labels.", 1, prometheus.Labels{
		"block_size":     strconv.Itoa(blockSize),
		"num_gpu_blocks": strconv.FormatInt(stats.Budget/c.own.CacheBytes(blockSize), 10),
	})
}

func (c modelCollector) reportServer(report reporter) {
	var prompt, cached int64
	for _, counts := range c.metrics.tokens.Range {
		cached += counts.(*tokenCounts).cached.Load()
		prompt += counts.(*tokenCounts).prompt.Load()
	}
	report(counter, "prompt_tokens_total", "Tokens in prompts, and in texts to embed or rerank.", prompt, nil)
	report(counter, "cached_tokens_total", "Those of them that were found in the cache.", cached, nil)
	report(counter, "log_lines_dropped_total", "Lines that the log did not take in time.", c.log.Dropped(), nil)
	for _, stage := range []*stage{c.budget.bodies, c.budget.parsing, c.budget.replies} {
		report(gauge, "request_memory_bytes", "Memory set aside for requests.",
			stage.usedBytes(), prometheus.Labels{"stage": stage.name})
	}

	stored := map[string]int64{"responses": c.responses.usedBytes(), "scores": c.scorer.recent.usedBytes()}
	for kind, bytes := range stored {
		report(gauge, "stored_bytes", "Memory that is kept between requests.", bytes, prometheus.Labels{"kind": kind})
	}

	for _, m := range c.cluster.Metrics() {
		kind := gauge
		if strings.HasSuffix(m.Name, "_total") {
			kind = counter
		}
		report(kind, "cluster_"+m.Name, m.Help, m.Value, nil)
	}

	folder := c.own.FolderStats()
	report(gauge, "folder_bytes", "The size of the cache folder.", folder.Bytes, nil)
	report(counter, "folder_hit_tokens_total", "Tokens read back from the cache folder.", folder.HitTokens, nil)
	report(counter, "folder_saved_bytes_total", "Bytes saved to the cache folder.", folder.SavedBytes, nil)
	for operation, failures := range map[string]int64{"read": folder.ReadFailures, "write": folder.WriteFailures} {
		report(counter, "folder_failures_total", "Failures of the cache folder.",
			failures, prometheus.Labels{"operation": operation})
	}
}

func reportModel(report reporter, model *llm.Model) {
	engine := model.Counters()
	report(gauge, "requests_running", "Requests that are being computed.", engine.Running, nil)
	report(gauge, "queue_length", "Requests that wait, to start or for their turn.", engine.Waiting, nil)
	report(counter, "steps_total", "Passes of a batch through the model.", engine.Steps, nil)
	report(counter, "computed_tokens_total", "Tokens taken through the model.", engine.ComputedTokens, nil)
	report(counter, "generated_tokens_total", "Tokens in answers.", engine.GeneratedTokens, nil)
	report(counter, "draft_tokens_total", "Tokens drafted by speculation.", engine.DraftedTokens, nil)
	report(counter, "draft_tokens_accepted_total", "Drafted tokens that were right.", engine.AcceptedTokens, nil)
	report(counter, "preemptions_total", "Times that a running request gave up its memory to others.",
		engine.Preemptions, nil)
	report(counter, "pins_released_total", "Pins that gave way to a request.", engine.ReleasedPins, nil)

	stats, err := model.Stats(context.Background())
	if err != nil { // The model is closed.
		return
	}
	report(gauge, "cache_budget_bytes", "The cache's budget.", stats.Budget, nil)
	report(gauge, "cache_free_bytes", "What is free of it.", stats.Free, nil)
	report(gauge, "sequences", "Sequences in the cache.", int64(stats.Sequences), nil)
	report(counter, "sparse_tokens_total", "Tokens that were prefilled sparsely.", stats.SparseTokens, nil)
	for g, group := range stats.Groups {
		labels := prometheus.Labels{"group": strconv.Itoa(g), "kind": group.Name}
		report(gauge, "cache_shared_blocks", "Held blocks that have several holders.", int64(group.Shared), labels)
		report(counter, "cache_hits_total", "Blocks reused from the prefix cache.", group.Hits, labels)
		report(counter, "cache_evictions_total", "Blocks evicted from the prefix cache.", group.Evictions, labels)
		report(counter, "cache_lost_blocks_total", "Blocks that an eviction policy took from running sequences.",
			group.Lost, labels)
		for state, blocks := range map[string]int{"held": group.Held, "cached": group.Evictable} {
			labels["state"] = state
			report(gauge, "cache_blocks", "Blocks that sequences or pins hold, or that are only cached.",
				int64(blocks), labels)
			report(gauge, "cache_bytes", "Their bytes.", int64(blocks)*int64(group.BlockBytes), labels)
		}
	}
}
