package browser

import (
	"fmt"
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

// bareTemplate adds no token to a message, so that 40 digits are 40 tokens.
const bareTemplate = "{{ messages[0].content }}"

var (
	smallPool = llm.Config{CacheBlocks: 200, ChatTemplate: bareTemplate}
	// shiftingPool has room for an endless answer.
	shiftingPool = llm.Config{CacheBlocks: 200, ChatTemplate: bareTemplate, ContextShift: true}
)

// endless returns a request that runs until its client leaves.
func endless(salt string) string {
	return fmt.Sprintf(`{"prompt": %q, "cache_salt": %q, "n": 2, "max_tokens": 100000000,
		"ignore_eos": true, "stream": true}`, strings.Repeat("7", 70), salt)
}

func TestTypingFillsTheCacheAndThenReusesIt(t *testing.T) {
	s := newSite(t, smallPool, server.Options{Name: "tiny"})
	s.amendChats(map[string]any{"ignore_eos": true})
	b := s.open(t, "status of 400")
	b.awaitText("#reuse", `0 cached and \d+ new.*`)
	b.awaitText("#model, #count-cached, #count-free", `tiny\|0\|200`)
	require.Zero(t, b.requested("completions"), "looking changes nothing")

	b.write(strings.Repeat("7", 40))
	b.awaitText("#reuse, #result", `39 cached and 1 new of 40 tokens, in 2 blocks\|These samples reused 0 of 40 .*`)
	b.awaitText("#count-cached", `[2-4]`) // The full block, and the second of each sample that differs.
	b.awaitText("#samples li", `.+\|.+\|.+`)

	b.press("#")
	b.awaitText("#result", `These samples reused 40 of 41 prompt tokens`)
	b.awaitText("#tokens .reused", `(7\|){39}7`)
	b.awaitText("#hits .note", `40 of 81 prompt tokens reused so far`)
	b.await(`$$("svg").map(e => e.ariaLabel)`,
		`In the last minute: \d+ to [1-9]\d*%,In the last minute: \d+ to [1-9][\d,]* tokens/s`)
	b.awaitText("#legend b", `0\|0\|0\|.*`) // Nothing is held, so all can be dropped.

	b.click("#clear")
	b.awaitText("#count-cached, #reuse", `0 cached.*\|0`)

	b.write(strings.Repeat("7", 600))
	b.awaitText("#problem", `That failed: .*more than 512 tokens.*`)
}

func TestRunningSequencesShowOnlyTheTabsOwnTokens(t *testing.T) {
	s := newSite(t, shiftingPool, server.Options{})
	b := s.open(t)
	for _, salt := range []string{b.eval(`(await import("./static/api.js")).salt`), "another"} {
		s.post(t, "v1/completions", endless(salt))
	}
	b.awaitText("#sequences th", `r1\|r1/2\|r2\|r2/2`)
	b.await(`$$("#sequences td:last-child").map(e => e.textContent === "private")`, `false,false,true,true`)
	require.Equal(t, "true,true,,", b.eval(
		`(await (await import("./static/api.js")).get("cache/live")).sequences.map(s => s.own)`))
	b.awaitText("#count-shared, #load", `4\|2 requests running, 0 waiting`)
}

func TestMarkupIsShownAsText(t *testing.T) {
	const markup = `<script>alert(1)</script><img src=x onerror=alert(2)>`
	s := newSite(t, smallPool, server.Options{Name: markup})
	pool := everyUse()
	pool.sequences[0].Label = markup
	pool.sequences[0].Last = markup
	s.freeze(t, pool)
	s.replace(chatRoute, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": {\"content\": %q}}]}\n\n", markup)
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
	s.replace(chatRoute, hang)
	b := s.open(t)
	b.awaitText("#reuse", `0 cached.*`)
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
	b.awaitText("#status, #reuse", `Live\|0 cached.*`)
	require.Equal(t, "prompt,false", b.eval(`[document.activeElement.id, $("#unlock").checkVisibility()]`))
	require.NotContains(t, b.eval(`location.href`), "sesame")
}

func TestThePageIsPlainlyStaleUntilTheServerIsBack(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	b := s.open(t, "ERR_EMPTY_RESPONSE", "ERR_CONNECTION_RESET", "status of 503")
	const greyed = `["#map", "#sequences", "#hits", "#speed", "#tokens", "#reuse"].map(part => {
		let e = $(part);
		while (e && getComputedStyle(e).filter === "none") e = e.parentElement;
		return e !== null;
	})`
	release := make(chan struct{})
	for cause, handler := range map[string]http.HandlerFunc{
		"No answer from the server": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"The server says: .*503": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
		},
		"No answer.*": func(w http.ResponseWriter, r *http.Request) { // It hangs, and then answers.
			select {
			case <-release:
				s.handler.ServeHTTP(w, r)
			case <-r.Context().Done():
				t.Error("the page looked live until its request timed out")
			}
		},
	} {
		b.awaitText("#status, #stale", `Live\|`)
		b.await(greyed, `(false,?){6}`)
		s.replace("/cache/live", handler)
		b.awaitText("#status, #stale", `Not live\|`+cause+`\. What you see is from \d.*`)
		b.await(greyed, `(true,?){6}`)
		s.replaced.Clear()
		select {
		case release <- struct{}{}:
		default:
		}
	}
	s.freeze(t, everyUse())
	b.awaitText("#status, #count-shared", `Live\|2`)
}

func TestAPhoneGetsAnIntroductionAndOneColumn(t *testing.T) {
	s := newSite(t, smallPool, server.Options{Name: strings.Repeat("long", 30)})
	pool := everyUse()
	pool.sequences[0].Last = strings.Repeat("wide", 30)
	s.freeze(t, pool)
	b := s.open(t)
	b.do(chromedp.EmulateViewport(320, 640))
	b.awaitText("#sequences th", `r1\|r2`)
	b.awaitText("#about", `[^.]+ cache[^.]+\.[^.]+\.`)
	b.awaitText("#legend li", `(\d+ \w+ [^|]+\|?){5}`)
	for question, want := range map[string]string{
		`$("#about").getBoundingClientRect().bottom < innerHeight`:                                  "true",
		`new Set($$("main .card:not([hidden])").map(e => e.offsetLeft + " " + e.offsetWidth)).size`: "1",
		`$$("html, .card, .scroll, #tokens").some(e => e.scrollWidth > e.clientWidth)`:              "false",
		`$$("main button").every(e => e.offsetHeight >= 44)`:                                        "true",
		`parseFloat(getComputedStyle($("#prompt")).fontSize) >= 16 /* or Safari zooms */`:           "true",
	} {
		b.await(question, want)
	}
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
