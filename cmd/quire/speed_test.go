package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADraftModelChangesNoText(t *testing.T) {
	generate := []string{"generate", tiny, "-n", "20", "--temperature", "0.8", "--seed", "1", "hi"}
	plain := quire(t, "", generate...)
	require.Zero(t, plain.status, plain.errOut)
	require.Equal(t, plain.out, quire(t, "", append(generate, "--draft-model", "../../llm/testdata/llama")...).out)
}

func TestInspectShowsTheDraftModel(t *testing.T) {
	got := quire(t, "", "inspect", "../../llm/testdata/llama", "--draft-model=../../llm/testdata/qwen3")
	require.Regexp(t, `\ndraft model +\d+ KiB in memory\n +\d+ full: `, got.out)
}

func TestFlagsForSpeedAreRefusedByName(t *testing.T) {
	for want, args := range map[string][]string{
		"choose q8_0 or q4_0":                  {"generate", tiny, "--quantize=q5_k", "hi"},
		"no matrix for q8_0":                   {"bench", "model", tiny, "--quantize=q8_0"},
		"no matrix for bf16 products":          {"generate", tiny, "--bf16-products", "--kernels=go", "hi"},
		"not both":                             {"bench", "cores", tiny, "--bf16-products", "--quantize=q8_0"},
		"--draft-quantize needs --draft-model": {"generate", tiny, "--draft-quantize=q8_0", "hi"},
		"the draft model: there is no file":    {"inspect", "../../llm/testdata/llama", "--draft-model=./missing"},
		"the draft model: weights cannot be":   {"generate", tiny, "--draft-model=x", "--draft-quantize=q3", "hi"},
		"give --cores in place of --workers":   {"bench", "cores", tiny, "--workers=2"},
	} {
		got := quire(t, "", args...)
		require.NotZero(t, got.status, want)
		require.Contains(t, got.errOut, want)
	}
}
