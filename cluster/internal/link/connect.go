package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// A frozen peer is noticed after three pings without an answer.
	pingInterval = time.Second
	maxPingsOut  = 2

	writeTimeout  = 3 * time.Second
	dialTimeout   = 2 * time.Second
	reconnectWait = 100 * time.Millisecond
)

// parseJoin returns the hubs among Config.Join. There are none if those are the URLs of the operator's NATS.
func parseJoin(c *Config) (hubs []address, err error) {
	for _, entry := range c.Join {
		if !strings.Contains(entry, "://") {
			a, err := parseAddress(entry)
			if err != nil {
				return nil, err
			}
			hubs = append(hubs, a)
		} else if u, err := url.Parse(entry); err != nil || u.Host == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			// The error does not quote it, as it may hold a password.
			return nil, errors.New("a URL to join must be nats://HOST:PORT or tls://HOST:PORT")
		}
	}
	switch external := len(hubs) < len(c.Join); {
	case external && (len(hubs) > 0 || c.Listen != ""):
		return nil, errors.New("a cluster runs on its own hubs or on an external NATS, but both are given")
	case !external && c.Credentials != "":
		return nil, errors.New("credentials are only for an external NATS")
	case len(c.Join) == 0 && c.Listen == "":
		return nil, errors.New("there is neither an address to listen on nor one to join")
	}
	return hubs, nil
}

// dialer returns the function that connects to the configured hubs, or to the operator's NATS.
func (l *Link) dialer(c *Config, hubs []address, mutual *tls.Config) (func(...nats.Option) (*nats.Conn, error), error) {
	urls := c.Join
	var access []nats.Option
	if len(hubs) > 0 {
		urls, access = nil, []nats.Option{nats.Secure(mutual), nats.TLSHandshakeFirst()}
		for _, a := range hubs {
			urls = append(urls, "tls://"+a.String())
		}
	} else if slices.ContainsFunc(urls, func(u string) bool { return strings.HasPrefix(strings.ToLower(u), "tls:") }) {
		config, err := l.key.externalTLS()
		if err != nil {
			return nil, err
		}
		access = []nats.Option{nats.Secure(config)}
	}
	if c.Credentials != "" {
		if _, err := os.ReadFile(c.Credentials); err != nil { // NATS's client would read it only once it connects.
			return nil, fmt.Errorf("the credentials for NATS: %w", err)
		}
		access = append(access, nats.UserCredentials(c.Credentials))
	}
	return func(more ...nats.Option) (*nats.Conn, error) {
		return nats.Connect(strings.Join(urls, ","), append(more, access...)...)
	}, nil
}

// options returns those of the node's connection.
func (l *Link) options() []nats.Option {
	return []nats.Option{
		nats.Name("quire"), nats.NoEcho(), nats.Timeout(dialTimeout), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(maxPingsOut),
		nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(),
		nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.ReconnectBufSize(-1), // What is sent meanwhile would come too late.
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { l.setConnected(false, err) }),
		nats.ReconnectHandler(func(*nats.Conn) { l.setConnected(true, nil) }),
		nats.ClosedHandler(func(*nats.Conn) { signal(l.wake) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			l.logger.Warn("NATS reports", "problem", err)
		}),
	}
}

// refusal returns the error for a failed connection that trying again would not mend, and otherwise nil.
func refusal(err error, toHub bool) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted && toHub:
		return errors.New("the hub has another key: copy its key file to this node")
	case notTLS && toHub:
		return errors.New("what listens there is no hub: give the address of a node's --cluster, " +
			"or an external NATS as nats://HOST:PORT")
	case untrusted:
		return fmt.Errorf("NATS is not trusted; a certificate from the cluster's key needs that key, "+
			"and a tls:// URL with one of its hosts: %w", err)
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrSecureConnWanted):
		return err
	}
	return nil
}
