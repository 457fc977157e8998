package main

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestVersionNamesTheBuildAndItsKernels(t *testing.T) {
	require.Regexp(t, `^quire v0\.1\.0, neon kernels, go.* \w+/\w+$`,
		describeBuild(&debug.BuildInfo{Main: debug.Module{Version: "v0.1.0"}}, asm.NEON))
	require.Contains(t, describeBuild(nil, asm.Go), "quire (devel), go kernels")

	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	require.Contains(t, version(), ", "+kernels.Tier().String()+" kernels")
}
