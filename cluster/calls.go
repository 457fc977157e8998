package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/internal/wire"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

// A call takes one stream. The caller sends its length in 4 bytes and the call, and gets results until one is the last.

const (
	// maxCallBytes is room for the largest request, or for a stored response with its JSON.
	maxCallBytes = 48 << 20
	// maxArrivingBytes bounds the calls that are being received. After that the server's budget counts them.
	maxArrivingBytes = maxCallBytes
	// resultWindow is how far a node may send results ahead of a slow client. Then its engine pauses the request.
	resultWindow = 64 << 10
)

type method int

const (
	// These only read a request, so any node with the model will do.
	encodeMethod method = iota
	prepareMethod
	checkMethod
	prepareTextsMethod
	keysMethod
	tokenizerMethod

	// These are put up for auction.
	explainMethod
	streamMethod
	scoreMethod
	pinMethod
	embedMethod
	rerankMethod
	importMethod

	// These go to one particular node.
	exportMethod
	recallMethod
	inheritMethod
)

// computes reports whether a method takes a request through the model.
func (m method) computes() bool {
	return slices.Contains([]method{streamMethod, scoreMethod, pinMethod, embedMethod, rerankMethod}, m)
}

// call has the arguments of every method.
type call struct {
	Method  method
	Model   string
	Terms   *terms           `cbor:",omitempty"`
	Request *llm.Request     `cbor:",omitempty"`
	Texts   *llm.TextRequest `cbor:",omitempty"`
	Prompt  *messages.Prompt `cbor:",omitempty"`
	Pin     *serving.Pin     `cbor:",omitempty"`
	Known   int              `cbor:",omitempty"` // tokens that are scored, or that the caller has
	Wanted  int              `cbor:",omitempty"` // tokens that the caller hopes for
	Clears  []string         `cbor:",omitempty"` // the ids of the orders to clear that the caller has carried out
	Keeper  string           `cbor:",omitempty"`
	Data    []byte           `cbor:",omitempty"`
}

// result has the results of every method.
type result struct {
	// Any but the last result is a token, or a notice that the node would like to hand the call over.
	Token   *llm.Token `cbor:",omitempty"`
	Leaving bool       `cbor:",omitempty"`

	Failure *serving.Failure `cbor:",omitempty"`
	Outbid  float64          `cbor:",omitempty"` // the node's wait, if that is past the terms

	Tokens     []int32          `cbor:",omitempty"`
	Request    *llm.Request     `cbor:",omitempty"`
	Texts      *llm.TextRequest `cbor:",omitempty"`
	Job        *routing.Job     `cbor:",omitempty"`
	Reuse      *messages.Reuse  `cbor:",omitempty"`
	Scored     []llm.Token      `cbor:",omitempty"`
	Embeddings *llm.Embeddings  `cbor:",omitempty"`
	Ranking    *llm.Ranking     `cbor:",omitempty"`
	Count      int              `cbor:",omitempty"`
	Data       []byte           `cbor:",omitempty"`
}

// listener takes the results of a call before its last.
type listener struct {
	token   func(llm.Token) bool // false ends the call
	leaving func()               // may be called from another goroutine
}

func unavailable(format string, args ...any) *serving.Failure {
	return &serving.Failure{
		Status: http.StatusServiceUnavailable, Code: "service_unavailable", Message: fmt.Sprintf(format, args...),
	}
}

// open sends a call to another node, and returns the stream for its results.
func (n *Node) open(ctx context.Context, node string, c *call, window int) (*link.Conn, error) {
	data, err := wire.Marshal(c)
	if err != nil {
		return nil, err
	} else if len(data) > maxCallBytes {
		return nil, unavailable("the request has %d bytes, but at most %d can go to another node",
			len(data), maxCallBytes)
	}
	conn := n.link.Dial(ctx, node, window)
	// If this fails, so does reading, with the cause.
	_, _ = conn.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...))
	return conn, nil
}

// callPeer makes a call on another node, and returns its last result. The error is the context's, or says that
// the stream has broken.
func (n *Node) callPeer(ctx context.Context, node string, c *call, l listener) (result, error) {
	window := pullWindow
	if c.Method == streamMethod {
		window = resultWindow
	}
	conn, err := n.open(ctx, node, c, window)
	if err != nil {
		return result{Failure: n.server.Describe(err)}, nil
	}
	defer func() { _ = conn.Close() }()
	for results := wire.NewDecoder(conn); ; {
		var r result
		err := results.Decode(&r)
		switch {
		case ctx.Err() != nil:
			return result{}, ctx.Err()
		case errors.Is(err, link.ErrBroken):
			return result{}, err
		case err != nil:
			return result{}, fmt.Errorf("%w: %w", link.ErrBroken, err)
		case r.Leaving:
			go l.leaving()
		case r.Token == nil:
			return r, nil
		default:
			if more := l.token(*r.Token); !more {
				return result{}, nil
			}
		}
	}
}

// serve carries out another node's call.
func (n *Node) serve(conn *link.Conn) {
	c, bytes, err := n.receive(conn)
	if err != nil {
		return
	}
	ctx := conn.Context()
	// A write fails only with the stream, which ends the context.
	send := func(r result) bool { return wire.Write(conn, r) == nil }
	var last result
	switch m := n.model(c.Model); {
	case c.Method == recallMethod:
		last.Data, err = n.server.Recall(ctx, c.Data)
	case c.Method == inheritMethod:
		err = n.inherit(c.Keeper, c.Data)
	case m == nil:
		err = unavailable("the node %s does not have the model", n.name)
	case c.Method == exportMethod:
		m.export(conn, c)
		return
	default:
		last, err = m.execute(ctx, m.Guest(bytes), c, listener{
			token:   func(token llm.Token) bool { return send(result{Token: &token}) },
			leaving: func() { send(result{Leaving: true}) },
		})
	}
	if err != nil {
		last = result{Failure: n.server.Describe(err)}
	}
	send(last)
}

func (n *Node) receive(conn *link.Conn) (_ *call, bytes int, err error) {
	var length uint32
	if err := binary.Read(conn, binary.LittleEndian, &length); err != nil {
		return nil, 0, err
	} else if length > maxCallBytes {
		return nil, 0, errors.New("the call is too large")
	}
	if length > resultWindow { // A smaller one has arrived whole, and must not queue behind large ones.
		if err := n.arriving.Acquire(conn.Context(), int64(length)); err != nil {
			return nil, 0, err
		}
		defer n.arriving.Release(int64(length))
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(conn, data); err != nil {
		return nil, 0, err
	}
	var c call
	return &c, len(data), wire.Unmarshal(data, &c)
}
