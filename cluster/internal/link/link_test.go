package link

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func keyOf(t testing.TB, secret string) *Key {
	key, err := NewKey([]byte(secret))
	require.NoError(t, err)
	return key
}

func open(t testing.TB, c Config) *Link {
	c.Key, c.Logger = keyOf(t, "secret"), slog.New(slog.DiscardHandler)
	l, err := Open(c)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l
}

// pair returns two links through a hub, of which the second serves streams.
func pair(t testing.TB, serve func(*Conn)) (a, b *Link) {
	hub := open(t, Config{Listen: "127.0.0.1:0"})
	a, b = open(t, Config{Join: []string{hub.Address()}}), open(t, Config{Join: []string{hub.Address()}})
	b.Accept(serve)
	awaitListener(t, a, b)
	return a, b
}

// awaitListener waits until one link reaches another.
func awaitListener(t testing.TB, from, to *Link) {
	subject := to.Subject("ping", to.ID())
	to.Handle("ping", func(m Message) { m.Reply([]byte("pong")) })
	to.Listen(subject, "")
	answers := func() bool { return string(askOnce(from, subject).Data) == "pong" }
	require.Eventually(t, answers, time.Minute, time.Millisecond)
}

func askOnce(l *Link, subject Subject) Message {
	replies := l.Ask(nil, subject)
	defer replies.Close()
	m, _ := replies.Next(context.Background(), time.Now().Add(time.Second))
	return m
}

func TestAStreamCarriesMoreThanAMessageBothWays(t *testing.T) {
	a, b := pair(t, func(c *Conn) { _, _ = io.CopyN(c, c, 3<<20) })
	sent := make([]byte, 3<<20)
	_, _ = rand.Read(sent)
	c := a.Dial(t.Context(), b.ID(), 1000)
	go func() { _, _ = c.Write(sent) }()
	got, err := io.ReadAll(c)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got))
	require.Eventually(t, func() bool { return a.Streams()+b.Streams() == 0 }, time.Minute, time.Millisecond)
}

func TestAWriterWaitsForItsReaderWithoutLosingTheStream(t *testing.T) {
	t.Parallel()
	var written atomic.Int64
	ended := make(chan struct{})
	a, b := pair(t, func(c *Conn) {
		defer close(ended)
		for _, err := c.Write(make([]byte, 100)); err == nil; _, err = c.Write(make([]byte, 100)) {
			written.Add(100)
		}
	})
	c := a.Dial(t.Context(), b.ID(), 1000)
	_, err := c.Write([]byte("go"))
	require.NoError(t, err)
	time.Sleep((silentBeats + 2) * beatInterval)
	require.EqualValues(t, 1000, written.Load())
	_, err = io.ReadFull(c, make([]byte, 5000))
	require.NoError(t, err)
	require.NoError(t, c.Close())
	<-ended
}

func TestAStreamFailsWithItsCause(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]func(b *Link, c *Conn){
		"a frame was lost": func(_ *Link, c *Conn) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.sent++ // The next heartbeat shows it.
		},
		"has given it up": func(b *Link, _ *Conn) { b.failConns(ErrBroken) },
		"is gone":         func(b *Link, _ *Conn) { b.Close() },
		"is silent": func(_ *Link, c *Conn) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.beat.Stop()
		},
	} {
		a, b := pair(t, func(c *Conn) {
			_, _ = c.Write([]byte("ready"))
			<-c.Context().Done()
		})
		c := a.Dial(t.Context(), b.ID(), 1000)
		_, _ = c.Write([]byte("go"))
		_, err := io.ReadFull(c, make([]byte, 5))
		require.NoError(t, err)
		b.mu.Lock()
		served := slices.Collect(maps.Keys(b.conns))[0]
		b.mu.Unlock()
		fault(b, served)
		_, err = io.ReadAll(c)
		require.ErrorIs(t, err, ErrBroken, want)
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyTheLastOfSeveralChangesCounts(t *testing.T) {
	a, b := pair(t, nil)
	subject := b.Subject("ping", "other")
	for changes := range 6 {
		for i := range changes {
			b.setInterest(subject, "group", i%2 == 0)
		}
		awaitListener(t, b, a) // Its message follows the changes.
		require.Equal(t, changes%2 == 0, askOnce(a, subject).Undelivered, "%d changes", changes)
		b.Ignore(subject, "group")
	}
}

func TestAHubTakesOnlyCertificatesFromItsKey(t *testing.T) {
	hub := open(t, Config{Listen: "127.0.0.1:0"})
	own, err := keyOf(t, "secret").mutualTLS()
	require.NoError(t, err)
	foreign, err := keyOf(t, "another").Issue(peerName)
	require.NoError(t, err)
	for _, address := range []address{hub.hub.address, hub.hub.address.forRoutes()} {
		greeting := func(certificates ...tls.Certificate) string {
			config := own.Clone()
			config.Certificates = certificates
			conn, err := tls.Dial("tcp", address.String(), config)
			require.NoError(t, err)
			defer func() { _ = conn.Close() }()
			text := make([]byte, 4)
			_, _ = io.ReadFull(conn, text)
			return strings.Trim(string(text), "\x00")
		}
		assert.NotEmpty(t, greeting(own.Certificates...))
		assert.Empty(t, greeting(foreign))
		assert.Empty(t, greeting())

		plain, err := net.Dial("tcp", address.String())
		require.NoError(t, err)
		_, _ = io.WriteString(plain, "CONNECT {}\r\nPING\r\n")
		text, _ := io.ReadAll(plain)
		assert.NotRegexp(t, "INFO|PONG", string(text))
		require.NoError(t, plain.Close())
	}
}

func TestASealedMessageOpensOnlyAsItWasSent(t *testing.T) {
	key := keyOf(t, "secret")
	sealed := key.seal("subject", "reply", []byte("a prompt"), []byte(" and more"))
	require.NotContains(t, string(sealed), "prompt")
	plain, err := key.open("subject", "reply", bytes.Clone(sealed))
	require.NoError(t, err)
	require.Equal(t, "a prompt and more", string(plain))
	for _, attempt := range []func([]byte) ([]byte, error){
		func(data []byte) ([]byte, error) { return key.open("other", "reply", data) },
		func(data []byte) ([]byte, error) { return key.open("subject", "other", data) },
		func(data []byte) ([]byte, error) { return key.open("subject", "reply", data[:5]) },
		func(data []byte) ([]byte, error) { return keyOf(t, "another").open("subject", "reply", data) },
	} {
		_, err := attempt(bytes.Clone(sealed))
		require.Error(t, err)
	}
}

func BenchmarkStream(b *testing.B) {
	block := make([]byte, 1<<20)
	from, to := pair(b, func(c *Conn) {
		for _, err := c.Write(block); err == nil; _, err = c.Write(block) {
		}
	})
	c := from.Dial(b.Context(), to.ID(), 2<<20)
	_, _ = c.Write([]byte("go"))
	into := make([]byte, len(block))
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		_, err := io.ReadFull(c, into)
		require.NoError(b, err)
	}
}
