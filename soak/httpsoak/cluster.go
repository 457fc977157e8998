package httpsoak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/soak/child"
)

// The cluster has two hubs and two other nodes with the model, and one node that has it under another name and so
// forwards every request. A server outside it gives the right answers.

const (
	clusterClients = 12
	modelName      = "soaked"
	routeOffset    = 1000 // from a hub's port to the one for other hubs
)

// node is one of the cluster's, over all its restarts.
type node struct {
	name  string
	flags []string
	gates []*child.Gate // in front of all its links to hubs; the first hub has none

	mu     sync.Mutex
	server *server
	idle   map[string]float64 // its metrics at its start
	ending *server            // the last one that has been told to end
	frozen atomic.Bool        // Clients then go to the others, which have more to do.
}

// current returns the node's server, or nil while that is ending.
func (n *node) current() *server {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == n.ending {
		return nil
	}
	return n.server
}

type clusterSoak struct {
	*soak
	single  *server
	nodes   []*node
	gates   []*child.Gate
	answers sync.Map // the single server's, by the number of the request
	round   Round
}

// RunCluster soaks a cluster. Under load it kills, freezes, stops and cuts off one node after another. Every
// answer must be a single server's, unless the node that had the client's connection has ended.
func RunCluster(ctx context.Context, options Options) (report Report, err error) {
	faults, err := clusterFaultsOf(options.Only)
	if err != nil {
		return Report{}, err
	}
	s, err := newSoak(ctx, options)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	c := &clusterSoak{soak: s, round: Round{BoundBytes: s.boundBytes}}
	err = c.start(ctx)
	if err == nil {
		err = c.run(ctx, faults)
	}
	notes := c.close()
	if ctx.Err() != nil {
		return Report{}, ctx.Err()
	} else if err != nil {
		return Report{}, fmt.Errorf("seed %d, after %s: %w\n%s", s.Seed, strings.Join(c.round.Names, ", "), err, notes)
	}
	return Report{Rounds: []Round{c.round}, Events: s.events.counts}, checkPeak(c.round.PeakBytes, s.boundBytes)
}

func (c *clusterSoak) start(ctx context.Context) (err error) {
	c.single, err = c.soak.start(ctx, "--name="+modelName, "--workers=1")
	if err == nil {
		err = c.plan()
	}
	for i := 0; i < len(c.nodes) && err == nil; i++ {
		err = c.launch(ctx, c.nodes[i])
	}
	if err != nil {
		return err
	}
	return c.awaitWhole(ctx)
}

// plan chooses the nodes' addresses and flags.
func (c *clusterSoak) plan() (err error) {
	gate := func(address, target string) *child.Gate {
		g, failure := child.NewGate(address, target)
		if failure != nil {
			err = failure
			return &child.Gate{}
		}
		c.gates = append(c.gates, g)
		return g
	}
	ports, err := freePorts(4)
	if err != nil {
		return err
	}
	at := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	first, second, between, nowhere := ports[0], ports[1], ports[2], ports[3]
	// Hubs tell their clients of each other. They name a dead end, or a node could go round its gates.
	gate(at(nowhere), "")
	gate(at(nowhere+routeOffset), "")
	hub := func(port int) []string { return []string{"--cluster=" + at(port), "--advertise=" + at(nowhere)} }
	c.nodes = []*node{
		{name: "hub1", flags: hub(first)},
		{
			name: "hub2", flags: append(hub(second), "--join="+at(between)),
			gates: []*child.Gate{gate(at(between), at(first)), gate(at(between+routeOffset), at(first+routeOffset))},
		},
	}
	for _, name := range []string{"node1", "node2", "front"} {
		n := &node{name: name, gates: []*child.Gate{gate(at(0), at(first)), gate(at(0), at(second))}}
		for i := 0; i < len(n.gates) && err == nil; i++ {
			n.flags = append(n.flags, "--join="+n.gates[i].Address())
		}
		c.nodes = append(c.nodes, n)
	}
	c.nodes[2].flags = append(c.nodes[2].flags, "--cache-dir="+filepath.Join(c.dir, "folder"))
	front := c.nodes[4]
	front.flags, front.gates = append(front.flags, "--name=another"), nil // Cut off, it could answer nothing.
	return err
}

