package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/quire/quire/cluster"
)

type clusterStatusCommand struct {
	URL    string    `arg:"" optional:"" help:"The base URL of any node (default http://127.0.0.1:8080, unless --join is given)."`
	APIKey string    `name:"api-key" placeholder:"KEY" help:"An admin's API key for that node."`
	Reach  joinFlags `embed:""`
	JSON   bool      `name:"json" help:"Print JSON."`
}

func (s *clusterStatusCommand) Run(c *console) error {
	ask := s.askNode
	if s.URL == "" && len(s.Reach.Join) > 0 {
		ask = s.askCluster
	}
	status, err := ask(c)
	if err != nil {
		return err
	} else if s.JSON {
		return json.NewEncoder(c.out).Encode(status)
	}
	return printStatus(c.out, status)
}

func (s *clusterStatusCommand) askCluster(c *console) (cluster.Status, error) {
	config, err := s.Reach.config()
	if err != nil {
		return cluster.Status{}, err
	}
	node, err := cluster.Start(config)
	if err != nil {
		return cluster.Status{}, err
	}
	defer node.Close()
	status := node.Status(c.ctx)
	if !status.Connected {
		return status, errors.New("nothing answers at the addresses of --join")
	}
	return status, nil
}

func (s *clusterStatusCommand) askNode(c *console) (status cluster.Status, err error) {
	base := cmp.Or(s.URL, "127.0.0.1:8080")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	base = strings.TrimSuffix(strings.TrimSuffix(base, "/"), "/v1")
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, base+"/cluster", nil)
	if err != nil {
		return status, err
	}
	if s.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+s.APIKey)
	}
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return status, fmt.Errorf("%w; give a node's URL, or --join and --cluster-key", err)
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		cluster.Status
		Error struct{ Message string }
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	switch {
	case reply.Error.Message != "":
		return status, fmt.Errorf("%s answers: %s", base, printable(reply.Error.Message))
	case err != nil || reply.Nodes == nil:
		return status, fmt.Errorf("%s is no node: it answers with status %d and no list of nodes",
			base, response.StatusCode)
	}
	return reply.Status, nil
}

func printStatus(out io.Writer, status cluster.Status) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...any) {
		for _, cell := range cells {
			_, _ = fmt.Fprint(table, printable(fmt.Sprint(cell)), "\t") // A strings.Builder takes everything.
		}
		_, _ = fmt.Fprintln(table)
	}
	bytes := func(n int64) string { return humanize.IBytes(uint64(n)) }
	row("NODE", "STATE", "MODEL", "KIND", "RUNNING", "WAITING", "PREFILL/S", "CACHE", "REQUESTS", "REUSE",
		"PULLED", "SENT")
	var prompt, cached, pulled, failovers, handedOver int64
	for _, node := range status.Nodes {
		transfers := []any{bytes(node.PulledBytes), bytes(node.SentBytes)}
		for _, m := range node.Models {
			row(append([]any{
				node.Name, stateOf(node, m), m.Name, fmt.Sprintf("%.6s", m.Kind), m.Running, m.Waiting,
				humanize.Comma(int64(m.Speed)), percent(m.CacheBytes, m.Budget), m.Requests,
				percent(m.CachedTokens, m.PromptTokens),
			}, transfers...)...)
			transfers = nil // They are the whole node's.
			prompt += m.PromptTokens
			cached += m.CachedTokens
			pulled += m.PulledTokens
		}
		failovers += node.Failovers
		handedOver += node.HandedOver
	}
	_ = table.Flush()
	fmt.Fprintf(&text, "\n%s; %s of %s prompt tokens reused, %s tokens pulled; %s, %s\n",
		english.Plural(len(status.Nodes), "node", ""), percent(cached, prompt), humanize.Comma(prompt),
		humanize.Comma(pulled), english.Plural(int(failovers), "failover", ""),
		english.Plural(int(handedOver), "handover", ""))
	if !status.Connected {
		text.WriteString("This node is cut off from the cluster, and serves alone.\n")
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func stateOf(node cluster.NodeStatus, m cluster.ModelStatus) string {
	switch {
	case node.Leaving:
		return "leaving"
	case !m.Healthy:
		return "unhealthy"
	case node.Hub != "":
		return "hub"
	}
	return "up"
}

func percent(part, whole int64) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}
