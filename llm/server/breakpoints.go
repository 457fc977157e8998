package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// These are Anthropic's.
const (
	maxCacheMarks = 4
	shortLifetime = 5 * time.Minute
	longLifetime  = time.Hour
)

// cacheMark is a cache_control on a tool or a block.
type cacheMark struct {
	index    int
	onTool   bool
	lifetime time.Duration
}

// breakpoint is the start of a prompt that is to be pinned for a while.
type breakpoint struct {
	tokens   int
	lifetime time.Duration
}

// readMark adds a mark if an object has a cache_control.
func (c *anthropicChat) readMark(b *body, mark cacheMark) {
	const field = "cache_control"
	if !b.has(field) {
		return
	}
	control := b.object(field)
	control.only("type", "ephemeral")
	control.only("ttl", "5m", "1h")
	mark.lifetime = shortLifetime
	if oneOf(`"1h"`).contain(control, "ttl") {
		mark.lifetime = longLifetime
	}
	if slices.Contains(c.marks, mark) {
		return
	}
	c.marks = append(c.marks, mark)
	if len(c.marks) > maxCacheMarks {
		b.fail(field, "is one too many: a request may have %d", maxCacheMarks)
	}
}

// findBreakpoints returns where a chat's marks are in its tokens, in rising order. Only the template knows
// that, so it changes the chat right after each mark and sees where the tokens begin to differ.
func (s *modelServer) findBreakpoints(c *anthropicChat, tokens []int32) (points []breakpoint) {
	if s.model.NoPrefixCache {
		return nil
	}
	for _, mark := range c.marks {
		changed, err := s.model.Encode(context.Background(), c.changedAfter(mark))
		if n := commonPrefix(changed, tokens); err == nil && n > 0 { // A template may refuse the changed chat.
			points = append(points, breakpoint{n, mark.lifetime})
		}
	}
	slices.SortFunc(points, func(a, b breakpoint) int { return cmp.Compare(a.tokens, b.tokens) })
	return points
}

// changedAfter returns the chat with something added after a mark.
func (c *anthropicChat) changedAfter(mark cacheMark) llm.Request {
	const addition = "§" // It seldom joins the token before it.
	r := c.request
	r.User, r.CacheKey = "", "" // which would cost further renderings
	if mark.onTool {
		tool := json.RawMessage(`{"type": "function", "function": {"name": "` + addition + `", "description": "",
			"parameters": {"type": "object", "properties": {}}}}`)
		r.Tools = slices.Insert(slices.Clone(r.Tools), mark.index+1, tool)
		return r
	}
	blocks := slices.Clone(c.blocks)
	if marked := blocks[mark.index]; marked.kind == callBlock {
		marked.name = addition
		blocks = slices.Insert(blocks, mark.index+1, marked)
	} else {
		blocks[mark.index].text += addition
	}
	r.Messages = messagesOf(blocks)
	return r
}

// pinBreakpoints computes and pins the breakpoints of a prepared request, or renews their pins.
// It returns how many tokens of the prompt were cached before.
func (s *modelServer) pinBreakpoints(ctx context.Context, r llm.Request, points []breakpoint) (cached int, err error) {
	reuse, err := s.model.Explain(ctx, r)
	if err != nil {
		return 0, err
	}
	tokens := r.Tokens
	for _, point := range points {
		r.Tokens = tokens[:point.tokens]
		if _, err := s.model.Pin(ctx, r, serving.Pin{ID: prefixID(&r), Lifetime: point.lifetime}); err != nil {
			return 0, err
		}
	}
	return reuse.Tokens, nil
}

// prefixID is the same for requests with the same tokens and scope.
func prefixID(r *llm.Request) string {
	data, _ := binary.Append(fmt.Appendf(nil, "%q", scopeOf(r)), binary.LittleEndian, r.Tokens) // Numbers always fit.
	sum := sha256.Sum256(data)
	return string(sum[:])
}
