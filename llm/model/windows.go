package model

import "github.com/quire/quire/llm/internal/settings"

// The values of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	chunkedAttention = "chunked_attention"
)

// windows returns a layer's window, or 0 if it sees everything.
type windows func(layer int) int

// windows gives a window of that size to the layers that layer_types names, or
// in older configs to those that slide by the architecture's own rule.
func (l *loader) windows(size int, slides func(layer int) bool) windows {
	if kinds := settings.Get[[]string](l.Object, "layer_types", nil); kinds != nil {
		slides = func(layer int) bool { return kinds[layer] == slidingAttention }
		if count := l.Size("num_hidden_layers", 0); len(kinds) != count {
			l.Refuse("layer_types", "it must have num_hidden_layers entries, which is %d", count)
		}
		for _, kind := range kinds {
			if kind != fullAttention && kind != slidingAttention {
				l.Refuse("layer_types", "%s is not implemented", kind)
			} else if kind == slidingAttention && size == 0 {
				l.Refuse("layer_types", "%s needs use_sliding_window and a sliding_window", kind)
			}
		}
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
	sizeKeys := map[string]string{slidingAttention: "sliding_window", chunkedAttention: "attention_chunk_size"}
	coversContext := func(key string) bool { return settings.Get(l.Object, key, 0.0) >= float64(l.info.Context) }

	for _, kind := range settings.Get[[]string](l.Object, "layer_types", nil) {
		if key, known := sizeKeys[kind]; kind != fullAttention && (!known || !coversContext(key)) {
			l.Refuse("layer_types", "%s is not implemented for %s", kind, l.info.Architecture)
		}
	}
	for _, key := range []string{sizeKeys[slidingAttention], sizeKeys[chunkedAttention]} {
		if !l.Has("layer_types") && l.Has(key) && !coversContext(key) {
			l.Refuse(key, "a window below the context of %d is not implemented for %s", l.info.Context, l.info.Architecture)
		}
	}
	return func(int) int { return 0 }
}