// freePorts returns ports that are free, as are those for other hubs. They lie below the ports that the system
// hands out, so they stay free while a hub restarts.
func freePorts(count int) (ports []int, err error) {
	for try := 0; try < 1000 && len(ports) < count; try++ {
		port := 20000 + 2*routeOffset*rand.IntN(5) + rand.IntN(routeOffset)
		if !slices.Contains(ports, port) && child.Free(port) && child.Free(port+routeOffset) {
			ports = append(ports, port)
		}
	}
	if len(ports) < count {
		return nil, errors.New("there are no free ports for hubs")
	}
	return ports, nil
}

func (c *clusterSoak) launch(ctx context.Context, n *node) error {
	s, err := c.soak.start(ctx, append([]string{
		"--name=" + modelName, "--node-name=" + n.name, "--cluster-key=" + filepath.Join(c.dir, "key"), "--workers=1",
	}, n.flags...)...)
	if err != nil {
		return fmt.Errorf("%s: %w", n.name, err)
	}
	idle, err := s.metrics(ctx)
	idle[goroutines] += float64(3 * len(c.nodes)) // A hub has some for each node that may yet connect.
	n.mu.Lock()
	defer n.mu.Unlock()
	n.server, n.idle = s, idle
	return err
}

// awaitWhole waits until every node sees all others.
func (c *clusterSoak) awaitWhole(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, n := range c.nodes {
		group.Go(func() error {
			for deadline := time.Now().Add(c.timeout); ; pause(ctx, 100*time.Millisecond) {
				reply, err := n.server.expect(ctx, request{tenant: adminTenant, route: "/cluster"}, http.StatusOK)
				var status cluster.Status
				if err := errors.Join(err, json.Unmarshal(reply, &status)); err != nil {
					return fmt.Errorf("%s: %w", n.name, err)
				} else if len(status.Nodes) == len(c.nodes) {
					return nil
				} else if time.Now().After(deadline) {
					return fmt.Errorf("%s sees %d of the %d nodes", n.name, len(status.Nodes), len(c.nodes))
				}
			}
		})
	}
	return group.Wait()
}

// run plays faults under load: each once, and then at random until the time is up.
func (c *clusterSoak) run(ctx context.Context, faults []clusterFault) error {
	group, failed := errgroup.WithContext(ctx)
	loading, stop := context.WithCancel(failed)
	defer stop()
	for client := range uint64(clusterClients) {
		group.Go(func() error { return c.load(failed, loading, rand.New(rand.NewPCG(c.Seed, 1+client))) })
	}
	group.Go(func() error {
		defer stop()
		random, started := rand.New(rand.NewPCG(c.Seed, 0)), time.Now()
		for i := 0; i < len(faults) || time.Since(started) < c.Duration; i++ {
			f := faults[random.IntN(len(faults))]
			if i < len(faults) {
				f = faults[i]
			}
			if err := c.play(failed, f, random); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for _, n := range c.nodes {
		if err := n.server.awaitIdle(ctx, n.idle); err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
	}
	for _, n := range slices.Backward(c.nodes) {
		if err := errors.Join(c.count(ctx, n), n.server.stop(ctx)); err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
	}
	return nil
}

// count adds up the figures of a node that is about to end.
func (c *clusterSoak) count(ctx context.Context, n *node) error {
	metrics, err := n.server.metrics(ctx)
	for event, metric := range map[string]string{
		"requests went to another node": "forwarded", "requests failed over": "failovers",
		"streams were handed over": "handovers", "tokens were pulled": "pulled_tokens", "pulls failed": "failed_pulls",
	} {
		c.events.addMany(event, int(metrics["quire_cluster_"+metric+"_total"]))
	}
	c.round.PeakBytes = max(c.round.PeakBytes, n.server.PeakBytes())
	return err
}

// close ends all processes, and returns the notes in the nodes' logs.
func (c *clusterSoak) close() string {
	var notes strings.Builder
	if c.single != nil {
		c.single.Close()
	}
	for _, n := range c.nodes {
		if n.server != nil {
			n.server.Close()
			fmt.Fprintf(&notes, "%s:\n%s", n.name, n.server.Notes())
		}
	}
	for _, g := range c.gates {
		g.Close()
	}
	return notes.String()
}
