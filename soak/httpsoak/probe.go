package httpsoak

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// probe is a client that asks one short question again and again, and must always get the same answer.
type probe struct {
	name, tenant, user string
	padding            int // bytes of white space in its body
	want               []byte
}

func newProbes() []*probe {
	return []*probe{
		{name: "another tenant", tenant: quietTenant},
		{name: "another tenant with a body of 100 KB", tenant: quietTenant, padding: 100_000},
		{name: "another user", tenant: noisyTenant, user: "bystander"},
	}
}

// ask puts the question. The first answer is the one to expect. With cold set, none of it is in the cache.
func (p *probe) ask(ctx context.Context, c *client, cold bool) error {
	body := object{
		"messages": userSays("name a colour"), "user": p.user, "max_tokens": 3, "ignore_eos": true,
		"temperature": 1, "seed": 1, "logprobs": true, "return_token_ids": true,
	}
	if cold {
		body["cache_salt"] = rand.Text()
	}
	r := post(p.tenant, chatRoute, body)
	r.body = append(r.body, strings.Repeat(" ", p.padding)...)
	got, err := c.choices(ctx, r)
	if err != nil {
		return fmt.Errorf("the probe as %s: %w", p.name, err)
	}
	if p.want == nil {
		p.want = got
	}
	if !bytes.Equal(got, p.want) {
		return fmt.Errorf("the probe as %s got\n%s\nbut on the idle server\n%s", p.name, got, p.want)
	}
	return nil
}

// choices returns the part of a completion that must not vary.
func (c *client) choices(ctx context.Context, r request) ([]byte, error) {
	text, err := c.expect(ctx, r, http.StatusOK)
	if err != nil {
		return nil, err
	}
	var reply struct{ Choices []json.RawMessage }
	if err := json.Unmarshal(text, &reply); err != nil || len(reply.Choices) != 1 {
		return nil, fmt.Errorf("the reply does not have one choice: %.300s", text)
	}
	return reply.Choices[0], nil
}

// checkHealth wants /health and /ready to have a status.
func (c *client) checkHealth(ctx context.Context, want int) error {
	for _, route := range []string{"/health", "/ready"} {
		if _, err := c.expect(ctx, get(route), want); err != nil {
			return err
		}
	}
	return nil
}
