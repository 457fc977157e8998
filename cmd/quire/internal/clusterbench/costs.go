package clusterbench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/soak/child"
)

// The cluster has two nodes with the model, and a hub that serves it under another name and so only forwards.

// CostOptions say what to measure with.
type CostOptions struct {
	Executable, Model string
	Repeats           int
}

// Cost is one figure, beside the one that it is judged by.
type Cost struct {
	Name   string  `json:"name"`
	Unit   string  `json:"unit"`
	Value  float64 `json:"value"`
	Beside string  `json:"beside"`
	Other  float64 `json:"other"`
}

func (c Cost) String() string {
	return fmt.Sprintf("%-52s %9.2f %-8s (%s: %.2f)", c.Name, c.Value, c.Unit, c.Beside, c.Other)
}

type costs struct {
	*fleet
	CostOptions
	report     func(Cost) error
	vocabulary int32
	context    int

	alone, front *child.Server
	nodes        map[string]*child.Server
}

// Costs measures what routing adds, how long a stream pauses when its node fails, and how fast blocks move.
func Costs(ctx context.Context, options CostOptions, report func(Cost) error) error {
	in, err := llm.Inspect(ctx, llm.Config{Model: options.Model})
	if err != nil {
		return err
	}
	return withFleet(options.Executable, func(f *fleet) (err error) {
		c := &costs{
			fleet: f, CostOptions: options, report: report, vocabulary: int32(in.Vocabulary), context: in.Context,
			nodes: map[string]*child.Server{},
		}
		f.flags = []string{"--model=" + options.Model}
		c.alone, err = f.start(ctx)
		if err != nil {
			return err
		}
		c.front, err = f.join(ctx, "hub", "--name=another")
		for _, step := range []func(context.Context) error{c.startNodes, c.latencies, c.transfer, c.pauses} {
			if err == nil {
				err = step(ctx)
			}
		}
		return err
	})
}

// startNodes starts those of the two nodes that are not running.
func (c *costs) startNodes(ctx context.Context) (err error) {
	for _, name := range []string{"a", "b"} {
		if c.nodes[name] == nil && err == nil {
			c.nodes[name], err = c.join(ctx, name)
		}
	}
	return err
}

// other returns the node that does not have some name.
func (c *costs) other(name string) *child.Server {
	if name == "a" {
		return c.nodes["b"]
	}
	return c.nodes["a"]
}

// newPrompt returns random tokens: as many as are wanted, or half the context.
func (c *costs) newPrompt(tokens int) (prompt []int32) {
	for range min(tokens, c.context/2) {
		prompt = append(prompt, rand.Int32N(c.vocabulary))
	}
	return prompt
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// latencies asks for one cached prompt in turn on every path, so that all meet the same noise.
func (c *costs) latencies(ctx context.Context) error {
	const answerTokens, roundsPerRepeat = 16, 20
	prompt := c.newPrompt(512)
	first, err := c.complete(ctx, c.front, prompt, 1, nil)
	if err != nil {
		return err
	}
	paths := []struct {
		name              string
		entry             *child.Server
		first, betweenTwo []float64
	}{
		{entry: c.alone},
		{name: "on the node that has the prompt", entry: c.nodes[first.node]},
		{name: "through another node", entry: c.other(first.node)},
		{name: "through a node without the model", entry: c.front},
	}
	for round := range roundsPerRepeat * c.Repeats {
		for _, i := range rand.Perm(len(paths)) {
			p := &paths[i]
			a, err := c.complete(ctx, p.entry, prompt, answerTokens, nil)
			if err != nil {
				return fmt.Errorf("round %d: %w", round, err)
			}
			p.first = append(p.first, milliseconds(a.arrivals[0]))
			p.betweenTwo = append(p.betweenTwo, milliseconds(a.arrivals[answerTokens-1]-a.arrivals[0])/(answerTokens-1))
		}
	}
	const beside = "a server alone"
	for _, p := range paths[1:] {
		err = cmp.Or(err,
			c.report(Cost{"first token " + p.name, "ms", median(p.first), beside, median(paths[0].first)}),
			c.report(Cost{"between tokens " + p.name, "ms", median(p.betweenTwo), beside, median(paths[0].betweenTwo)}))
	}
	return err
}

// transfer has a node compute a long prompt and then leave, so that the other pulls it.
func (c *costs) transfer(ctx context.Context) error {
	prompt := c.newPrompt(4096)
	a, err := c.complete(ctx, c.front, prompt, 1, nil)
	if err != nil {
		return err
	}
	heir := c.other(a.node)
	if err := c.nodes[a.node].Signal(syscall.SIGTERM); err != nil {
		return err
	}
	<-c.nodes[a.node].Exited()
	delete(c.nodes, a.node)

	response, err := c.exchange(ctx, heir, "/cluster", nil)
	if err != nil {
		return err
	}
	var status cluster.Status
	if err := errors.Join(json.NewDecoder(response.Body).Decode(&status), response.Body.Close()); err != nil {
		return err
	}
	pulled := slices.MaxFunc(status.Nodes, func(x, y cluster.NodeStatus) int {
		return cmp.Compare(x.PulledBytes, y.PulledBytes)
	})
	if pulled.PulledBytes == 0 {
		return errors.New("the node that left has handed no blocks over")
	}
	return c.report(Cost{
		fmt.Sprintf("pulling blocks, at %.0f MB/s", float64(pulled.PulledBytes)/pulled.PullSeconds/1e6), "tokens/s",
		float64(pulled.Models[0].PulledTokens) / pulled.PullSeconds,
		"computing them", float64(len(prompt)) / a.arrivals[0].Seconds(),
	})
}

// pauses reports the longest wait between two tokens of any stream whose node has failed.
func (c *costs) pauses(ctx context.Context) error {
	for _, fault := range []struct {
		name string
		play func(*child.Server) error
	}{
		{"killed", func(s *child.Server) error { return s.Signal(os.Kill) }},
		{"frozen", (*child.Server).Freeze},
		{"leaving", func(s *child.Server) error { return s.Signal(syscall.SIGTERM) }},
	} {
		var pauses, prefills []float64
		for range c.Repeats {
			pause, prefill, err := c.pause(ctx, fault.play)
			if err != nil {
				return err
			}
			pauses, prefills = append(pauses, pause), append(prefills, prefill)
		}
		name := "longest pause of a stream whose node is " + fault.name
		if err := c.report(Cost{name, "ms", slices.Max(pauses), "its prefill", median(prefills)}); err != nil {
			return err
		}
	}
	return nil
}

func (c *costs) pause(ctx context.Context, fault func(*child.Server) error) (pause, prefill float64, err error) {
	const before = 8 // tokens
	if err := c.startNodes(ctx); err != nil {
		return 0, 0, err
	}
	var faultErr error
	prompt := c.newPrompt(128)
	a, err := c.complete(ctx, c.front, prompt, min(200, c.context-len(prompt)), func(a *answer) {
		if len(a.arrivals) == before {
			faultErr = fault(c.nodes[a.node])
		}
	})
	if err := cmp.Or(faultErr, err); err != nil {
		return 0, 0, err
	}
	c.nodes[a.node].Close()
	delete(c.nodes, a.node)
	for i := 1; i < len(a.arrivals); i++ {
		pause = max(pause, milliseconds(a.arrivals[i]-a.arrivals[i-1]))
	}
	return pause, milliseconds(a.arrivals[0]), nil
}
