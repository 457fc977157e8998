package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

// openVINO returns the files of a call, and of what OpenVINO made of it.
func openVINO(name string) (in, out string) {
	path := filepath.Join("internal", "op", "testdata", name)
	return path + ".in.safetensors", path + ".out.safetensors"
}

func readTensors(t *testing.T, path string) map[string]safetensors.Tensor {
	tensors, err := safetensors.ReadFile(path)
	require.NoError(t, err)
	return tensors
}

func TestOpWritesWhatOpenVINODoes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my result")
	for _, name := range []string{"all-with-window", "f16-cache"} {
		in, out := openVINO(name)
		outputs := map[string][]byte{}
		for _, flag := range []string{"--reference", "--kernels=go", "--kernels=auto"} {
			require.Equal(t, outcome{}, quire(t, "", "op", in, path, flag))
			got := readTensors(t, path)
			require.Len(t, got, 5)
			for name, want := range readTensors(t, out) {
				require.Equal(t, want.Dtype, got[name].Dtype, name)
				require.Equal(t, want.Shape, got[name].Shape, name)
				var typ asm.Type
				require.NoError(t, typ.UnmarshalText([]byte(want.Dtype)))
				floats := func(data []byte) []float32 { return attention.Tensor{Type: typ, Data: data}.Floats() }
				require.InDeltaSlice(t, floats(want.Data), floats(got[name].Data), 1e-4, name)
			}
			outputs[flag] = got["output"].Data
		}
		require.NotEqual(t, outputs["--kernels=auto"], outputs["--reference"], "float64 rounds differently")
	}
}

func TestAFailedOpLeavesNoFile(t *testing.T) {
	in, out := openVINO("decode")
	whole, err := os.ReadFile(in)
	require.NoError(t, err)
	short := filepath.Join(t.TempDir(), "short")
	require.NoError(t, os.WriteFile(short, whole[:len(whole)-1], 0o600))

	folder := t.TempDir()
	result := filepath.Join(folder, "result")
	lost := filepath.Join(folder, "missing", "result")
	for message, paths := range map[string][2]string{
		out + `: "diversity" is not the name of an input`: {out, result},
		short + ": the file is cut short":                 {short, result},
		"not a safetensors file":                          {"op.go", result},
		"absent":                                          {"absent", result},
		".: not a regular file":                           {".", result},
		folder + ": not a regular file":                   {in, folder},
		lost + ": ":                                       {in, lost},
	} {
		got := quire(t, "", "op", paths[0], paths[1])
		require.Equal(t, exitFailure, got.status)
		require.Contains(t, got.errOut, message)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	require.Equal(t, exitInterrupted,
		run([]string{"op", in, result}, &console{ctx: ctx, out: io.Discard, errOut: io.Discard}))

	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestOpWritesThroughALink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.WriteFile(target, nil, 0o600))
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	in, _ := openVINO("decode")
	require.Equal(t, outcome{}, quire(t, "", "op", in, link))
	require.Contains(t, readTensors(t, target), "output")
}
