package server

import (
	"cmp"
	"fmt"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// hosted is one of the server's own models. It is a serving.Model.
type hosted struct {
	*llm.Model
	server *Server
	card   serving.Card
}

// hostModels sets the server's own model, and then those beside it. No two have the same task.
func (s *Server) hostModels() error {
	options := &s.options
	s.host(s.own, options.Name)
	for _, beside := range []struct {
		*llm.Model
		task llm.Task
	}{{options.Embedder, llm.Embedding}, {options.Reranker, llm.Reranking}} {
		switch {
		case beside.Model == nil:
		case beside.Task() != beside.task:
			return fmt.Errorf("%s is for %s, not for %s", beside.Config().Model, beside.Task(), beside.task)
		case beside.task == s.own.Task():
			return fmt.Errorf("%s and %s are both for %s, but a server has one model for each task",
				s.own.Config().Model, beside.Config().Model, beside.task)
		default:
			s.host(beside.Model, "")
		}
	}
	return nil
}

func (s *Server) host(model *llm.Model, name string) {
	c := model.Config()
	card := serving.Card{
		Name: cmp.Or(name, c.Model), Task: model.Task(), Context: model.ContextLength(), Vocabulary: model.Vocabulary(),
		MaxSequences: c.MaxSequences, MaxQueue: c.MaxQueue, Speculate: c.Speculate,
		ContextShift: c.ContextShift, NoPrefixCache: c.NoPrefixCache,
		Sampling: *cmp.Or(s.options.Sampling, new(DefaultSampling(model))), MaxTokens: s.options.MaxTokens,
	}
	card.Dimensions, card.Normalized = model.Dimensions()
	s.models = append(s.models, &hosted{model, s, card})
}
