package httpsoak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// loadMetrics tell what a server holds for its clients.
var loadMetrics = []string{
	"quire_requests_running", "quire_queue_length", "quire_sequences", `quire_request_memory_bytes{stage="bodies"}`,
	`quire_request_memory_bytes{stage="parsing"}`, `quire_request_memory_bytes{stage="replies"}`, goroutines,
}

const goroutines = "go_goroutines"

// spareGoroutines allows for connections that are closing, and for reads of the cache folder that hang.
const spareGoroutines = 8

// awaitIdle waits until a server whose clients have all left holds no more than it did before they came.
func (c *client) awaitIdle(ctx context.Context, before map[string]float64) error {
	deadline := time.Now().Add(c.timeout)
	for {
		now, err := c.metrics(ctx)
		if err != nil {
			return err
		}
		leak := findLeak(before, now)
		if leak == nil || time.Now().After(deadline) {
			return leak
		}
		pause(ctx, 20*time.Millisecond)
	}
}

func findLeak(before, now map[string]float64) error {
	spare := map[string]float64{goroutines: spareGoroutines}
	for _, metric := range loadMetrics {
		value, reported := now[metric]
		if !reported {
			return fmt.Errorf("the server has no metric %s", metric)
		} else if value > before[metric]+spare[metric] {
			return fmt.Errorf("%s is %.0f after the floods, and was %.0f before", metric, value, before[metric])
		}
	}
	if streams := now["quire_cluster_streams"]; streams > 0 {
		return fmt.Errorf("%.0f streams to other nodes are open after the floods", streams)
	}
	for metric, value := range now { // Those of the models beside the server's own have a label.
		name, _, beside := strings.Cut(metric, "{task=")
		if beside && slices.Contains(loadMetrics, name) && value > 0 {
			return fmt.Errorf("%s is %.0f after the floods", metric, value)
		}
	}
	return nil
}

// describeLoad returns what the server holds now, to explain a fault.
func (c *client) describeLoad(ctx context.Context) string {
	now, err := c.metrics(ctx)
	if err != nil {
		return fmt.Sprint("no metrics: ", err)
	}
	var lines []string
	for _, metric := range append([]string{"quire_steps_total"}, loadMetrics...) { // Few steps mean slow ones.
		lines = append(lines, fmt.Sprintf("%s %.0f", metric, now[metric]))
	}
	return strings.Join(lines, "\n")
}
