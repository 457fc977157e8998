package server

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/internal/wire"
	"github.com/quire/quire/llm"
)

// In a cluster a response is stored by the node that had its request, the keeper, whose id begins the response's.

var errNoResponse = &statusError{http.StatusNotFound, "response_not_found", "there is no stored response with that id"}

// keptID matches the id of a response in a cluster, whose random part is that of rand.Text.
var keptID = regexp.MustCompile(fmt.Sprintf(`^%s([A-Z2-7]{%d})[A-Z2-7]{26,64}$`, responsePrefix, serving.IDLength))

// keeperOf returns the keeper that an id names, or "".
func keeperOf(id string) string {
	if match := keptID.FindStringSubmatch(id); match != nil {
		return match[1]
	}
	return ""
}

// recall is a query about a stored response. It names no user, so the id is its proof.
type recall struct {
	Tenant, Salt, ID string
	Render, Delete   bool
}

// ownResponse answers a query from the server's own store, or returns nil.
func (s *Server) ownResponse(q recall) *response {
	r, found := s.responses.get(q.Tenant, q.ID)
	if !found || r.scope.salt != q.Salt {
		return nil
	}
	if q.Delete {
		s.responses.remove(q.Tenant, q.ID)
	}
	return r
}

// findResponse answers a query from the server's own store or from the keeper's, or returns nil.
func (s *Server) findResponse(ctx context.Context, q recall) (*response, error) {
	keeper := keeperOf(q.ID)
	if r := s.ownResponse(q); r != nil || keeper == "" || keeper == s.cluster.ID() {
		return r, nil
	}
	query, err := wire.Marshal(q)
	if err != nil {
		return nil, err
	}
	data, err := s.cluster.Recall(ctx, keeper, query)
	if len(data) == 0 {
		return nil, err
	}
	return decodeResponse(data)
}

// namedResponse returns the response that a path names.
func (s *Server) namedResponse(x *exchange, q recall) (*response, error) {
	q.Tenant, q.Salt, q.ID = x.caller.Tenant, x.request.Header.Get(saltHeader), x.request.PathValue("id")
	r, err := s.findResponse(x.ctx, q)
	if r == nil {
		return nil, cmp.Or(err, error(errNoResponse))
	}
	return r, nil
}

func (s *Server) showResponse(x *exchange) error {
	if stream := x.request.URL.Query().Get("stream"); stream != "" && stream != "false" {
		const reason = "a stored response cannot be streamed"
		return &llm.RequestError{Field: "stream", Reason: reason, Code: unsupportedValue}
	}
	r, err := s.namedResponse(x, recall{Render: true})
	if err != nil {
		return err
	}
	if err := s.hold(x, r.scope.user, requestBytes+2*r.size()); err != nil {
		return err
	}
	r, err = s.namedResponse(x, recall{Render: true}) // A request that waits must not keep a response in memory.
	if err != nil {
		return err
	}
	return x.answer(r.whole())
}

// whole returns a response that has ended, for a reply.
func (r *response) whole() any {
	if r.rendered != nil {
		return literal(r.rendered)
	}
	return r.describe()
}

func (s *Server) deleteResponse(x *exchange) error {
	r, err := s.namedResponse(x, recall{Delete: true})
	if err != nil {
		return err
	}
	return x.answer(object{{"id", r.id}, {"object", "response"}, {"deleted", true}})
}

// record is a response on its way to another server.
type record struct {
	ID, Previous, Tenant, Salt, User string
	Input, Output                    []recordBlock
	Rendered                         []byte
	Age                              time.Duration
}

type recordBlock struct {
	Kind                     blockKind
	Role, Text, CallID, Name string
	Joins                    bool
}

func (b block) record() recordBlock {
	return recordBlock{b.kind, b.role, b.text, b.callID, b.name, b.joins}
}

func (b recordBlock) block() block { return block{b.Kind, b.Role, b.Text, b.CallID, b.Name, b.Joins} }

func (r *response) encode(render bool) ([]byte, error) {
	rec := record{ID: r.id, Previous: r.previous, Tenant: r.scope.tenant, Salt: r.scope.salt, User: r.scope.user}
	rec.Age = time.Since(r.ended)
	for _, b := range r.input {
		rec.Input = append(rec.Input, b.record())
	}
	for _, b := range r.blocks {
		rec.Output = append(rec.Output, b.record())
	}
	if render {
		var text bytes.Buffer
		w := bufio.NewWriter(&text)
		if err := cmp.Or(encodeAll(w, r.whole()), w.Flush()); err != nil {
			return nil, err
		}
		rec.Rendered = text.Bytes()
	}
	return wire.Marshal(rec)
}

func decodeResponse(data []byte) (*response, error) {
	var rec record
	if err := wire.Unmarshal(data, &rec); err != nil {
		return nil, err
	}
	r := &response{
		id: rec.ID, previous: rec.Previous, scope: scope{tenant: rec.Tenant, salt: rec.Salt, user: rec.User},
		rendered: rec.Rendered, ended: time.Now().Add(-rec.Age),
	}
	for _, b := range rec.Input {
		r.input = append(r.input, b.block())
	}
	for i, b := range rec.Output {
		r.blocks = append(r.blocks, &outputBlock{block: b.block(), index: i})
	}
	r.bytes = responseBytes + len(rec.Salt) + bytesOf(r.input...)
	return r, nil
}

func (m clustered) Recall(ctx context.Context, query []byte) ([]byte, error) {
	var q recall
	if err := wire.Unmarshal(query, &q); err != nil {
		return nil, err
	}
	r := m.ownResponse(q)
	if r == nil {
		return nil, nil
	}
	if q.Delete {
		r = &response{id: r.id}
	}
	held, err := m.budget.replies.acquire(ctx, owner{r.scope.tenant, r.scope.user}, 2*r.size(), false)
	if err != nil {
		return nil, err
	}
	defer held.release()
	return r.encode(q.Render)
}

func (m clustered) Records() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, tenant := range m.responses.tenants() {
			for _, r := range slices.Collect(m.responses.all(tenant)) {
				data, err := r.encode(true)
				if err == nil && !yield(keeperOf(r.id), data) {
					return
				}
			}
		}
	}
}

func (m clustered) Inherit(record []byte, cleared func(tenant string) time.Time) error {
	r, err := decodeResponse(record)
	if err != nil {
		return err
	}
	m.responses.remove(r.scope.tenant, r.id) // It may have been sent before.
	m.responses.putAsOf(r.ended, owner{r.scope.tenant, r.scope.user}, r.id, r, r.size())
	if !r.ended.After(cleared(r.scope.tenant)) { // It is tested after the put, so that no order slips between the two.
		m.responses.remove(r.scope.tenant, r.id)
	}
	return nil
}
