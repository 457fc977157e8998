package cluster_test

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = []byte("0123456789abcdef0123456789abcdef")

// operatorsNATS starts a server that is no hub, and returns its host and port.
func operatorsNATS(t *testing.T, options natsserver.Options) string {
	options.Host, options.Port, options.NoSigs, options.NoLog = "127.0.0.1", natsserver.RANDOM_PORT, true, true
	s, err := natsserver.NewServer(&options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(t, s.ReadyForConnections(time.Minute))
	return s.Addr().String()
}

// join starts a node that serves the tiny Llama under the node's own name.
func join(t *testing.T, config cluster.Config) (*server.Server, *cluster.Node) {
	model, err := llm.Open(t.Context(), llm.Config{Model: "../llm/testdata/llama", CacheMemory: 8 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	s, err := server.New(model, server.Options{Name: config.Name})
	require.NoError(t, err)
	node, err := cluster.Start(config)
	require.NoError(t, err)
	t.Cleanup(node.Close)
	require.NoError(t, node.Attach(t.Context(), s))
	return s, node
}

var secretPrompt = strings.Repeat("the password is swordfish ", 10)

// requireAnswerFrom has one node ask for the model that only another has.
func requireAnswerFrom(t *testing.T, entry *server.Server, name string) {
	body := fmt.Sprintf(`{"model": %q, "prompt": %q, "max_tokens": 40, "logprobs": 20}`, name, secretPrompt)
	require.Eventually(t, func() bool {
		request := httptest.NewRequest(http.MethodPost, "/v1/completions", strings.NewReader(body))
		reply := httptest.NewRecorder()
		entry.ServeHTTP(reply, request)
		return reply.Code == http.StatusOK && reply.Header().Get("X-Quire-Node") == name
	}, time.Minute, 10*time.Millisecond)
}

func TestOthersOnTheOperatorsNATSLearnNothingAndChangeNothing(t *testing.T) {
	address := operatorsNATS(t, natsserver.Options{Username: "user", Password: "password", MaxPayload: 2048})
	url := "nats://user:password@" + address
	other, err := nats.Connect(url)
	require.NoError(t, err)
	defer other.Close()
	heard := make(chan *nats.Msg, 1<<14)
	_, err = other.ChanSubscribe(">", heard)
	require.NoError(t, err)
	require.NoError(t, other.Flush())

	entry, node := join(t, cluster.Config{Key: key, Join: []string{url}, Name: "entry"})
	join(t, cluster.Config{Key: key, Join: []string{url}, Name: "computing"})
	join(t, cluster.Config{Key: append([]byte("x"), key...), Join: []string{url}, Name: "of another cluster"})
	requireAnswerFrom(t, entry, "computing")
	require.Len(t, node.Status(t.Context()).Nodes, 2)

	count := len(heard)
	require.Greater(t, count, 40)
	for range count {
		m := <-heard
		require.Regexp(t, `^quire\.[0-9a-f]{12}\.[a-z]+\.[0-9a-f]{24}(\.\w+)?$`, m.Subject)
		require.NotRegexp(t, "swordfish|computing|Token", string(m.Data))
		require.NoError(t, other.PublishRequest(m.Subject, "elsewhere", m.Data))
		require.NoError(t, other.PublishRequest(m.Subject, cmp.Or(m.Reply, "elsewhere"), []byte("forged")))
	}
	require.NoError(t, other.Flush())
	requireAnswerFrom(t, entry, "computing")
	status := node.Status(t.Context())
	require.EqualValues(t, 2, status.Nodes[0].Models[0].Requests)

	_, err = cluster.Start(cluster.Config{Key: key, Join: []string{"nats://user:wrong@" + address}})
	require.ErrorIs(t, err, nats.ErrAuthorization)
	require.NotContains(t, err.Error(), "wrong")
}

func TestTheOperatorsNATSCanHaveMutualTLSFromTheKey(t *testing.T) {
	issued, err := cluster.IssueCertificate(key, "nats.example.com", "127.0.0.1")
	require.NoError(t, err)
	own, err := tls.X509KeyPair(issued.Certificate, issued.PrivateKey)
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(issued.Authority))
	address := operatorsNATS(t, natsserver.Options{TLSVerify: true, TLSTimeout: 30, TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{own}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}})

	entry, _ := join(t, cluster.Config{Key: key, Join: []string{"tls://" + address}, Name: "entry"})
	join(t, cluster.Config{Key: key, Join: []string{"tls://" + address}, Name: "computing"})
	requireAnswerFrom(t, entry, "computing")

	_, err = cluster.Start(cluster.Config{Key: append([]byte("x"), key...), Join: []string{"tls://" + address}})
	require.ErrorContains(t, err, "is not trusted")
	_, err = cluster.Start(cluster.Config{Key: key, Join: []string{"tls://" + operatorsNATS(t, natsserver.Options{})}})
	require.ErrorIs(t, err, nats.ErrSecureConnWanted)
}
