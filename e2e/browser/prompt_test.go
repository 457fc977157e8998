package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// openLive visits the site, and waits until the page has looked up its first prompt.
func (s *site) openLive(t *testing.T, tolerated ...string) *tab {
	t.Helper()
	b := s.open(t, tolerated...)
	b.awaitText("#reuse", `0 cached.*`)
	return b
}

func TestCharactersAreJoinedAcrossTokensAndBlocks(t *testing.T) {
	config := smallPool
	config.BlockSize = 4
	s := newSite(t, config, server.Options{})
	s.replace(chatRoute, hang)
	b := s.openLive(t)
	characters := []string{"م", "ر", "ح", "ب", "ا", "👩\u200d👩\u200d👧", "🇪🇬", "世", "x\u0301", "👍🏽"}
	b.write(strings.Join(characters, ""))
	b.awaitText("#tokens ins:not(:empty)", strings.Join(characters, `\|`))
	require.Equal(t, "true", b.eval(`$("#tokens li").matches(":dir(rtl)")`))
}

func TestSamplesAnswerAChatAndStopAtTheEndToken(t *testing.T) {
	s := newSite(t, llm.Config{CacheBlocks: 200}, server.Options{})
	end, ok := s.model.Tokenizer().EOS()
	require.True(t, ok)
	const ends = `$$("#samples li").map(e => e.dataset.end).join("|")`
	b := s.openLive(t)
	b.awaitText("#tokens", `.*<\|im_start\|>user↵In the old.*<\|im_start\|>assistant↵`)

	s.amendChats(map[string]any{"logit_bias": map[int32]int{end: 100}})
	b.click("#run")
	b.awaitText("#run, #result", `Run\|These samples.*`)
	require.Equal(t, "||", b.eval(ends))

	s.amendChats(map[string]any{"ignore_eos": true})
	b.click("#run")
	b.await(ends, `cut off\|cut off\|cut off`)
}

func TestAModelWithoutATemplateContinuesTheText(t *testing.T) {
	b := newSite(t, llm.Config{Model: "gpt2", CacheBlocks: 200}, server.Options{}).open(t, "status of 400")
	b.awaitText("#status", "Live")
	b.write("the page")
	b.awaitText("#result, #problem, #tokens", `These samples.*\|\|the page`)
	require.Equal(t, 1, b.requested("v1/completions"))
}

func TestOnlyWhatIsTrueNowStays(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	b := s.openLive(t, "status of 400")
	const leftovers = "#tokens .reused, #samples li, #result:not(:empty), #sequences tr"
	run := func() {
		b.write(strings.Repeat("7", 40))
		b.awaitText("#reuse, #result", `39 cached.*\|These samples.*`)
	}

	run()
	b.click("#clear")
	b.awaitText(leftovers, "")

	run()
	s.post(t, "cache/clear", "{}")
	b.awaitText("#reuse, #tokens .reused", "0 cached[^|]*")

	run()
	b.write(strings.Repeat("7", 600))
	b.awaitText("#reuse, #problem", `600 tokens\|That failed.*`)
	b.awaitText(leftovers, "")

	run()
	s.replace("/tokenize", hang)
	b.press("8")
	b.awaitText("#samples li, #result", "")
	b.await(`getComputedStyle($("#reuse")).visibility`, "hidden")
	b.await(`getComputedStyle($("#tokens .reused")).backgroundColor`, `rgba\(0, 0, 0, 0\)`)
}

func TestRowsGoWhenTheirRequestEnds(t *testing.T) {
	s := newSite(t, shiftingPool, server.Options{})
	b := s.open(t)
	stop := s.post(t, "v1/completions", endless(""))
	b.awaitText("#sequences th", `r1\|r1/2`)
	stop()
	b.awaitText("#sequences th, #unlisted", `None now.*`)
}

func TestADropDuringARunIsFinishedAtItsEnd(t *testing.T) {
	const promise = `Blocks that running requests hold will go when those end\.`
	const emptied = `\|0\|0\|0\|0\|200`
	s := newSite(t, shiftingPool, server.Options{})
	s.amendChats(map[string]any{"ignore_eos": true, "max_tokens": 100_000_000})
	b := s.openLive(t)

	b.click("#run")
	b.awaitText("#samples li", `.+\|.+\|.+`)
	b.click("#clear")
	b.awaitText("#run, #dropped", `Stop\|`+promise)
	b.click("#run")
	b.awaitText("#reuse, #dropped, #legend b", `0 cached[^|]*\|`+emptied)

	stop := s.post(t, "v1/completions", endless("another"))
	b.click("#clear")
	b.awaitText("#dropped", promise)
	stop()
	b.awaitText("#dropped, #legend b", emptied)

	s.post(t, "cache/pin", `{"prompt": "`+strings.Repeat("7", 64)+`"}`)
	b.click("#clear")
	b.awaitText("#dropped", `Not dropped: 2 blocks, held by pins.*`)
	s.post(t, "cache/unpin", `{"all": true}`)
	b.awaitText("#dropped", "")
}

func TestAnEditFarDownComesIntoView(t *testing.T) {
	config := shiftingPool
	config.BlockSize = 8
	s := newSite(t, config, server.Options{})
	s.replace(chatRoute, hang)
	b := s.openLive(t)
	const inView = `$$("#tokens li > *").filter(e => e.textContent === "#").map(e => {
		const [token, list] = [e, $("#tokens")].map(e => e.getBoundingClientRect());
		return token.top >= list.top && token.bottom <= list.bottom;
	})`
	for _, half := range []int{240, 3000} { // The list has only part of the longer prompt.
		digits := strings.Repeat("7", half)
		b.write(digits + digits)
		b.awaitText("#result", "Waiting to start")
		b.eval(`$("#tokens").scrollTop = 0`)
		b.write(digits + "#" + digits)
		b.await(inView, "true")
		b.eval(`$("#tokens").scrollTop = 0`)
		b.await(inView, "false")
		b.click("#run")
		b.await(inView, "true")
	}
	b.awaitText("#reuse, #tokens .quiet", `.*cut from 6,001 to fit the context\|\d+ earlier blocks\|\d+ later blocks`)
}

func TestThePrefillShowsItsProgress(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	finish := make(chan struct{})
	s.replace(chatRoute, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-finish:
			s.handler.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})
	b := s.openLive(t)
	pool := everyUse()
	s.freeze(t, pool)
	b.write(strings.Repeat("7", 280))
	b.awaitText("#result, #sequences th", `Waiting to start\|r1\|r2`) // Those are not the tab's.

	const bar = `[$("#progress").checkVisibility(), $("#progress").position]`
	pool.sequences[0].Own = true
	s.freeze(t, pool)
	b.awaitText("#result", "Computing the prompt: 70 of 280 tokens")
	b.await(bar, `true,0\.25`)
	close(finish)
	b.awaitText("#result", "These samples.*")
	b.await(bar, `false,.*`)
}
