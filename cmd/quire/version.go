package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/quire/quire/asm"
)

// version describes this build, and the kernels that it picks on this processor.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(info, slices.Max(asm.Available()))
}

// describeBuild goes by the go command's stamp: the module's version after go
// install, and in a checkout its tag or a pseudo-version.
func describeBuild(info *debug.BuildInfo, tier asm.Tier) string {
	name := "(devel)"
	if info != nil && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("quire %s, %s kernels, %s %s/%s", name, tier, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
