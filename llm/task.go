package llm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quire/quire/llm/internal/source"
	"github.com/quire/quire/llm/model"
)

// Task is what a model is for. Its files decide that.
type Task = source.Task

// The tasks.
const (
	Generation = source.Generation // Generate, Stream, Score and the like
	Embedding  = source.Embedding  // Embed
	Reranking  = source.Reranking  // Rerank
)

// WrongTask is the Code of a RequestError for a request that the model is not for.
const WrongTask = "model_not_supported"

// Task returns what the model is for.
func (m *Model) Task() Task { return m.weights.Task }

// require refuses a request for another task than the model's.
func (m *Model) require(task Task) error {
	if m.Task() == task {
		return nil
	}
	reason := fmt.Sprintf("the model is for %s, not for %s", m.Task(), task)
	return &RequestError{Field: "model", Reason: reason, Code: WrongTask}
}

// checkTask refuses a model that is not for the task expected, and settings that its task has no use for.
func (c Config) checkTask(info model.Info) error {
	switch {
	case c.Task != "" && c.Task != Generation && info.Task == Generation:
		return fmt.Errorf("%s is for generation, not for %s. That takes an encoder, or a decoder with a "+
			"modules.json or a pooling_type; the architectures implemented are %s",
			c.name(), c.Task, strings.Join(source.PooledTypes(), ", "))
	case c.Task != "" && c.Task != info.Task:
		return fmt.Errorf("%s is for %s, not for %s", c.name(), info.Task, c.Task)
	case info.Task == Generation:
		return nil
	case c.ContextShift || c.Eviction.Policy != nil || c.SparsePrefill.Method != "" || c.CacheDir != "":
		return fmt.Errorf("%s is for %s, which does not go with context shift, eviction, sparse prefill "+
			"or a cache folder", c.name(), info.Task)
	case c.ChatTemplate != "" && !info.Pipeline.Chat:
		return errors.New("the model's texts do not go through a chat template, so it takes none")
	}
	return nil
}

// checkPooling refuses a pooling that the model cannot take, and an embedder that is left without any.
func (c Config) checkPooling(info model.Info) error {
	if c.Pooling != "" {
		return info.CheckPooling(c.Pooling)
	}
	if info.Task == Embedding && len(info.Pipeline.Pooling) == 0 {
		return fmt.Errorf("%s names no pooling, and the wrong one would give poor vectors. Choose that of the "+
			"model's card, such as cls for BGE or mean for MiniLM and E5, with --pooling, --embedding-pooling "+
			"or Config.Pooling", c.name())
	}
	return nil
}
