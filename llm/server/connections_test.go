package server

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// fakeConn notes that it was closed.
type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

// burstListener always has another connection.
type burstListener struct{ net.Listener }

func (burstListener) Accept() (net.Conn, error) { return &fakeConn{}, nil }

func acceptMany(t *testing.T, cs *connections, count int) (accepted []*connection) {
	for range count {
		conn, err := cs.listen(burstListener{}).Accept()
		require.NoError(t, err)
		cs.noteState(conn, http.StateNew)
		accepted = append(accepted, conn.(*connection))
	}
	return accepted
}

func isClosed(c *connection) bool { return c.Conn.(*fakeConn).closed }

func TestABurstOfConnectionsPushesOutNoneThatHasHadNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs, start := newConnections(), time.Now()
		first := acceptMany(t, cs, 1)[0]
		for !isClosed(first) {
			acceptMany(t, cs, 1)
			require.LessOrEqual(t, cs.bytes, idleBytes+connectionBytes)
		}
		require.Equal(t, graceTime, time.Since(start))
	})
}

func TestAmongNewConnectionsThoseWithTheLargestHeadersGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs := newConnections()
		accepted := acceptMany(t, cs, 1000)
		for _, c := range accepted[1:] {
			cs.charge(c, 128<<10)
			require.LessOrEqual(t, cs.bytes, idleBytes+graceBytes)
		}
		require.False(t, isClosed(accepted[0]))
		require.True(t, isClosed(accepted[1]))
	})
}

func TestATenantsBodyOutlastsTheSlowHeadersAndBodiesOfOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs := newConnections()
		quiet := acceptMany(t, cs, 1)[0]
		markTenant(cs.withConnection(t.Context(), quiet), "quiet")
		var oldest []*connection
		for i := range 5000 {
			pair := acceptMany(t, cs, 2)
			markTenant(cs.withConnection(t.Context(), pair[0]), "noisy")
			if i == 0 {
				oldest = pair
			}
		}
		require.False(t, isClosed(quiet))
		require.True(t, isClosed(oldest[0]))
		require.True(t, isClosed(oldest[1]))
	})
}
