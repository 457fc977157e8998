package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

const tinyGGUF = "../../llm/testdata/lfm2/model.gguf"

func TestInspect(t *testing.T) {
	got := quire(t, "", "inspect", tinyGGUF, "--kv-type=f32", "--block-size=16", "--cache-memory=256KiB")
	require.Equal(t, outcome{out: "model         " + tinyGGUF + ` (gguf)
architecture  lfm2
tensors       47 of F32, 303 KiB
weights       391 KiB in memory
vocabulary    301 tokens
context       2048 tokens
layers        2 state: convolution [2 42]
              2 full: 3 query and 1 KV heads of size 14
cache         f32 in blocks of 16 tokens
per token     240 B
per sequence  482 KiB at 2048 tokens
              up to 1.5 KiB for windows and state, whatever the length
budget        256 KiB
fits          0 sequences of 2048 tokens
              one of 1072 tokens
`}, got)

	var in llm.Inspection
	require.NoError(t, json.Unmarshal([]byte(quire(t, "", "inspect", tiny, "--json", "--max-context=64").out), &in))
	require.Equal(t, "safetensors", in.Format)
	require.Equal(t, 64, in.Cache.SequenceTokens)
}

func TestInspectCountsLatentAndSharingLayers(t *testing.T) {
	// Two layers store a latent of 19 and a rotated part of 10, in f16, and no values: 2 × 29 × 2 bytes.
	require.Contains(t, quire(t, "", "inspect", "../../llm/testdata/deepseek-v3").out, `
layers        2 latent: 3 query and 1 KV heads of size 29, with the first 19 as values
cache         f16 in blocks of 32 tokens
per token     116 B
`)
	// Only the full layer grows, by a key of 18 and a value that is padded to 32: 50 × 2 bytes.
	require.Contains(t, quire(t, "", "inspect", "../../llm/testdata/gemma4").out, `
layers        2 window: 21 tokens, 3 query and 1 KV heads of size 10
              1 full: 3 query and 1 KV heads of size 18
              1 shared: the cache of layer 1, 3 query and 1 KV heads of size 10
              1 shared: the cache of layer 2, 3 query and 1 KV heads of size 18
cache         f16 in blocks of 32 tokens
per token     100 B
`)
}

func TestInspectShowsTheHeaderOfWhatCannotRun(t *testing.T) {
	file, err := os.ReadFile(tinyGGUF)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "other.gguf")
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte("lfm2"), []byte("lfm\x1b")), 0o600))

	got := quire(t, "", "inspect", path)
	require.Equal(t, exitFailure, got.status)
	require.Contains(t, got.out, "47 of F32")
	require.Contains(t, got.out, `lfm\x1b.block_count = 4`)
	require.Contains(t, got.errOut, `this model cannot run: `+path+`: general.architecture is "lfm\u001b"`)
}

func TestInspectShowsWarnings(t *testing.T) {
	in := &llm.Inspection{Layers: []llm.LayerKind{}, Warnings: []string{"general.sampling.\x1b is \"on\""}}
	require.Contains(t, report(in), `warning       general.sampling.\x1b is "on"`)
}

func TestOnlyALongLoadOnATerminalShowsProgress(t *testing.T) {
	drawn := func(terminal bool, since time.Time) string {
		var errOut bytes.Buffer
		p := progress{console: &console{errOut: &errOut}, terminal: terminal, loadingSince: since}
		p.load(1, 10)
		return errOut.String()
	}
	earlier := time.Now().Add(-2 * time.Second)
	require.Contains(t, drawn(true, earlier), "loading")
	require.Empty(t, drawn(true, time.Time{}))
	require.Empty(t, drawn(false, earlier))
}

func TestEachModelGetsABarOfItsOwn(t *testing.T) {
	var errOut bytes.Buffer
	p := progress{console: &console{errOut: &errOut}, terminal: true, loadingSince: time.Now().Add(-time.Minute)}
	p.load(1000, 1000)
	p.load(2000, 5000)
	require.Contains(t, errOut.String(), "loading, 5.0 kB")
}

func TestInspectTakesOneModel(t *testing.T) {
	got := quire(t, "", "inspect", tinyGGUF, tiny)
	require.Equal(t, exitUsage, got.status)
	require.Contains(t, got.errOut, "not both")

	t.Setenv("QUIRE_MODEL", "../../llm/testdata/llama")
	require.Contains(t, quire(t, "", "inspect", tinyGGUF).out, "architecture  lfm2")
	require.Contains(t, quire(t, "", "inspect", "--cache-memory=1MB").out, "architecture  llama")
}
