package model_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
)

func TestWindowsFollowTheConfig(t *testing.T) {
	const full, sliding = "full_attention", "sliding_attention"
	for _, c := range []struct {
		model   string
		changes set
		want    []int
	}{
		{"gemma3", nil, []int{64, 0, 64, 64}},
		{"gemma3", set{"layer_types": nil, "sliding_window_pattern": 2}, []int{64, 0, 64, 0}},
		{"gemma3", set{"layer_types": nil, "sliding_window": nil}, []int{4096, 4096, 4096, 4096}},
		{"gemma3-nested", nil, []int{21, 21, 0, 21}},
		{"qwen3-window", set{"layer_types": nil}, []int{0, 37, 37}},
		{"qwen3-window", set{"layer_types": nil, "max_window_layers": 0}, []int{37, 37, 37}},
		{"qwen3-window", set{"layer_types": nil, "use_sliding_window": false}, []int{0, 0, 0}},
		{"qwen3-window", set{"layer_types": nil, "sliding_window": nil}, []int{0, 0, 0}},
		{
			"qwen2",
			set{"layer_types": []string{sliding, full}, "use_sliding_window": true, "sliding_window": 9},
			[]int{9, 0},
		},
		{"llama", set{"sliding_window": 512, "attention_chunk_size": 8192}, []int{0, 0}},
		{"llama", set{"layer_types": []string{sliding, full}, "sliding_window": 512}, []int{0, 0}},
		{"llama", set{"layer_types": []string{full, full}, "sliding_window": 9}, []int{0, 0}},
	} {
		m, _ := start(t, edited(t, c.model, c.changes), actors.Config{})
		var got []int
		for _, layer := range m.Layers {
			got = append(got, layer.Window)
		}
		require.Equal(t, c.want, got, "%s with %v", c.model, c.changes)
	}
}
