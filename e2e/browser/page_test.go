package browser

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

var smallPool = llm.Config{CacheBlocks: 200}

func TestTypingFillsTheCacheAndThenReusesIt(t *testing.T) {
	b := newSite(t, smallPool, server.Options{Name: "tiny"}).open(t, "status of 400")
	b.awaitText("#reuse", `0 reused and \d+ new.*`)
	b.awaitText("#model, #count-cached, #count-free", `tiny\|0\|200`)
	require.Zero(t, b.requested("completions"), "looking changes nothing")

	b.write(strings.Repeat("7", 40))
	b.awaitText("#reuse", `0 reused and 40 new of 40 tokens, in 2 blocks`)
	b.awaitText("#count-cached", `[2-4]`) // The full block, and the second of each sample that differs.
	b.awaitText("#samples li", `.+\|.+\|.+`)

	b.press("#")
	b.awaitText("#tokens .reused", `(7\|){39}7`)
	b.awaitText("#hits .note", `40 of 81 prompt tokens reused so far`)
	b.await(`$$("svg").map(e => e.ariaLabel)`,
		`In the last minute: \d+ to [1-9]\d*%,In the last minute: \d+ to [1-9][\d,]* tokens/s`)
	b.awaitText("#legend b", `0\|0\|0\|.*`) // Nothing is held, so all can be dropped.

	b.do(chromedp.Click(chromedp.CSS("#clear")))
	b.awaitText("#count-cached, #reuse", `0 reused.*\|0`)

	b.write(strings.Repeat("7", 600))
	b.awaitText("#problem", `That failed: .*more than 512 tokens.*`)
}

func TestRunningSequencesShowOnlyTheTabsOwnTokens(t *testing.T) {
	s := newSite(t, llm.Config{CacheBlocks: 200, ContextShift: true}, server.Options{})
	b := s.open(t)
	for _, salt := range []string{b.eval(`(await import("./static/api.js")).salt`), "another"} {
		endless := fmt.Sprintf(`{"prompt": %q, "cache_salt": %q, "n": 2, "max_tokens": 100000000,
			"ignore_eos": true, "stream": true}`, strings.Repeat("7", 70), salt)
		body := strings.NewReader(endless)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"v1/completions", body)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request) //nolint:bodyclose // Its context ends it.
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, response.StatusCode)
		go func() { _, _ = io.Copy(io.Discard, response.Body) }()
	}
	b.awaitText("#sequences th", `r1\|r1/2\|r2\|r2/2`)
	b.await(`$$("#sequences td:last-child").map(e => e.textContent === "private")`, `false,false,true,true`)
	b.awaitText("#count-shared, #load", `4\|2 requests running, 0 waiting`)
}

func TestMarkupIsShownAsText(t *testing.T) {
	const markup = `<script>alert(1)</script><img src=x onerror=alert(2)>`
	s := newSite(t, smallPool, server.Options{Name: markup})
	pool := everyUse()
	pool.sequences[0].Label = markup
	pool.sequences[0].Last = markup
	s.freeze(t, pool)
	s.replace("/v1/completions", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"text\": %q}]}\n\n", markup)
		_, _ = fmt.Fprintf(w, "data: {\"error\": {\"message\": %q}}\n\n", markup)
	})

	b := s.open(t)
	b.awaitText("#status", "Live")
	b.write(markup)
	b.eval(`$("#map").focus()`)
	for _, selector := range []string{
		"#tokens", "#samples", "#problem", "#model", "#readout", "#sequences th", "#sequences td:last-child",
	} {
		b.awaitText(selector, `.*`+regexp.QuoteMeta(markup)+`.*`)
	}
	require.Equal(t, "1,1", b.eval(`[$$("script").length, $$("img").length]`), "only the page's own")
}

func TestTheKeyboardReachesEverythingAndAllOfItIsNamed(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.replace("/v1/completions", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	b := s.open(t)
	b.awaitText("#reuse", `0 reused.*`)
	for _, stop := range []string{"prompt", "run", "tokens", "whole", "clear", "map", "scroll"} {
		b.press(kb.Tab)
		require.Equal(t, stop, b.eval(`document.activeElement.id || document.activeElement.className`))
		require.Equal(t, "solid", b.eval(`getComputedStyle(document.activeElement).outlineStyle`))
	}

	b.eval(`$("#prompt").focus()`)
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
	b.awaitText("#run", "Stop")
	b.press(kb.Tab + " ")
	b.awaitText("#run, #problem", `Run\|`)

	tree, err := chromedp.Call(b.ctx, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	require.NoError(t, err)
	named := map[string]int{"textbox": 0, "button": 0, "checkbox": 0, "application": 0, "image": 0, "region": 0}
	for _, node := range tree.Nodes {
		role := strings.Trim(string(node.Role.Value), `"`)
		if _, wanted := named[role]; wanted && !node.Ignored && string(node.Name.Value) != `""` {
			named[role]++
		}
	}
	want := map[string]int{"textbox": 1, "button": 2, "checkbox": 1, "application": 1, "image": 2, "region": 5}
	require.Equal(t, want, named)
}

func TestTheKeyIsAskedFor(t *testing.T) {
	b := newSite(t, smallPool, server.Options{APIKey: "sesame"}).open(t, "status of 401")
	b.await(`document.activeElement.id`, "key")
	b.press("ключ" + kb.Enter)
	b.awaitText("#key-label", "That key was refused.*")
	b.press("sesame" + kb.Enter)
	b.awaitText("#status, #reuse", `Live\|0 reused.*`)
	require.Equal(t, "prompt,false", b.eval(`[document.activeElement.id, $("#unlock").checkVisibility()]`))
	require.NotContains(t, b.eval(`location.href`), "sesame")
}

func TestThePageOutlastsAnOutage(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	b := s.open(t, "ERR_EMPTY_RESPONSE", "ERR_CONNECTION_RESET")
	b.awaitText("#status", "Live")
	s.replace("/cache/live", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	b.awaitText("#status", "No answer.*")
	s.freeze(t, everyUse())
	b.awaitText("#status, #count-shared", `Live\|2`)
}

func TestAHiddenPageDoesNotPoll(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.freeze(t, everyUse())
	b := s.open(t)
	b.awaitText("#status", "Live")
	hide := func(hidden bool) { // A headless tab is always visible.
		b.eval(fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %t, configurable: true})
			.dispatchEvent(new Event("visibilitychange"))`, hidden))
	}
	hide(true)
	before := b.requested("cache/live")
	time.Sleep(time.Second)
	require.LessOrEqual(t, b.requested("cache/live"), before+1, "one may have been on its way")

	s.replaced.Clear()
	hide(false)
	b.awaitText("#count-shared", "0")
}
