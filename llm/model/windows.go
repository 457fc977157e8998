package model

import (
	"cmp"
	"slices"

	"github.com/quire/quire/llm/internal/settings"
)

// formerLayerTypes has the names that Granite was published with.
var formerLayerTypes = map[string]string{"mamba": settings.LinearAttention, "attention": settings.FullAttention}

func everyLayer(int) bool { return true }

// layersOfType tells the layers of one type from those with full attention, by
// layer_types or, in older configs, by the architecture's own rule.
func (l *loader) layersOfType(other string, rule func(layer int) bool) func(layer int) bool {
	key := l.Spelling("layers_block_type", "layer_types")
	kinds := settings.Get[[]string](l.Object, key, nil)
	if kinds == nil {
		return rule
	}
	if count := l.Size("num_hidden_layers", 0); len(kinds) != count {
		l.Refuse(key, "it must have num_hidden_layers entries, which is %d", count)
	}
	for i, kind := range kinds {
		kinds[i] = cmp.Or(formerLayerTypes[kind], kind)
		if kinds[i] != settings.FullAttention && kinds[i] != other {
			l.Refuse(key, "%s is not implemented", kind)
		}
	}
	return func(layer int) bool { return layer < len(kinds) && kinds[layer] == other }
}

// windows returns a layer's window, or 0 if it sees everything.
type windows func(layer int) int

// windows gives a window of that size to the layers that layer_types names, or
// in older configs to those that slide by the architecture's own rule.
func (l *loader) windows(size int, slides func(layer int) bool) windows {
	slides = l.layersOfType(settings.SlidingAttention, slides)
	if size == 0 && slices.Contains(settings.Get[[]string](l.Object, "layer_types", nil), settings.SlidingAttention) {
		l.Refuse("layer_types", "%s needs use_sliding_window and a sliding_window", settings.SlidingAttention)
	}
	return func(layer int) int {
		if slides(layer) {
			return size
		}
		return 0
	}
}

// refuseWindows is for an architecture without any. Its forward pass in
// transformers ignores these settings, but the cache of generate() obeys them,
// so there is no one right answer unless the window covers the whole context.
func refuseWindows(l *loader) windows {
	sizeKeys := map[string]string{
		settings.SlidingAttention: "sliding_window",
		settings.ChunkedAttention: "attention_chunk_size",
	}
	coversContext := func(key string) bool { return settings.Get(l.Object, key, 0.0) >= float64(l.info.Context) }

	for _, kind := range settings.Get[[]string](l.Object, "layer_types", nil) {
		if key, known := sizeKeys[kind]; kind != settings.FullAttention && (!known || !coversContext(key)) {
			l.Refuse("layer_types", "%s is not implemented for %s", kind, l.info.Architecture)
		}
	}
	for _, key := range []string{sizeKeys[settings.SlidingAttention], sizeKeys[settings.ChunkedAttention]} {
		if !l.Has("layer_types") && l.Has(key) && !coversContext(key) {
			l.Refuse(key, "a window below the context of %d is not implemented for %s",
				l.info.Context, l.info.Architecture)
		}
	}
	return func(int) int { return 0 }
}
