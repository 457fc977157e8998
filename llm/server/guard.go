package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// guard decides who gets in. Any page that a user visits can make their browser call
// a server on loopback, under the page's Origin or a Host that resolves there.
type guard struct {
	key            *[sha256.Size]byte // hashed, so that comparing hides its length too
	hosts, origins []string
}

// listenerKey finds the address that Serve listens on in a request's context.
type listenerKey struct{}

func newGuard(options *Options) (*guard, error) {
	g := &guard{}
	if key := options.APIKey; strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the API key must be printable ASCII without spaces, or no client could send it")
	} else if key != "" {
		g.key = new(sha256.Sum256([]byte(key)))
	}
	for _, host := range options.AllowHosts {
		if host == "" || strings.ContainsAny(host, "/ ") {
			return nil, fmt.Errorf("the allowed host %q is not a name such as llm.example.com", host)
		}
		g.hosts = append(g.hosts, hostName(host))
	}
	for _, origin := range options.AllowOrigins {
		origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host) {
			return nil, fmt.Errorf("the allowed origin %q is not one such as https://app.example.com", origin)
		}
		g.origins = append(g.origins, origin)
	}
	return g, nil
}

// admit returns why a request is refused, or whether it has answered it, as a preflight.
func (g *guard) admit(x *exchange, needsKey bool) (answered bool, err error) {
	r, header := x.request, x.Header()
	origin, local := r.Header.Get("Origin"), onLoopback(r)
	shared := origin != "" && allowed(g.origins, strings.ToLower(origin))
	switch header.Add("Vary", "Origin"); {
	case local && !isLoopback(hostName(r.Host)) && !allowed(g.hosts, hostName(r.Host)):
		return false, &statusError{http.StatusForbidden, "the Host header names another server; --allow-host admits a proxy"}
	case local && origin != "" && !shared && !g.isOwn(origin, r.Host):
		return false, &statusError{http.StatusForbidden, "the request comes from another site's page; --allow-origin admits it"}
	case shared:
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Expose-Headers", "Retry-After")
	}
	if shared && r.Method == http.MethodOptions { // It never has the key.
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		x.WriteHeader(http.StatusNoContent)
		return true, nil
	}
	if needsKey && !g.hasKey(r) {
		header.Set("WWW-Authenticate", "Bearer")
		return false, &statusError{http.StatusUnauthorized, "the API key is missing or wrong: send it as Authorization: Bearer KEY"}
	}
	return false, nil
}

func (g *guard) hasKey(r *http.Request) bool {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(key)))
	return g.key == nil || subtle.ConstantTimeCompare(given[:], g.key[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// isOwn reports whether an origin is that of the server's page, directly or behind a proxy.
func (g *guard) isOwn(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && (strings.EqualFold(u.Host, host) || slices.Contains(g.hosts, hostName(u.Host)))
}

func allowed(list []string, name string) bool {
	return slices.Contains(list, name) || slices.Contains(list, "*")
}

// onLoopback goes by what Serve listens on, or in another's server by where the request arrived.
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
