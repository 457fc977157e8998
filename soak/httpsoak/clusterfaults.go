package httpsoak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// longestOutage is longer than it takes to notice a frozen node, so some outages end before that and some after.
const longestOutage = 4500 * time.Millisecond

// clusterFault befalls one node for some time, and ends with that node running.
type clusterFault struct {
	name       string
	needsGates bool
	play       func(c *clusterSoak, ctx context.Context, n *node, outage time.Duration) error
}

var clusterFaults = []clusterFault{
	{"kill", false, (*clusterSoak).kill},
	{"freeze", false, (*clusterSoak).freeze},
	{"sigterm", false, (*clusterSoak).terminate},
	{"partition", true, (*clusterSoak).partition},
	{"reset", true, (*clusterSoak).reset},
}

// clusterFaultsOf returns the named faults. No name, or the name all, stands for every one.
func clusterFaultsOf(names []string) (chosen []clusterFault, err error) {
	if !hasSignals {
		return nil, errors.New("the soak of a cluster needs the signals of Unix")
	} else if len(names) == 0 || slices.Contains(names, "all") {
		return clusterFaults, nil
	}
	var known []string
	for _, f := range clusterFaults {
		known = append(known, f.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("%q is no fault of a cluster; those are %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, clusterFaults[i])
	}
	return chosen, nil
}

// play lets the load run for a moment, plays a fault on a random node, and waits until the cluster is whole again.
func (c *clusterSoak) play(ctx context.Context, f clusterFault, random *rand.Rand) error {
	pause(ctx, time.Duration(100+random.IntN(400))*time.Millisecond)
	victims := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return f.needsGates && n.gates == nil })
	n, outage := victims[random.IntN(len(victims))], time.Duration(random.Int64N(int64(longestOutage)))
	c.round.Names = append(c.round.Names, f.name+" of "+n.name)
	if err := f.play(c, ctx, n, outage); err != nil {
		return fmt.Errorf("%s: %w", n.name, err)
	}
	c.events.add("fault: %s", f.name)
	return c.awaitWhole(ctx)
}

// restart ends a node's server in some way, and starts another.
func (c *clusterSoak) restart(ctx context.Context, n *node, end func() error) error {
	if err := c.count(ctx, n); err != nil {
		return err
	}
	n.mu.Lock()
	n.ending = n.server
	n.mu.Unlock()
	if err := end(); err != nil {
		return err
	}
	n.server.Close()
	return c.launch(ctx, n)
}

func (c *clusterSoak) kill(ctx context.Context, n *node, outage time.Duration) error {
	return c.restart(ctx, n, func() error {
		n.server.Close()
		pause(ctx, outage/4)
		return nil
	})
}

func (c *clusterSoak) terminate(ctx context.Context, n *node, _ time.Duration) error {
	return c.restart(ctx, n, func() error { return n.server.stop(ctx) })
}

func (*clusterSoak) freeze(ctx context.Context, n *node, outage time.Duration) error {
	n.frozen.Store(true)
	defer n.frozen.Store(false)
	if err := n.server.Freeze(); err != nil {
		return err
	}
	pause(ctx, outage)
	return n.server.Thaw()
}

func (*clusterSoak) partition(ctx context.Context, n *node, outage time.Duration) error {
	for _, g := range n.gates {
		g.Shut(true)
		defer g.Shut(false)
	}
	pause(ctx, outage)
	return nil
}

// reset loses what is on its way to and from a node.
func (*clusterSoak) reset(ctx context.Context, n *node, outage time.Duration) error {
	for _, g := range n.gates {
		g.Shut(true)
		defer g.Shut(false)
	}
	pause(ctx, outage/50)
	for _, g := range n.gates {
		g.Reset()
	}
	return nil
}
