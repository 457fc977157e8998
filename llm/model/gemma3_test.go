package model_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
)

func renameTensors(t *testing.T, dir string, renaming *strings.Replacer) {
	path := filepath.Join(dir, "model.safetensors")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	end := 8 + binary.LittleEndian.Uint64(file)
	header := []byte(renaming.Replace(string(file[8:end])))
	require.NotEqual(t, file[8:end], header)
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	require.NoError(t, os.WriteFile(path, slices.Concat(length, header, file[end:]), 0o600))
}

func TestNestedGemma3LoadsUnderItsNewerTensorNames(t *testing.T) {
	dir := copied(t, "gemma3-nested")
	renameTensors(t, dir, strings.NewReplacer(
		`"language_model.model.`, `"model.language_model.`,
		`"vision_tower.`, `"model.vision_tower.`,
		`"multi_modal_projector.`, `"model.multi_modal_projector.`,
	))
	want, err := fixture.Read(filepath.Join(dir, "expected.json"))
	require.NoError(t, err)
	requireTransformersResults(t, dir, asm.Auto, want)
}

func TestNestedGemma3LoadsOnlyItsTextModel(t *testing.T) {
	// Tied and in bf16, with each matrix's outputs padded to a multiple of 64.
	const hidden, attended, inner, vocabulary, layers = 28, 40, 53, 320, 4
	m, _ := start(t, "../testdata/gemma3-nested", actors.Config{})
	require.EqualValues(t, 2*(vocabulary*hidden+layers*64*(5*hidden+attended+inner)), m.WeightBytes)
}

func TestGemma3HasTransformersDefaults(t *testing.T) {
	absent, _ := start(t, edited(t, "gemma3", set{
		"rope_parameters": nil, "query_pre_attn_scalar": nil, "max_position_embeddings": nil,
	}), actors.Config{})
	spelled, _ := start(t, edited(t, "gemma3", set{
		"rope_parameters": set{
			"full_attention": set{"rope_theta": 1e6}, "sliding_attention": set{"rope_theta": 1e4},
		},
		"query_pre_attn_scalar": 256, "max_position_embeddings": 131072,
	}), actors.Config{})
	require.Equal(t, spelled.Info, absent.Info)
}
