package llm_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestFillTakesWhatEncodingJSONWrites(t *testing.T) {
	type host struct {
		Addresses []netip.Addr
		Key       []byte
		Extra     *json.RawMessage
		Serial    *big.Int
		Load      json.Number
		Uptime    time.Duration
	}
	want := host{
		[]netip.Addr{netip.MustParseAddr("192.0.2.1")}, []byte("key"), new(json.RawMessage(`{"a":1}`)),
		big.NewInt(12), "0.5", time.Second,
	}
	written, err := json.Marshal(want)
	require.NoError(t, err)
	m := openWith(t, "")
	request := llm.Request{Messages: hello, MaxTokens: 200, AdjustLogits: prefers(t, m, string(written))}
	got, err := llm.Fill[host](t.Context(), m, request)
	require.NoError(t, err)
	require.Equal(t, want, got)

	request.AdjustLogits = prefers(t, m, "99999999999999999999")
	_, err = llm.Fill[time.Duration](t.Context(), m, request)
	require.NoError(t, err)

	_, err = llm.SchemaOf[struct {
		Count int `json:"count,string"`
	}]()
	require.ErrorContains(t, err, "Count")
}
