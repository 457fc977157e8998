package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// client speaks as much of OpenAI's API as the loads need, and notes when each piece arrives.
type client struct {
	ServeOptions
	http *http.Client
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// turn is one streamed answer. Its times are measured from the start of the request.
type turn struct {
	text     string
	arrivals []time.Duration // of the pieces with text; at least one
	took     time.Duration
	usage    usage
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type failure struct{ Error struct{ Message string } }

func connect(ctx context.Context, options ServeOptions) (*client, error) {
	if !strings.Contains(options.URL, "://") {
		options.URL = "http://" + options.URL
	}
	options.URL = strings.TrimSuffix(strings.TrimRight(options.URL, "/"), "/v1") + "/v1"
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: options.Clients}
	c := &client{options, &http.Client{Transport: transport}}
	if c.Model != "" {
		return c, nil
	}
	return c, c.exchange(ctx, http.MethodGet, "/models", nil, func(body io.Reader) error {
		var models struct{ Data []struct{ ID string } }
		if err := json.NewDecoder(body).Decode(&models); err != nil || len(models.Data) == 0 {
			return fmt.Errorf("%s/models lists no model", c.URL)
		}
		c.Model = models.Data[0].ID
		return nil
	})
}

func (c *client) exchange(ctx context.Context, method, path string, body []byte, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return errors.Join(read(response.Body), response.Body.Close())
	}
	var f failure
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&f) // The message is optional.
	refusal := fmt.Errorf("%s answers %s: %q", request.URL.Redacted(), response.Status, f.Error.Message)
	return errors.Join(refusal, response.Body.Close())
}

func (c *client) chat(ctx context.Context, messages []message) (t turn, err error) {
	body, err := json.Marshal(map[string]any{
		"model": c.Model, "messages": messages, "max_tokens": c.MaxTokens, "temperature": 0, "ignore_eos": true,
		"stream": true, "stream_options": map[string]bool{"include_usage": true},
	})
	if err != nil {
		return t, err
	}
	started := time.Now()
	read := func(events io.Reader) error { return t.read(events, started) }
	err = c.exchange(ctx, http.MethodPost, "/chat/completions", body, read)
	t.took = time.Since(started)
	if t.arrivals == nil {
		t.arrivals = []time.Duration{t.took}
	}
	return t, err
}

func (t *turn) read(events io.Reader, started time.Time) error {
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		if !isData || strings.TrimSpace(data) == "[DONE]" {
			continue
		}
		var chunk struct {
			failure
			Usage   *usage
			Choices []struct {
				Delta struct {
					Content   string
					Reasoning string `json:"reasoning_content"`
				}
			}
		}
		if err := json.Unmarshal([]byte(data), &chunk); err != nil {
			return fmt.Errorf("the stream has an event that is not JSON: %w", err)
		} else if chunk.Error.Message != "" {
			return fmt.Errorf("the stream failed: %q", chunk.Error.Message)
		}
		if chunk.Usage != nil {
			t.usage = *chunk.Usage
		}
		if len(chunk.Choices) > 0 && chunk.Choices[0].Delta.Content+chunk.Choices[0].Delta.Reasoning != "" {
			t.text += chunk.Choices[0].Delta.Content
			t.arrivals = append(t.arrivals, time.Since(started))
		}
	}
	if lines.Err() == nil && t.usage.Completion == 0 {
		return errors.New("the stream ended without a count of its tokens")
	}
	return lines.Err()
}
