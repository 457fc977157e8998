package server

import (
	"context"
	"net/http"

	"github.com/quire/quire/internal/serving"
)

const nodeHeader = "X-Quire-Node"

// Attach is how cluster.Node.Attach makes the server a node. It comes before the first request.
func (s *Server) Attach(join func(serving.Server) (serving.Cluster, error)) error {
	cluster, err := join(clustered{s})
	if err == nil {
		s.cluster = cluster
	}
	return err
}

func (s *Server) inCluster() bool { return s.cluster.ID() != "" }

func (s *Server) showCluster(x *exchange) error {
	switch {
	case !s.inCluster():
		return &statusError{http.StatusNotFound, "cluster_not_found",
			"the server is in no cluster: it has neither --cluster nor --join"}
	case !x.caller.Admin: // The figures would reveal other tenants' activity.
		return &statusError{http.StatusForbidden, "admin_key_required", "only an admin's key shows the cluster"}
	}
	return x.answer(s.cluster.Status(x.ctx))
}

// alone is the cluster of a server that has joined none.
type alone struct{ server *Server }

func (alone) Name() string                                { return "" }
func (alone) ID() string                                  { return "" }
func (alone) Cards() (present, absent []serving.Card)     { return nil, nil }
func (alone) Clear(context.Context, serving.Caller) error { return nil }
func (alone) Status(context.Context) any                  { return nil }
func (alone) Metrics() []serving.Metric                   { return nil }
func (alone) Drain()                                      {}

func (alone) Recall(context.Context, string, []byte) ([]byte, error) { return nil, nil }

func (alone) Unpin(context.Context, serving.Unpin) (serving.Unpinned, error) {
	return serving.Unpinned{}, nil
}

func (a alone) Route(_ context.Context, card serving.Card) (serving.Route, error) {
	return localRoute{a.server.hosting(card)}, nil
}

type localRoute struct{ *hosted }

func (r localRoute) Card() serving.Card { return r.card }
func (localRoute) Node() string         { return "" }

// clustered is the server as its node uses it. The rest of its methods are with what they are about.
type clustered struct{ *Server }

func (m clustered) Models() (models []serving.Hosted) {
	for _, h := range m.models {
		models = append(models, serving.Hosted{
			Card: h.card, Engine: h.Model, Own: h,
			Guest: func(requestBytes int) serving.Model { return guest{h, requestBytes} },
		})
	}
	return models
}

func (clustered) Describe(err error) *serving.Failure {
	status, f := describe(err)
	return &serving.Failure{Status: status, Code: f.Error.Code, Message: f.Error.Message, Field: f.Error.Param}
}
