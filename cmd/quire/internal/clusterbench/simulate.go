package clusterbench

import (
	"cmp"
	"container/heap"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quire/quire/internal/routing"
)

// The simulation chooses nodes with package routing, as real ones do, and stands in for the rest. A node prefills
// one prompt after another, after any pull, and decodes beside that. Its cache drops the least recently used
// blocks, tails first. Messages take no time.

const (
	// nodesPerCopy nodes of slowestNode tokens a second are about 40% busy with Mooncake's conversations.
	nodesPerCopy = 64
	slowestNode  = 1000
	// Against prefill, a pull is pullSpeedup times as fast, and an answer decodeSlowdown times as slow.
	pullSpeedup    = 8
	decodeSlowdown = 20
	pullLatency    = 0.005
)

type simulation struct {
	router string
	speed  float64
	nodes  []*simulated
	// holders stands for NATS's table of subscriptions.
	holders map[routing.Key][]*simulated
	random  *rand.Rand
	events  events

	tally
	firstTokens []float64
}

type simulated struct {
	index  int
	name   string
	cache  *simplelru.LRU[routing.Key, bool] // whether each is advertised
	load   routing.Load
	freeAt float64 // when its prefills end
}

func simulate(ctx context.Context, trace []Request, options TraceOptions, r *Replayed) error {
	copies := cmp.Or(options.Copies, (r.Nodes+nodesPerCopy-1)/nodesPerCopy)
	s := &simulation{
		router: r.Router, speed: slowestNode * max(float64(nodesPerCopy*copies)/float64(r.Nodes), 1),
		holders: map[routing.Key][]*simulated{}, random: rand.New(rand.NewPCG(1, 2)),
		tally: tally{computed: make([]int, r.Nodes)},
	}
	for i := range r.Nodes {
		s.nodes = append(s.nodes, s.newNode(i, max(options.CacheTokens/traceBlock, 1)))
	}
	for i := 0; i < len(trace) && ctx.Err() == nil; i++ {
		now := trace[i].Milliseconds / 1000
		for len(s.events) > 0 && s.events[0].at <= now {
			heap.Pop(&s.events).(event).do()
		}
		for nth := range copies {
			s.serve(jobOf(&trace[i], nth), now)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.fill(r)
	slices.Sort(s.firstTokens)
	r.FirstToken = s.firstTokens[len(s.firstTokens)*9/10]
	return nil
}

func (s *simulation) newNode(index, blocks int) *simulated {
	n := &simulated{index: index, name: strconv.Itoa(index)}
	n.cache, _ = simplelru.NewLRU(blocks, func(key routing.Key, advertised bool) { // The size is valid.
		if !advertised {
			return
		}
		s.holders[key] = slices.DeleteFunc(s.holders[key], func(holder *simulated) bool { return holder == n })
		if len(s.holders[key]) == 0 {
			delete(s.holders, key)
		}
	})
	return n
}

// jobOf returns the job for a request of some copy of the trace. Copies share only first blocks, as the users of one
// service share its system prompt.
func jobOf(r *Request, nth int) *routing.Job {
	job := &routing.Job{Stride: traceBlock, Prompt: r.Input, Answer: r.Output}
	for i, id := range r.IDs {
		job.Keys = append(job.Keys, routing.Key(id)|routing.Key(min(i, 1)*nth)<<32)
	}
	return job
}

func (s *simulation) serve(job *routing.Job, now float64) {
	o := routing.Rank(job, s.bids(job, now))[0]
	index, _ := strconv.Atoi(o.Node) // It is one of the names.
	n := s.nodes[index]
	prompt, answers := job.Work(o.Reused)
	n.load.Add(prompt+answers, clock(now))

	ready := now
	if o.Source != "" {
		ready += o.PullLatency + float64(o.Reused-o.Held)*o.PullPerToken
	}
	n.freeAt = max(n.freeAt, ready) + float64(prompt)/s.speed
	s.hold(n, job.Keys[:o.Held/traceBlock])
	heap.Push(&s.events, event{n.freeAt, func() {
		n.load.Done(prompt)
		s.hold(n, job.Keys)
	}})
	heap.Push(&s.events, event{n.freeAt + float64(job.Answer)*decodeSlowdown/s.speed, func() { n.load.Done(answers) }})

	s.requests++
	s.prompt += job.Prompt
	s.reused += o.Reused
	s.pulled += o.Reused - o.Held
	s.computed[n.index] += int(prompt) + job.Answer
	s.firstTokens = append(s.firstTokens, n.freeAt-now)
}

func clock(seconds float64) time.Time { return time.Unix(0, int64(seconds*float64(time.Second))) }

// hold enters a prefix into a node's cache, or renews it.
func (s *simulation) hold(n *simulated, keys []routing.Key) {
	for i, key := range slices.Backward(keys) {
		advertised := routing.Advertised(i + 1)
		if advertised && !n.cache.Contains(key) {
			s.holders[key] = append(s.holders[key], n)
		}
		n.cache.Add(key, advertised)
	}
}

// bids returns those of the nodes that the router chooses among.
func (s *simulation) bids(job *routing.Job, now float64) (bids []routing.Bid) {
	for _, n := range s.bidders(job, now) {
		b := n.load.Bid(s.speed, clock(now))
		b.Node, b.Held = n.name, job.Held(n.cache.Contains)
		b.PullLatency, b.PullPerToken = pullLatency, b.PerToken/pullSpeedup
		bids = append(bids, b)
	}
	return bids
}

func (s *simulation) bidders(job *routing.Job, now float64) []*simulated {
	entry := s.nodes[s.requests%len(s.nodes)]
	switch s.router {
	case allKnowing:
		return s.promising(job, now)
	case hashing:
		return []*simulated{s.nodes[hashed(job.Keys, len(s.nodes))]}
	case roundRobin:
		return []*simulated{entry}
	}
	groups := slices.Repeat([][]*simulated{s.nodes}, routing.RandomBidders)
	for _, key := range job.Asked() {
		groups = append(groups, s.holders[key])
	}
	s.messages += 2 * len(groups)
	asked := []*simulated{entry}
	for _, group := range groups {
		if n := s.pick(group, entry); n != nil && !slices.Contains(asked, n) {
			asked = append(asked, n)
		}
	}
	return asked
}

// promising returns the nodes that could win if all were to bid: those that hold more than the first
// block, and the least loaded of the others.
func (s *simulation) promising(job *routing.Job, now float64) (nodes []*simulated) {
	const leastLoaded = 8
	type loaded struct {
		*simulated
		wait, recent float64
	}
	lighter := func(a, b loaded) int { return cmp.Or(cmp.Compare(a.wait, b.wait), cmp.Compare(a.recent, b.recent)) }
	var lightest []loaded
	for _, n := range s.nodes {
		b := n.load.Bid(s.speed, clock(now))
		l := loaded{n, b.Wait, b.Recent}
		if len(lightest) < leastLoaded || lighter(l, lightest[leastLoaded-1]) < 0 {
			at, _ := slices.BinarySearchFunc(lightest, l, lighter)
			lightest = slices.Insert(lightest, at, l)[:min(len(lightest)+1, leastLoaded)]
		}
	}
	for _, l := range lightest {
		nodes = append(nodes, l.simulated)
	}
	if first := s.holders[job.Keys[0]]; len(first) > 0 {
		nodes = append(nodes, first[0]) // The others can pull from it.
	}
	if len(job.Keys) > 1 {
		nodes = append(nodes, s.holders[job.Keys[1]]...)
	}
	return nodes
}

// pick returns a random member of a queue group or nil. It is the sender only if there is no other.
func (s *simulation) pick(group []*simulated, sender *simulated) *simulated {
	if len(group) == 0 {
		return nil
	}
	i := s.random.IntN(len(group))
	if group[i] == sender {
		i = (i + 1) % len(group)
	}
	return group[i]
}

type event struct {
	at float64
	do func()
}

// events is a heap, with the earliest first.
type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
