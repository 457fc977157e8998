package server

import (
	"cmp"
	"context"
	"crypto/subtle"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/server/internal/page"
	"github.com/quire/quire/messages"
)

// saltOf is the salt of a running request, within its tenant.
type saltOf struct{ tenant, salt string }

// ownedBy returns a test of whether a sequence is the caller's own. It is if the caller is of the same
// tenant and knows the request's salt. Only then may it see the tokens, unless ShowTokens is set.
func (s *Server) ownedBy(x *exchange) func(label string) bool {
	viewer := []byte(x.request.Header.Get(saltHeader))
	return func(label string) bool {
		request, _, _ := strings.Cut(label, "/")
		stored, _ := s.salts.Load(request)
		own, salted := stored.(saltOf)
		return salted && own.tenant == x.caller.Tenant && subtle.ConstantTimeCompare(viewer, []byte(own.salt)) == 1
	}
}

// viewBytes estimates the memory of a view of the cache, from its cost per used block and per sequence.
func viewBytes(stats messages.Stats, blockBytes, sequenceBytes int) int64 {
	bytes := requestBytes + int64(stats.Sequences*sequenceBytes)
	for _, group := range stats.Groups {
		bytes += int64(group.Held+group.Evictable) * int64(blockBytes)
	}
	return bytes
}

// holdBlockMap takes the memory for a block map, which is never refused for its size.
func (s *Server) holdBlockMap(x *exchange) error {
	stats, err := s.own.Stats(x.ctx)
	if err != nil {
		return err
	}
	return s.hold(x, "", min(viewBytes(stats, 32, 4<<10), s.budget.replies.largest()))
}

// holdDump takes the memory for a dump of what the caller may see. It sizes that from a block map.
func (s *Server) holdDump(x *exchange) error {
	if err := s.holdBlockMap(x); err != nil {
		return err
	}
	blocks, err := s.blockMap(x, 0)
	if err != nil {
		return err
	}
	bytes := x.reply.bytes + viewBytes(blocks.Stats, 1024+64*s.own.Config().BlockSize, 64<<10)
	x.reply.release()
	return s.hold(x, "", bytes)
}

func (s *Server) dump(x *exchange) (err error) {
	if err := s.holdDump(x); err != nil {
		return err
	}
	var dump *actors.Dump
	if x.caller.Admin {
		dump, err = s.own.Dump(x.ctx)
	} else {
		dump, err = s.own.DumpOf(x.ctx, x.caller.Tenant)
	}
	if err != nil {
		return err
	}
	if !s.options.ShowTokens {
		conceal(dump, s.ownedBy(x))
	}
	if x.request.URL.Query().Get("format") != "text" {
		return x.answer(object{
			{"block_size", dump.BlockSize}, {"stats", dump.Stats}, {"tokens", dump.Tokens},
			{"sequences", listOf(len(dump.Sequences), func(i int) any { return dump.Sequences[i] })},
			{"blocks", listOf(len(dump.Blocks), func(i int) any { return dump.Blocks[i] })},
		})
	}
	x.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, err = io.WriteString(x, dump.String()+dump.ByBlock())
	return err
}

// conceal blanks the text that the viewer may not see, and its token ids, which would reveal it.
func conceal(dump *actors.Dump, visible func(label string) bool) {
	blank := func(run *actors.DumpedRun) {
		run.Tokens = slices.Repeat([]int32{-1}, len(run.Tokens))
		run.Text = ""
	}
	for _, sequence := range dump.Sequences {
		for i, hidden := 0, !visible(sequence.Label); hidden && i < len(sequence.Runs); i++ {
			blank(&sequence.Runs[i])
		}
	}
	for _, block := range dump.Blocks {
		for i, run := range block.Runs {
			if !slices.ContainsFunc(run.Owners, visible) {
				blank(&block.Runs[i])
			}
		}
	}
}

func (s *Server) blockMap(x *exchange, lastTokens int) (*actors.BlockMap, error) {
	if x.caller.Admin {
		return s.own.BlockMap(x.ctx, lastTokens)
	}
	return s.own.BlockMapOf(x.ctx, x.caller.Tenant, lastTokens)
}

func (s *Server) live(x *exchange) error {
	if err := s.holdBlockMap(x); err != nil {
		return err
	}
	blocks, err := s.blockMap(x, page.LastTokens)
	if err != nil {
		return err
	}
	counters := s.own.Counters()
	if !x.caller.Admin {
		own := s.metrics.tokensOf(x.caller.Tenant)
		blocks.Stats.PromptTokens, blocks.Stats.ReusedTokens = own.prompt.Load(), own.cached.Load()
		counters = own.counters(len(blocks.Sequences))
	}
	owns := s.ownedBy(x)
	sees := func(label string) bool { return s.options.ShowTokens || owns(label) }
	return x.answer(page.Snapshot(s.own, blocks, counters, page.Viewer{Owns: owns, Sees: sees}))
}

func (s *modelServer) explain(x *exchange, b *body) error {
	request, err := s.readPrompt(x, b, s.model.Prepare)
	if err != nil {
		return err
	}
	reuse, err := s.model.Explain(x.ctx, request)
	if err != nil {
		return renamed(err, promptField(b))
	}
	return x.answer(struct {
		Prompt int `json:"prompt_tokens"`
		messages.Reuse
		Explanation string `json:"explanation"`
	}{len(request.Tokens), reuse, reuse.Reason.String()})
}

func (s *Server) clear(x *exchange, _ *body) error {
	if err := s.holdBlockMap(x); err != nil {
		return err
	}
	here := clustered{s}.Clear(x.ctx, x.caller, time.Now())
	if err := cmp.Or(here, s.cluster.Clear(x.ctx, x.caller)); err != nil {
		return err
	}
	blocks, err := s.blockMap(x, 0)
	if err != nil {
		return err
	}
	return x.answer(blocks.Stats)
}

func (m clustered) Clear(ctx context.Context, by caller, given time.Time) (err error) {
	m.forget(func(tenant string) bool { return by.Admin || tenant == by.Tenant }, given)
	for i := 0; i < len(m.models) && err == nil; i++ {
		if by.Admin {
			err = m.models[i].PurgeAll(ctx)
		} else {
			err = m.models[i].Purge(ctx, by.Tenant)
		}
	}
	return err
}
