package source

import (
	"maps"
	"slices"

	"github.com/quire/quire/llm/internal/settings"
)

// ClassifierLayer is the layer that gives a reranker's logit, by RoBERTa's name.
const ClassifierLayer = "classifier.out_proj"

// The values of pooling_type.
const (
	ggufPoolNone = iota
	ggufPoolMean
	ggufPoolFirst
	ggufPoolLast
	ggufPoolRank
)

// ggufPipeline reads what the converter keeps of a pipeline: the pooling, and a classifier. No key says whether
// vectors are normalized, so they are, as by llama.cpp's server.
func ggufPipeline(s Source) Pipeline {
	config := s.Config()
	kind := settings.Get(config.Settings, "pooling_type", ggufPoolNone)
	p := Pipeline{Task: Embedding, PoolsPrompt: true, Modules: []Module{{}}}
	switch {
	case kind == ggufPoolRank || s.Has(ClassifierLayer+".weight"):
		p = Pipeline{Task: Reranking, PoolsPrompt: true, Sigmoid: true, Pooling: []string{PoolFirst}}
		if !config.IsEncoder() {
			p.Pooling = []string{PoolLast}
			p.Chat = true
		}
	case kind == ggufPoolNone && !config.IsEncoder():
		return Pipeline{Task: Generation}
	case kind == ggufPoolNone, kind == ggufPoolMean: // The converter writes none for a folder without modules.
		p.Pooling = []string{PoolMean}
	case kind == ggufPoolFirst:
		p.Pooling = []string{PoolFirst}
	case kind == ggufPoolLast:
		p.Pooling = []string{PoolLast}
	default:
		config.Settings.Refuse("pooling_type", "only 0 to %d are implemented", ggufPoolRank)
	}
	return p
}

// pipeline reads the keys that tell a model that generates from one that embeds or reranks.
func (t *translation) pipeline() {
	config := t.file.config
	t.header.Only("attention.causal", !config.IsEncoder())
	if !config.mayPool() {
		t.header.Only("pooling_type", float64(ggufPoolNone))
		return
	}
	t.Set("pooling_type", settings.Get(t.header, "pooling_type", ggufPoolNone), "pooling_type")
	const labelsKey = "classifier.output_labels"
	if !config.IsEncoder() {
		t.header.Only(labelsKey, []any{"yes", "no"})
		return
	}
	labels := map[int]string{}
	maps.Insert(labels, slices.All(settings.Get[[]string](t.header, labelsKey, nil)))
	t.Set("id2label", labels, labelsKey)
}
