// Package browser tests the server's page in Chromium.
package browser

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

const patience = 30 * time.Second

var stopBrowser = func() {}

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

// startBrowser starts the one Chromium that all tests have a tab in. As root, chromedp turns its sandbox off.
var startBrowser = sync.OnceValues(func() (context.Context, error) {
	// The defaults have --disable-background-networking, --disable-sync and --no-first-run.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.Flag("disable-component-update", true), chromedp.DisableGPU)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	browser, _ := chromedp.NewContext(allocator)
	stopBrowser = func() {
		_ = chromedp.Cancel(browser) // Lets it end by itself; if it does not, stop kills it.
		stop()
	}
	return browser, chromedp.Do(browser)
})

// site is a server, mounted under a prefix, whose routes a test can replace.
type site struct {
	url      string
	model    *llm.Model
	handler  *server.Server
	replaced sync.Map // handlers, by route
}

func newSite(t testing.TB, config llm.Config, options server.Options) *site {
	t.Helper()
	if _, err := exec.LookPath("chromium"); err != nil && os.Getenv("QUIRE_BROWSER") != "1" {
		t.Skip("there is no chromium; QUIRE_BROWSER=1 makes that a failure")
	}
	config.Model = "../../llm/testdata/" + cmp.Or(config.Model, "llama")
	config.Workers = 1
	model, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	handler, err := server.New(model, options)
	require.NoError(t, err)
	s := &site{model: model, handler: handler}
	routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if replacement, ok := s.replaced.Load(r.URL.Path); ok {
			replacement.(http.HandlerFunc)(w, r)
		} else {
			handler.ServeHTTP(w, r)
		}
	})
	listener := httptest.NewServer(http.StripPrefix("/quire", routes))
	t.Cleanup(listener.Close)
	s.url = listener.URL + "/quire/"
	return s
}

func (s *site) replace(route string, handler http.HandlerFunc) { s.replaced.Store(route, handler) }

const chatRoute = "/v1/chat/completions"

// amendChats sets fields in the chat requests that the site gets.
func (s *site) amendChats(fields map[string]any) {
	s.replace(chatRoute, func(w http.ResponseWriter, r *http.Request) {
		body := map[string]any{}
		_ = json.NewDecoder(r.Body).Decode(&body) // The server refuses what is left empty.
		maps.Copy(body, fields)
		text, _ := json.Marshal(body)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
		s.handler.ServeHTTP(w, r)
	})
}

// hang is a handler that never answers.
func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// post sends another client's request, which lasts until its answer ends or stop is called.
func (s *site) post(t *testing.T, route, body string) (stop func()) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+route, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // Its context ends it.
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	go func() { _, _ = io.Copy(io.Discard, response.Body) }()
	return stop
}

// tab is the page in a browser. The test fails if the page requests anything outside the site, or
// logs anything to the console.
type tab struct {
	t   testing.TB
	ctx context.Context

	mutex    sync.Mutex
	requests []string
	console  []string
}

// open visits the site. The console may have messages with the tolerated text.
func (s *site) open(t testing.TB, tolerated ...string) *tab {
	t.Helper()
	browser, err := startBrowser()
	require.NoError(t, err)
	ctx, closeTab := chromedp.NewContext(browser)
	b := &tab{t: t, ctx: ctx}
	require.NoError(t, chromedp.Listen(ctx, b.record))
	t.Cleanup(func() {
		closeTab()
		b.mutex.Lock()
		defer b.mutex.Unlock()
		require.Contains(t, b.requests, s.url+"static/page.js")
		for _, url := range b.requests {
			require.True(t, strings.HasPrefix(url, s.url), "a request for %s", url)
		}
		for _, message := range b.console {
			inMessage := func(text string) bool { return strings.Contains(message, text) }
			require.True(t, slices.ContainsFunc(tolerated, inMessage), "in the console: %s", message)
		}
	})
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(s.url))
	return b
}

func (b *tab) record(event any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.console = append(b.console, e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.console = append(b.console, "a call of console."+string(e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError {
			b.console = append(b.console, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *tab) requested(route string) (times int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, url := range b.requests {
		if strings.HasSuffix(url, route) {
			times++
		}
	}
	return times
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// write replaces the prompt, as pasting does.
func (b *tab) write(text string) {
	b.t.Helper()
	b.eval(`$("#prompt").focus(), $("#prompt").select()`)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(b.t, err)
}

func (b *tab) setScheme(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	require.NoError(b.t, err)
}

// eval returns the value of an expression as text. The expression has $ and $$ to find elements.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	script := fmt.Sprintf(`(async ($, $$) => String((%s)))(
		s => document.querySelector(s), s => [...document.querySelectorAll(s)])`, expression)
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, expression)
	return value
}

// await waits until all of an expression's value matches a pattern.
func (b *tab) await(expression, pattern string) {
	b.t.Helper()
	wanted := regexp.MustCompile(`(?s)^(?:` + pattern + `)$`)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		value := b.eval(expression)
		if wanted.MatchString(value) {
			return
		}
		require.False(b.t, time.Now().After(deadline), "%s is still %q, not %q", expression, value, pattern)
	}
}

func (b *tab) awaitText(selector, pattern string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`$$(%q).map(e => e.textContent).join("|")`, selector), pattern)
}
