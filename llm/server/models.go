package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// served is a model as one request uses it.
type served struct {
	serving.Card
	serving.Model
}

// modelServer is a server with the model that a request has chosen.
type modelServer struct {
	*Server
	model served
}

// cards returns the server's own models, and then those that only other nodes have. No two have one name.
func (s *Server) cards() (cards []serving.Card) {
	for _, m := range s.models {
		cards = append(cards, m.card)
	}
	present, _ := s.cluster.Cards()
	for _, card := range present {
		if _, found := named(cards, card.Name); !found {
			cards = append(cards, card)
		}
	}
	return cards
}

func named(cards []serving.Card, name string) (_ serving.Card, found bool) {
	i := slices.IndexFunc(cards, func(card serving.Card) bool { return card.Name == name })
	if i < 0 {
		return serving.Card{}, false
	}
	return cards[i], true
}

var (
	taskRoutes = map[llm.Task]string{
		llm.Generation: "/v1/chat/completions", llm.Embedding: embeddingsRoute, llm.Reranking: rerankRoute,
	}
	taskFlags = map[llm.Task]string{
		llm.Generation: "--model", llm.Embedding: "--embedding-model", llm.Reranking: "--rerank-model",
	}
)

// choose returns the model for a task that a name stands for. A task's only model answers under any name but
// that of another model. Among several, a request without a name gets the server's own.
func (s *Server) choose(task llm.Task, name string) (serving.Card, error) {
	wrong := func(format string, args ...any) error {
		return &llm.RequestError{Field: "model", Reason: fmt.Sprintf(format, args...), Code: llm.WrongTask}
	}
	all := s.cards()
	fit := slices.DeleteFunc(slices.Clone(all), func(card serving.Card) bool { return card.Task != task })
	if card, found := named(fit, name); found {
		return card, nil
	}
	_, absent := s.cluster.Cards()
	absent = slices.DeleteFunc(absent, func(card serving.Card) bool { return card.Task != task })
	other, exists := named(all, name)
	// The route of an absent model waits a moment for a node, and then says that there is none.
	switch lost, wasThere := named(absent, name); {
	case wasThere && !exists:
		return lost, nil
	case len(fit) == 0 && len(absent) > 0 && !exists:
		return absent[0], nil
	case len(fit) == 0:
		own := all[0]
		return serving.Card{}, wrong("the server has no model for %s, which %s would give it; %s is for %s, at %s",
			task, taskFlags[task], own.Name, own.Task, taskRoutes[own.Task])
	case exists:
		return serving.Card{}, wrong("%s is for %s, at %s; the model for %s is %s",
			name, other.Task, taskRoutes[other.Task], task, namesOf(fit))
	case len(fit) == 1, name == "" && s.hosting(fit[0]) != nil:
		return fit[0], nil
	}
	return serving.Card{}, &statusError{http.StatusNotFound, "model_not_found",
		fmt.Sprintf("the cluster has several models for %s, so model must be %s", task, namesOf(fit))}
}

func namesOf(cards []serving.Card) string {
	var names []string
	for _, card := range cards {
		names = append(names, card.Name)
	}
	return strings.Join(names, " or ")
}

// hosting returns the server's own model with a card, or nil.
func (s *Server) hosting(card serving.Card) *hosted {
	for _, m := range s.models {
		if m.card.Name == card.Name && m.card.Task == card.Task {
			return m
		}
	}
	return nil
}

func nameIn(b *body) (name string) {
	b.is("model", &name)
	return name
}

// modelFor returns the model for a task that a name stands for, ready for the calls of an exchange.
func (s *Server) modelFor(x *exchange, task llm.Task, name string) (served, error) {
	card, err := s.choose(task, name)
	if err != nil {
		return served{}, err
	}
	x.route, err = s.cluster.Route(x.ctx, card)
	if err != nil {
		return served{}, err
	}
	return served{x.route.Card(), x.route}, nil
}

// anyModel is modelFor on a route that suits every task. An unknown name counts as one for the server's own task.
func (s *Server) anyModel(x *exchange, name string) (served, error) {
	card, _ := named(s.cards(), name)
	return s.modelFor(x, cmp.Or(card.Task, s.own.Task()), name)
}

// generating is withBody for a route that needs a model that generates.
func (s *Server) generating(handle func(*modelServer, *exchange, *body) error) handler {
	return s.withBody(func(x *exchange, b *body) error {
		model, err := s.modelFor(x, llm.Generation, nameIn(b))
		if err != nil {
			return err
		}
		return handle(&modelServer{s, model}, x, b)
	})
}

func (s *Server) describeModel(card serving.Card) map[string]any {
	description := map[string]any{
		"id":            card.Name,
		"object":        "model",
		"created":       s.started.Unix(),
		"owned_by":      "quire",
		"max_model_len": card.Context,
		"task":          card.Task,
	}
	if card.Task == llm.Embedding {
		description["dimensions"] = card.Dimensions
	}
	return description
}

func (s *Server) listModels(x *exchange) error {
	cards := s.cards()
	data := listOf(len(cards), func(i int) any { return s.describeModel(cards[i]) })
	return x.answer(object{{"object", "list"}, {"data", data}})
}

func (s *Server) showModel(x *exchange) error {
	card, found := named(s.cards(), x.request.PathValue("name"))
	if !found {
		return &statusError{http.StatusNotFound, "model_not_found",
			"there is no such model; /v1/models lists those that are served"}
	}
	return x.answer(s.describeModel(card))
}
