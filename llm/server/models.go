package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/quire/quire/llm"
)

// served is a model with its name in /v1/models.
type served struct {
	*llm.Model
	name string
}

// servedModels returns the server's own model, and then those beside it. No two have the same task.
func servedModels(own *llm.Model, options *Options) ([]served, error) {
	models := []served{{own, cmp.Or(options.Name, own.Config().Model)}}
	for _, beside := range []struct {
		*llm.Model
		task llm.Task
	}{{options.Embedder, llm.Embedding}, {options.Reranker, llm.Reranking}} {
		switch {
		case beside.Model == nil:
		case beside.Task() != beside.task:
			return nil, fmt.Errorf("%s is for %s, not for %s", beside.Config().Model, beside.Task(), beside.task)
		case beside.task == own.Task():
			return nil, fmt.Errorf("%s and %s are both for %s, but a server has one model for each task",
				own.Config().Model, beside.Config().Model, beside.task)
		default:
			models = append(models, served{beside.Model, beside.Config().Model})
		}
	}
	return models, nil
}

// named returns the model that has a name, if there is one.
func (s *Server) named(name string) (_ served, found bool) {
	i := slices.IndexFunc(s.models, func(m served) bool { return m.name == name })
	if i < 0 {
		return served{}, false
	}
	return s.models[i], true
}

// namedIn returns the model that a body names, or for any other name the server's own.
func (s *Server) namedIn(b *body) *llm.Model {
	var name string
	b.is("model", &name)
	m, _ := s.named(name)
	return cmp.Or(m.Model, s.model)
}

var (
	taskRoutes = map[llm.Task]string{
		llm.Generation: "/v1/chat/completions", llm.Embedding: embeddingsRoute, llm.Reranking: rerankRoute,
	}
	taskFlags = map[llm.Task]string{
		llm.Generation: "--model", llm.Embedding: "--embedding-model", llm.Reranking: "--rerank-model",
	}
)

// modelFor returns the model for a task. It answers under any name but that of a model for another task.
func (s *Server) modelFor(task llm.Task, b *body) (served, error) {
	wrong := func(format string, args ...any) error {
		return &llm.RequestError{Field: "model", Reason: fmt.Sprintf(format, args...), Code: llm.WrongTask}
	}
	i := slices.IndexFunc(s.models, func(m served) bool { return m.Task() == task })
	if i < 0 {
		return served{}, wrong("the server has no model for %s, which %s would give it; %s is for %s, at %s",
			task, taskFlags[task], s.name, s.model.Task(), taskRoutes[s.model.Task()])
	}
	var name string
	b.is("model", &name)
	if other, found := s.named(name); found && name != s.models[i].name {
		return served{}, wrong("%s is for %s, at %s; the model for %s is %s",
			name, other.Task(), taskRoutes[other.Task()], task, s.models[i].name)
	}
	return s.models[i], nil
}

// generating is withBody for a route that needs a model that generates.
func (s *Server) generating(handle func(*exchange, *body) error) handler {
	return s.withBody(func(x *exchange, b *body) error {
		if _, err := s.modelFor(llm.Generation, b); err != nil {
			return err
		}
		return handle(x, b)
	})
}

func (s *Server) describeModel(m served) map[string]any {
	description := map[string]any{
		"id":            m.name,
		"object":        "model",
		"created":       s.started.Unix(),
		"owned_by":      "quire",
		"max_model_len": m.ContextLength(),
		"task":          m.Task(),
	}
	if m.Task() == llm.Embedding {
		description["dimensions"], _ = m.Dimensions()
	}
	return description
}

func (s *Server) listModels(x *exchange) error {
	data := listOf(len(s.models), func(i int) any { return s.describeModel(s.models[i]) })
	return x.answer(object{{"object", "list"}, {"data", data}})
}

func (s *Server) showModel(x *exchange) error {
	m, found := s.named(x.request.PathValue("name"))
	if !found {
		return &statusError{http.StatusNotFound, "model_not_found",
			"there is no such model; /v1/models lists those that are served"}
	}
	return x.answer(s.describeModel(m))
}
