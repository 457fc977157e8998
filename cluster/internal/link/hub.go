package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"strconv"
	"time"

	nats "github.com/nats-io/nats-server/v2/server"
)

// routeOffset is added to a hub's port for the one on which other hubs reach it. NATS needs one for each.
const routeOffset = 1000

// address is a hub's.
type address struct {
	host string
	port int
}

func parseAddress(text string) (a address, err error) {
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		a.host = host
		a.port, err = strconv.Atoi(port)
	}
	if err != nil || a.port < 0 || a.port > math.MaxUint16-routeOffset {
		return a, fmt.Errorf("%q is not a host and a port up to %d, such as 10.0.0.1:7400",
			text, math.MaxUint16-routeOffset)
	}
	return a, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func (a address) forRoutes() address { return address{a.host, a.port + routeOffset} }

// claim checks that both of a hub's ports are free, and chooses them for port 0.
func (a address) claim() (address, error) {
	const tries = 50
	for try := 1; ; try++ {
		listener, err := net.Listen("tcp", a.String())
		if err != nil {
			return a, err
		}
		chosen := address{a.host, listener.Addr().(*net.TCPAddr).Port}
		routes, err := net.Listen("tcp", chosen.forRoutes().String())
		_ = listener.Close() // Neither has had a connection.
		if err == nil {
			return chosen, routes.Close()
		} else if a.port != 0 || try == tries {
			return a, fmt.Errorf("a hub also needs the port %d above its own, for other hubs: %w", routeOffset, err)
		}
	}
}

// hub is an embedded NATS server.
type hub struct {
	*nats.Server
	address address
}

func startHub(c *Config, id string, others []address, mutual *tls.Config) (*hub, error) {
	own, err := parseAddress(c.Listen)
	if err == nil {
		own, err = own.claim()
	}
	if err != nil {
		return nil, err
	}
	const handshakeSeconds = 5
	options := &nats.Options{
		ServerName: id, Host: own.host, Port: own.port, NoSigs: true, NoSystemAccount: true,
		TLSConfig: mutual, TLSVerify: true, TLSHandshakeFirst: true, TLSTimeout: handshakeSeconds,
		PingInterval: pingInterval, MaxPingsOut: maxPingsOut, WriteDeadline: writeTimeout,
		ConnectErrorReports: math.MaxInt32, ReconnectErrorReports: math.MaxInt32,
		Cluster: nats.ClusterOpts{
			Name: "quire", Host: own.host, Port: own.forRoutes().port, PoolSize: -1, ConnectRetries: math.MaxInt32,
			TLSConfig: mutual, TLSTimeout: handshakeSeconds,
			Compression: nats.CompressionOpts{Mode: nats.CompressionOff},
		},
	}
	if c.Advertise != "" {
		public, err := parseAddress(c.Advertise)
		if err != nil {
			return nil, err
		}
		options.ClientAdvertise, options.Cluster.Advertise = public.String(), public.forRoutes().String()
	}
	for _, other := range others {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats", Host: other.forRoutes().String()})
	}
	server, err := nats.NewServer(options)
	if err != nil {
		return nil, err
	}
	server.SetLogger(startLog{hubLog{c.Logger}}, false, false)
	server.Start()
	h := &hub{server, own}
	if ready := server.ReadyForConnections(10 * time.Second); !ready {
		h.stop()
		return nil, errors.New("the hub has not started; the log says why")
	}
	server.SetLogger(hubLog{c.Logger}, false, false)
	return h, nil
}

// awaitRoute waits a moment for the link to another hub, so that the node starts as a part of the cluster.
func (h *hub) awaitRoute(logger *slog.Logger) {
	for deadline := time.Now().Add(dialTimeout); h.NumRoutes() == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			logger.Warn("cannot reach another hub on its port for hubs, and keep trying", "port_offset", routeOffset)
			return
		}
	}
}

func (h *hub) stop() {
	if h != nil {
		h.Shutdown()
		h.WaitForShutdown()
	}
}

// hubLog passes on a hub's warnings and errors.
type hubLog struct{ *slog.Logger }

func (l hubLog) Warnf(format string, args ...any) {
	l.Warn("the hub reports", "problem", fmt.Sprintf(format, args...))
}

func (l hubLog) Errorf(format string, args ...any) { l.Warnf(format, args...) }
func (l hubLog) Fatalf(format string, args ...any) { l.Warnf(format, args...) }
func (hubLog) Noticef(string, ...any)              {}
func (hubLog) Debugf(string, ...any)               {}
func (hubLog) Tracef(string, ...any)               {}

// startLog leaves out a hub's warnings as it starts, which are advice on the options.
type startLog struct{ hubLog }

func (startLog) Warnf(string, ...any) {}
