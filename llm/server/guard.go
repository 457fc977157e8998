package server

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// guard checks API keys, and on loopback the Host and Origin headers. Any page that a user visits can make
// their browser call a server on loopback, under the page's Origin or a Host that resolves there.
type guard struct {
	keys           atomic.Pointer[keyring]
	hosts, origins []string
}

// listenerKey finds the address that Serve listens on in a request's context.
type listenerKey struct{}

func newGuard(options *Options) (*guard, error) {
	keys := options.Keys
	if options.APIKey != "" {
		keys = append([]Key{{Secret: options.APIKey}}, keys...)
	}
	ring, err := newKeyring(keys, nil)
	if err != nil {
		return nil, err
	}
	g := &guard{}
	g.keys.Store(ring)
	for _, host := range options.AllowHosts {
		if host == "" || strings.ContainsAny(host, "/ ") {
			return nil, fmt.Errorf("the allowed host %q is not a name such as llm.example.com", host)
		}
		g.hosts = append(g.hosts, hostName(host))
	}
	for _, origin := range options.AllowOrigins {
		origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
		u, err := url.Parse(origin)
		if origin != "*" && (err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host) {
			return nil, fmt.Errorf("the allowed origin %q is not one such as https://app.example.com", origin)
		}
		g.origins = append(g.origins, origin)
	}
	return g, nil
}

// admit identifies the caller, or returns why the request is refused. It answers a CORS preflight itself.
func (g *guard) admit(x *exchange, needsKey bool) (answered bool, err error) {
	r, header := x.request, x.Header()
	origin := r.Header.Get("Origin")
	local := onLoopback(r)
	shared := origin != "" && allowed(g.origins, strings.ToLower(origin))
	header.Add("Vary", "Origin")
	switch {
	case local && !isLoopback(hostName(r.Host)) && !allowed(g.hosts, hostName(r.Host)):
		return false, &statusError{http.StatusForbidden, "host_not_allowed",
			"the Host header names another server; --allow-host admits a proxy"}
	case local && origin != "" && !shared && !g.isOwn(origin, r.Host):
		return false, &statusError{http.StatusForbidden, "origin_not_allowed",
			"the request comes from another site's page; --allow-origin admits it"}
	case shared:
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Expose-Headers", "Retry-After, Request-Id, "+requestIDHeader+", "+nodeHeader)
	}
	if shared && r.Method == http.MethodOptions { // A preflight never carries the key.
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		x.WriteHeader(http.StatusNoContent)
		return true, nil
	}
	var known bool
	x.caller, known = g.keys.Load().find(r.Header)
	if needsKey && !known {
		header.Set("WWW-Authenticate", "Bearer")
		return false, &statusError{http.StatusUnauthorized, "invalid_api_key",
			"the API key is missing or wrong: send it as Authorization: Bearer KEY, or as X-Api-Key: KEY"}
	}
	return false, nil
}

// isOwn reports whether an origin is that of the server's page, directly or behind a proxy.
func (g *guard) isOwn(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && (strings.EqualFold(u.Host, host) || slices.Contains(g.hosts, hostName(u.Host)))
}

func allowed(list []string, name string) bool {
	return slices.Contains(list, name) || slices.Contains(list, "*")
}

// onLoopback reports whether Serve listens on loopback. If the handler is mounted in another
// server, it goes by the address at which the request arrived.
func onLoopback(r *http.Request) bool {
	address, ok := r.Context().Value(listenerKey{}).(*net.TCPAddr)
	if !ok {
		address, ok = r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	}
	return ok && address.IP.IsLoopback()
}

func isLoopback(name string) bool {
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}

// hostName drops a port, brackets and a final dot.
func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}
