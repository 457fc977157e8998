package server

import (
	"crypto/subtle"
	"io"
	"slices"
	"strings"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/server/internal/page"
	"github.com/quire/quire/messages"
)

// visibleTo returns whether a viewer may see a sequence's tokens: if it knows the
// salt of the request, which is what makes a tenant, or if all are shown.
func (s *Server) visibleTo(x *exchange) func(label string) bool {
	viewer := []byte(x.request.Header.Get("X-Cache-Salt"))
	return func(label string) bool {
		request, _, _ := strings.Cut(label, "/")
		salt, salted := s.salts.Load(request)
		return s.options.ShowTokens || salted && subtle.ConstantTimeCompare(viewer, []byte(salt.(string))) == 1
	}
}

func (s *Server) dump(x *exchange) error {
	dump, err := s.model.Dump(x.ctx)
	if err != nil {
		return err
	}
	if !s.options.ShowTokens {
		conceal(dump, s.visibleTo(x))
	}
	if x.request.URL.Query().Get("format") != "text" {
		return x.answer(dump)
	}
	x.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, err = io.WriteString(x, dump.String()+dump.ByBlock())
	return err
}

// conceal blanks the ids too, as they are the text in other letters.
func conceal(dump *actors.Dump, visible func(label string) bool) {
	blank := func(run *actors.DumpedRun) { run.Tokens, run.Text = slices.Repeat([]int32{-1}, len(run.Tokens)), "" }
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

func (s *Server) live(x *exchange) error {
	snapshot, err := page.Snapshot(x.ctx, s.model, s.visibleTo(x))
	if err != nil {
		return err
	}
	return x.answer(snapshot)
}

func (s *Server) explain(x *exchange, b *body) error {
	request, err := s.readPrompt(b)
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
	if err := s.model.Forget(x.ctx); err != nil {
		return err
	}
	stats, err := s.model.Stats(x.ctx)
	if err != nil {
		return err
	}
	return x.answer(stats)
}
