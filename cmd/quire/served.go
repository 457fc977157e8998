package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/quire/quire/llm"
)

type retrievalFlags struct {
	EmbeddingModel       string   `placeholder:"MODEL" help:"Serve /v1/embeddings with this model, beside that of --model."`
	EmbeddingCacheMemory byteSize `placeholder:"SIZE" help:"Budget of its cache (default: a quarter of the memory that is left, up to 1GiB)."`
	EmbeddingPooling     string   `placeholder:"MODE" help:"Its pooling, as for --pooling."`
	RerankModel          string   `placeholder:"MODEL" help:"Serve /v1/rerank with this model, beside that of --model."`
	RerankCacheMemory    byteSize `placeholder:"SIZE" help:"Budget of its cache (default: likewise)."`
}

// Validate refuses a setting without its model.
func (f *retrievalFlags) Validate() error {
	switch {
	case f.EmbeddingCacheMemory != 0 && f.EmbeddingModel == "":
		return errors.New("--embedding-cache-memory needs --embedding-model")
	case f.EmbeddingPooling != "" && f.EmbeddingModel == "":
		return errors.New("--embedding-pooling needs --embedding-model")
	case f.RerankCacheMemory != 0 && f.RerankModel == "":
		return errors.New("--rerank-cache-memory needs --rerank-model")
	}
	return nil
}

// configs returns those of the models beside the server's own. They share its settings for the engine, and
// none that could change a vector or a score beyond rounding.
func (f *retrievalFlags) configs(own llm.Config) (configs []llm.Config) {
	add := func(name string, task llm.Task, budget byteSize, pooling string) {
		if name == "" {
			return
		}
		configs = append(configs, llm.Config{
			Model: name, Task: task, CacheMemory: int64(budget), Pooling: pooling,
			Progress: own.Progress, LoadProgress: own.LoadProgress, Logger: own.Logger,
			MaxBatchTokens: own.MaxBatchTokens, MaxSequences: own.MaxSequences, MaxQueue: own.MaxQueue,
			BlockSize: own.BlockSize, Kernels: own.Kernels, NoPrefixCache: own.NoPrefixCache,
		})
	}
	add(f.EmbeddingModel, llm.Embedding, f.EmbeddingCacheMemory, f.EmbeddingPooling)
	add(f.RerankModel, llm.Reranking, f.RerankCacheMemory, "")
	return configs
}

// servedModels is a server's own model, and then those beside it.
type servedModels []*llm.Model

// open opens the models. Call close even after an error.
func (s *servedModels) open(c *console, own *modelFlags, retrieval *retrievalFlags, logger *slog.Logger) error {
	progress := newProgress(c)
	defer progress.end()
	config, err := own.config(c, progress)
	if err != nil {
		return err
	}
	config.Logger = logger
	beside := retrieval.configs(config)
	for _, config := range beside { // A mistake in one of these should not wait for a large model to load.
		in, err := llm.Inspect(c.ctx, config)
		if err == nil && in.Refusal != "" {
			err = errors.New(in.Refusal)
		}
		if err != nil {
			return fmt.Errorf("the model for %s: %w", config.Task, err)
		}
	}
	for _, config := range append([]llm.Config{config}, beside...) {
		if len(*s) > 0 {
			config.Beside = (*s)[len(*s)-1]
		}
		model, err := llm.Open(c.ctx, config)
		progress.end()
		if err != nil {
			return err
		}
		*s = append(*s, model)
	}
	return nil
}

// beside returns the model for a task among those beside the server's own, or nil.
func (s *servedModels) beside(task llm.Task) *llm.Model {
	for _, model := range (*s)[1:] {
		if model.Task() == task {
			return model
		}
	}
	return nil
}

// close closes the server's own model last, as the others use its workers.
func (s *servedModels) close() (err error) {
	for _, model := range slices.Backward(*s) {
		err = errors.Join(err, model.Close())
	}
	return err
}
